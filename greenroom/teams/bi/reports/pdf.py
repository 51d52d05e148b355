"""This module writes a report as a PDF, with ReportLab and the font that Matplotlib brings."""

import io
import textwrap
from collections.abc import Iterator
from functools import cache, partial
from typing import Any
from xml.sax.saxutils import escape

from reportlab import platypus
from reportlab.lib.colors import HexColor
from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Paragraph

from greenroom.teams.bi.charts.fonts import SHIPPED_FONT, font_file, missing_characters
from greenroom.teams.bi.formatting import ACCENT, INK, MUTED, RULE, SHADE, WARNING
from greenroom.teams.bi.reports.content import Block, Chart, Report, Section, Table

# ReportLab's fonts are the whole process's, so these names must not be a host's.
_REGULAR, _BOLD, _ITALIC, _BOTH, _MONO = (f"Greenroom-{n}" for n in ("R", "B", "I", "BI", "M"))
_MARGIN, _PADDING = 54, 6
_WIDTH, _HEIGHT = (side - 2 * (_MARGIN + _PADDING) for side in A4)
_CODE_CHARACTERS = 100


def to_pdf(report: Report) -> bytes:
    _register_fonts()
    story: list[Flowable] = [
        _text(report.title, 21, ACCENT, _BOLD, leading=26, spaceAfter=3),
        _text(report.date, 9, MUTED, spaceAfter=6),
        *(_text(text, 8.5, WARNING, spaceAfter=6) for text in font_warning(report)),
        platypus.HRFlowable("100%", 2, color=_colour(ACCENT), lineCap="butt"),
    ]
    for section in report.sections:
        story += _section(section)
    if report.queries:
        story += [platypus.PageBreak(), _heading("Appendix: queries")]
    for query in report.queries:
        story += [_text(query.label, 9, font=_BOLD, spaceBefore=10, spaceAfter=8, keepWithNext=1)]
        story += [_code(query.sql)]
    file, footer = io.BytesIO(), partial(_footer, report.title)
    margins: Any = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    document = platypus.SimpleDocTemplate(
        file, pagesize=A4, title=report.title, author="", **margins
    )
    document.build(story, onFirstPage=footer, onLaterPages=footer)
    return file.getvalue()


def font_warning(report: Report) -> list[str]:
    if not (missing := missing_characters(report.texts(), [SHIPPED_FONT])):
        return []
    return [
        f"The PDF's font lacks {len(missing):,} of its characters, so they show as boxes. "
        "An html or docx report would show them."
    ]


def _section(section: Section) -> Iterator[Flowable]:
    # A heading stays with its first lines, or with the chart or table that they introduce.
    picture = section.chart and _picture(section.chart)
    room = picture.drawHeight if picture else 100 * bool(section.table)
    yield platypus.CondPageBreak(min(room + 90, _HEIGHT - 1))
    yield _heading(section.heading)
    yield from map(_block, section.blocks)
    if section.warning:
        yield _text(section.warning, 8.5, WARNING, spaceAfter=6)
    if picture and section.chart:
        yield platypus.KeepTogether([picture, _caption(section.chart.caption)])
    if section.table:
        yield from (platypus.Spacer(0, 4), _table(section.table), _caption(section.table.caption))


def _block(block: Block) -> Paragraph:
    fonts = {(0, 0): _REGULAR, (1, 0): _BOLD, (0, 1): _ITALIC, (1, 1): _BOTH}
    is_heading = block.kind == "heading"
    markup = "".join(
        f'<font name="{fonts[span.bold or is_heading, span.italic]}">{escape(span.text)}</font>'
        for span in block.spans
    )
    style = _style(9.5, spaceAfter=6, spaceBefore=6 * is_heading, keepWithNext=is_heading)
    if block.marker:
        style = _style(9.5, spaceAfter=3, leftIndent=20, bulletIndent=4, bulletFontName=_REGULAR)
    return Paragraph(markup, style, bulletText=block.marker or None)


def _picture(chart: Chart) -> platypus.Image:
    width, height = ImageReader(io.BytesIO(chart.png)).getSize()
    scale = min(_WIDTH / width, (_HEIGHT - 100) / height)
    return platypus.Image(io.BytesIO(chart.png), width * scale, height * scale)


def _table(table: Table) -> Flowable:
    size = 8.5 if len(table.names) <= 7 else 6.5

    def cells(row: Any, colour: str = INK, font: str = _REGULAR) -> list[Paragraph]:
        sides = (TA_RIGHT if numeric else TA_LEFT for numeric in table.numeric)
        return [
            _text(cell, size, colour, font, leading=size * 1.25, alignment=side)
            for cell, side in zip(row, sides, strict=True)
        ]

    look: Any = [
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ("VALIGN", (0, 0), (-1, 0), "BOTTOM"),
        *((f"{side}PADDING", (0, 0), (-1, -1), 4) for side in ("LEFT", "RIGHT")),
        ("ROWBACKGROUNDS", (0, 1), (-1, -1), [None, _colour(SHADE)]),
        ("LINEBELOW", (0, 0), (-1, 0), 1, _colour(ACCENT)),
        ("LINEBELOW", (0, -1), (-1, -1), 0.5, _colour(RULE)),
    ]
    rows = [cells(table.names, ACCENT, _BOLD), *map(cells, table.rows)]
    return platypus.Table(rows, _widths(table, size), style=look, repeatRows=1, splitInRow=0)


def _widths(table: Table, size: float) -> list[float]:
    """Each column gets its longest word first, so that no number is broken over two lines."""
    least: list[float] = []
    most: list[float] = []
    for name, *cells in zip(table.names, *table.rows, strict=True):
        texts = [(name, _BOLD), *((cell, _REGULAR) for cell in cells)]
        words = [(word, font) for text, font in texts for word in text.split()]
        for sizes, pieces, limit in ((least, words, _WIDTH / 4), (most, texts, _WIDTH)):
            widths = (pdfmetrics.stringWidth(text, font, size) for text, font in pieces)
            sizes.append(min(max(widths, default=0), limit) + 9)
    if sum(least) < _WIDTH < sum(most):
        share = (_WIDTH - sum(least)) / (sum(most) - sum(least))
        return [low + share * (high - low) for low, high in zip(least, most, strict=True)]
    basis = most if sum(most) <= _WIDTH else least
    return [width * _WIDTH / sum(basis) for width in basis]


def _code(sql: str) -> Flowable:
    wrap = partial(textwrap.wrap, width=_CODE_CHARACTERS, subsequent_indent="    ")
    lines = [part for line in sql.splitlines() for part in wrap(line, break_on_hyphens=False)]
    look = {"backColor": _colour(SHADE), "borderPadding": 5, "leftIndent": 5, "rightIndent": 5}
    style = _style(7.5, font=_MONO, leading=10, spaceAfter=6, **look)
    return platypus.XPreformatted(escape("\n".join(lines)), style)


def _footer(title: str, canvas: Any, document: Any) -> None:
    canvas.saveState()
    canvas.setFont(_REGULAR, 7.5)
    canvas.setFillColor(_colour(MUTED))
    canvas.drawString(_MARGIN + _PADDING, 32, textwrap.shorten(title, 90, placeholder="…"))
    canvas.drawRightString(_MARGIN + _PADDING + _WIDTH, 32, str(document.page))
    canvas.restoreState()


def _heading(text: str) -> Paragraph:
    return _text(text, 13, ACCENT, _BOLD, spaceBefore=16, spaceAfter=4)


def _caption(text: str) -> Paragraph:
    return _text(text, 7.5, MUTED, spaceBefore=3, spaceAfter=4)


def _text(
    text: str, size: float, colour: str = INK, font: str = _REGULAR, **more: Any
) -> Paragraph:
    return Paragraph(escape(text), _style(size, colour, font, **more))


def _style(size: float, colour: str = INK, font: str = _REGULAR, **more: Any) -> ParagraphStyle:
    more = {"leading": size * 1.45, **more}
    return ParagraphStyle("", fontName=font, fontSize=size, textColor=_colour(colour), **more)


def _colour(rgb: str) -> Any:
    return HexColor(f"#{rgb}")


@cache
def _register_fonts() -> None:
    for name, file in (
        (_REGULAR, font_file(SHIPPED_FONT)),
        (_BOLD, font_file(SHIPPED_FONT, bold=True)),
        (_ITALIC, font_file(SHIPPED_FONT, italic=True)),
        (_BOTH, font_file(SHIPPED_FONT, bold=True, italic=True)),
        (_MONO, font_file(f"{SHIPPED_FONT} Mono")),
    ):
        pdfmetrics.registerFont(TTFont(name, str(file)))
