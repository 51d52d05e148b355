"""This module writes a report as a Word file, with python-docx and Word's own styles."""

import io
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.shared import Mm, Pt, RGBColor

from greenroom.teams.bi.formatting import ACCENT, MUTED, WARNING
from greenroom.teams.bi.reports.content import Block, Report, Section, Table

_PAGE, _MARGIN = (210, 297), 20
_WIDTH, _HEIGHT = (Mm(side - 2 * _MARGIN) for side in _PAGE)


def to_docx(report: Report) -> bytes:
    document: Any = docx.Document()
    _set_up(document, report.title)
    document.add_heading(report.title, 0)
    document.add_paragraph(report.date, "Caption")
    for section in report.sections:
        _section(document, section)
    if report.queries:
        document.add_heading("Appendix: queries", 1).paragraph_format.page_break_before = True
    for query in report.queries:
        document.add_heading(query.label, 2)
        font = document.add_paragraph().add_run(query.sql).font
        font.name, font.size = "Consolas", Pt(8.5)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _set_up(document: Any, title: str) -> None:
    about, page = document.core_properties, document.sections[0]
    about.title, about.author, about.comments = title, "", ""
    page.page_width, page.page_height = map(Mm, _PAGE)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(_MARGIN)
    document.styles["Normal"].font.name = "Calibri"
    for name in ("Title", "Heading 1", "Heading 2"):
        document.styles[name].font.color.rgb = RGBColor.from_string(ACCENT.upper())
    caption = document.styles["Caption"]
    caption.font.color.rgb, caption.font.bold = RGBColor.from_string(MUTED.upper()), False
    caption.paragraph_format.space_before = Pt(4)


def _section(document: Any, section: Section) -> None:
    document.add_heading(section.heading, 1)
    for block in section.blocks:
        _block(document, block)
    if section.warning:
        font = document.add_paragraph().add_run(section.warning).font
        font.color.rgb = RGBColor.from_string(WARNING.upper())
    if section.chart:
        picture = document.add_picture(io.BytesIO(section.chart.png), _WIDTH)
        if (scale := 0.9 * _HEIGHT / picture.height) < 1:
            picture.width, picture.height = int(_WIDTH * scale), int(picture.height * scale)
        document.paragraphs[-1].paragraph_format.keep_with_next = True
        document.add_paragraph(section.chart.caption, "Caption")
    if section.table:
        _table(document, section.table)
        document.add_paragraph(section.table.caption, "Caption")


def _block(document: Any, block: Block) -> None:
    if block.marker[:1].isdigit():  # Word's own numbers would run on from one list to the next.
        paragraph = document.add_paragraph(f"{block.marker}\t", "List")
    else:
        style = {"paragraph": "Normal", "heading": "Heading 2", "item": "List Bullet"}[block.kind]
        paragraph = document.add_paragraph(style=style)
    for span in block.spans:
        run = paragraph.add_run(span.text)
        run.bold, run.italic = span.bold or None, span.italic or None


def _table(document: Any, table: Table) -> None:
    made = document.add_table(0, len(table.names), "Light Shading Accent 1")
    for index, texts in enumerate((table.names, *table.rows)):
        row = made.add_row()
        if index == 0:  # python-docx has no call for repeating the header on each page.
            row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
        for cell, text, numeric in zip(row.cells, texts, table.numeric, strict=True):
            [paragraph] = cell.paragraphs
            run = paragraph.add_run(text)
            run.bold, run.font.size = index == 0, Pt(9.5 if len(texts) <= 7 else 7.5)
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if numeric else None
