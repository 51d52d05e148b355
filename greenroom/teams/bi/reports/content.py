"""A report's content is laid out here as plain text and pictures, which each format then styles."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Literal, Self

from markdown_it import MarkdownIt
from markdown_it.token import Token

from greenroom import InvalidInput, LimitReached
from greenroom.teams.bi.formatting import decimal_places, is_label
from greenroom.teams.bi.rows import Cell, Rows

MAX_TABLE_ROWS = 200
MAX_TABLE_COLUMNS = 12

_CELL_CHARACTERS = 200
_MIDNIGHT = re.compile(r"\d{4}-\d\d-\d\d[ T]00:00:00")


@dataclass(frozen=True, slots=True)
class Span:
    """A span is a stretch of text in one style."""

    text: str
    bold: bool = False
    italic: bool = False


@dataclass(frozen=True, slots=True)
class Block:
    """A block is a paragraph, a subheading, or an item of a list with its bullet or number."""

    kind: Literal["paragraph", "heading", "item"]
    spans: Sequence[Span]
    marker: str = ""


@dataclass(frozen=True, slots=True)
class Table:
    """A table is a result whose cells have been formatted for reading."""

    names: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Sequence[str]]
    caption: str

    @classmethod
    def of(cls, result: Rows, source: str) -> Self:
        if len(result.columns) > MAX_TABLE_COLUMNS:
            raise LimitReached(
                f"a page fits a table of {MAX_TABLE_COLUMNS} columns, not {len(result.columns)}; "
                "select fewer"
            )
        shown = result.rows[:MAX_TABLE_ROWS]
        columns = [[row[index] for row in shown] for index in range(len(result.columns))]
        caption = source if result.rows else f"No rows. {source}"
        if len(shown) < len(result.rows):
            caption = f"The first {len(shown):,} of {len(result.rows):,} rows. {source}"
        return cls(
            list(map(heading_of, result.columns)),
            list(map(_is_numeric, columns)),
            list(zip(*map(_formatted, result.columns, columns), strict=True)),
            caption,
        )


@dataclass(frozen=True, slots=True)
class Chart:
    """A chart is a PNG image, with a caption that says where its figures come from."""

    png: bytes
    caption: str


@dataclass(frozen=True, slots=True)
class Section:
    """A section has a heading, then any of text, a chart and a table, in that order."""

    heading: str
    blocks: Sequence[Block] = ()
    warning: str = ""
    """Names the figures of its text that no result holds."""
    chart: Chart | None = None
    table: Table | None = None


@dataclass(frozen=True, slots=True)
class Query:
    """A query is an entry of the appendix."""

    label: str
    sql: str


@dataclass(frozen=True, slots=True)
class Report:
    """A report holds all that a format has to show."""

    title: str
    date: str
    sections: Sequence[Section]
    queries: Sequence[Query]

    def texts(self) -> Iterator[str]:
        yield self.title
        yield from (query.sql for query in self.queries)
        for section in self.sections:
            yield section.heading
            yield from (span.text for block in section.blocks for span in block.spans)
            if table := section.table:
                yield from (cell for row in (table.names, *table.rows) for cell in row)


def blocks_of(markdown: str) -> list[Block]:
    """Read paragraphs, lists, headings and emphasis. Markup, links and images stay text."""
    parser = MarkdownIt("zero").enable(["list", "heading", "emphasis", "backticks", "escape"])
    blocks: list[Block] = []
    marker, is_heading = "", False
    for token in parser.enable("table").parse(_keeping_signs(printable(markdown))):
        if token.type == "table_open":
            raise InvalidInput("a table cannot be typed into text; give its handle as table")
        if token.type == "list_item_open":
            marker = f"{token.info}." if token.info else "•"
        elif token.type == "inline":
            spans = list(_spans(token.children or ()))
            blocks.append(
                Block("item" if marker else "heading" if is_heading else "paragraph", spans, marker)
            )
            marker = ""
        is_heading = token.type == "heading_open"
    return blocks


def _keeping_signs(markdown: str) -> str:
    """Escape the arithmetic that Markdown would take for emphasis or for bullets."""
    if re.search(r"(?m)^ *\+ \d", markdown):  # Nobody uses a plus as the bullet of a number.
        markdown = re.sub(r"(?m)^ *([-+]) (?=\d)", r"\n\\\1", markdown)
    return re.sub(r"(`[^`]*`)|(?<=[\w)])\*(?=[\w(])", lambda found: found[1] or r"\*", markdown)


def heading_of(column: str) -> str:
    """Write a column's name as words: `net_sales` and `NetSales` both have two."""
    words = re.sub(r"_|(?<=[a-z])(?=[A-Z][a-z])", " ", one_line(column)).strip()
    return words[:1].upper() + words[1:]


def printable(text: str) -> str:
    """Replace the control characters that XML and PDF cannot hold."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)


def one_line(text: str) -> str:
    words = " ".join(printable(text[: 2 * _CELL_CHARACTERS]).split())
    return words if len(words) <= _CELL_CHARACTERS else f"{words[:_CELL_CHARACTERS]}…"


def _spans(tokens: Sequence[Token]) -> Iterator[Span]:
    depth = {"strong": 0, "em": 0}
    for token in tokens:
        if token.tag in depth:
            depth[token.tag] += token.nesting
        elif token.content:
            yield Span(token.content.replace("\n", " "), depth["strong"] > 0, depth["em"] > 0)


def _is_numeric(cells: Sequence[Cell]) -> bool:
    kinds = {type(cell) for cell in cells if cell is not None}
    return bool(kinds) and kinds <= {int, Decimal}


def _formatted(column: str, cells: Sequence[Cell]) -> list[str]:
    style = f"{'' if is_label(column) else ','}.{decimal_places(cells)}f"

    def text(cell: Cell) -> str:
        if cell is None:
            return "\u2013"
        if isinstance(cell, bool):
            return "Yes" if cell else "No"
        if isinstance(cell, str):
            return cell[:10] if _MIDNIGHT.fullmatch(cell) else one_line(cell)
        return one_line(format(Decimal(cell), f"z{style}"))

    with localcontext(rounding=ROUND_HALF_UP):  # As SQL and spreadsheets round.
        return list(map(text, cells))
