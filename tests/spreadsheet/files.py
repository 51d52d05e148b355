"""Workbooks for tests, as bytes."""

import io
import zipfile

import xlsxwriter


def xlsx(edit=None, /, **sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        if edit:
            edit(*workbook.worksheets())
    return content.getvalue()


def ods(rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    return archive(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sales">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        }
    )


def ods_row(*cells):
    def cell(value):
        kind, attribute = {str: ("string", "string-value"), float: ("float", "value")}.get(
            type(value), ("date", "date-value")
        )
        return f'<table:table-cell office:value-type="{kind}" office:{attribute}="{value}"/>'

    return f"<table:table-row>{''.join(map(cell, cells))}</table:table-row>"


def archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as file:
        for name, text in members.items():
            file.writestr(name, text)
    return content.getvalue()


def table(book, sheet=None):
    return [list(row.values.values()) for row in book.rows(sheet)]


def names(book, sheet=None):
    return [column.name for column in book.sheet(sheet).columns]
