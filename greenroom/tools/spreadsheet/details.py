"""This module finds the lines between a table's header and its rows: units, links and details."""

import re
from collections.abc import Sequence
from typing import Literal

from greenroom.tools.spreadsheet.footer import LINK, TOTAL
from greenroom.tools.spreadsheet.lines import Line, Shape, cite
from greenroom.tools.spreadsheet.patterns import CURRENCY

_MAX_LINES = 40
_DETAIL = re.compile(
    r"(?i)((data|series|source|dataset|pre|base|reference|important|collection) ?){0,2}"
    r"(units?( of \w+| multiplier)?|measure|scale|currency|frequency|type|kind|id|code|key|cdid"
    r"|mnemonic|ticker|identifier|title|description|definition|sources?|notes?|links?|url|year"
    r"|period|start|end|(no\.? (of )?|number of )?obs(ervations)?\.?|seasonal\w* adjust\w+"
    r"|last updated?|(publication|release) date|next release|decimals|einheit|quelle|unité)"
    r":?|.* \((labels|codes)\)"
)
_UNIT = re.compile(
    rf"[(\[]?(in )?({CURRENCY}|%|'?000s?|(?i:number|per ?cent|thousands|millions|index))"
    r"( ?('?000s?|k|m|bn|[mb]illions?))?[)\]]?"
)

_Role = Literal["header", "label", "words", "lone", "row", "keyed row"]
"""What a line under the header is.

- `header`: surely no row.
- `label`: figures, under a label in a column of dates or numbers.
- `words`: a label like a row's, and words where the rows have figures.
- `lone`: a label and nothing else.
- `row` and `keyed row`: like the rows, the second down to its date or number.
"""


def block_start(lines: list[Line], index: int, shape: Shape) -> int:
    """The index of the first of the lines, down to this one, that each describe every column."""
    named = [i for i, cell in enumerate(lines[index].cells) if cell and i != shape.key]
    while index and shape.figures and lines[index].follows(above := lines[index - 1]):
        is_pair = len(named) < 2 and above.cells[shape.key]  # Such as `Author, Ann`.
        if is_pair or not named or not all(above.cells[i] for i in named):
            break
        index -= 1
    return index


def find_details(header: Line, lines: list[Line], shape: Shape) -> tuple[int, str | None]:
    """How many of the lines under a header are surely not rows, and any doubt about the next."""
    sure = doubtful = labelled = 0
    passed_rows = False
    for count, line in enumerate(lines[:-1][:_MAX_LINES], 1):
        role, label = _role(line, shape), line.cells[shape.key]
        if label and label == header.cells[shape.key] and shape.values(line) <= shape.years(line):
            role = "header"  # Its label was merged down from the header.
        if role == "keyed row" or (role == "row" and (labelled < 2 or count > sure + 4)):
            break
        if role == "row" or (passed_rows and not (role == "header" and label)):
            passed_rows = True  # These are details only if a labelled detail follows them.
        elif role == "header" or (role == "label" and labelled >= 2):
            sure, labelled, passed_rows = count, labelled + bool(label), False
        elif _is_doubtful(line, role, shape, among_details=labelled > 0):
            doubtful = count
    if doubtful <= sure:
        return sure, None
    return sure, (
        f"these count as data, but may describe the columns: {cite(lines[sure:doubtful])}. "
        f"Give the first_line of the rows: {lines[sure].number} or {lines[doubtful].number}"
    )


def best_names(lines: Sequence[Line], shape: Shape) -> Line | None:
    """Of lines that each describe every column, the first that tells the columns apart."""
    measures = [index for index in shape.figures if index != shape.key]
    distinct = [
        line
        for line in lines
        if len({line.cells[i] for i in shape.words(line) | shape.years(line) if i != shape.key})
        == len(measures)
    ]
    return min(distinct, key=lambda line: is_detail(line, shape), default=None)


def is_detail(line: Line, shape: Shape) -> bool:
    """Whether the line's label is one that publishers give to a fact about each column."""
    return _DETAIL.fullmatch(line.cells[shape.key][:100]) is not None


def names_parts(line: Line, shape: Shape) -> bool:
    """Whether a line under the header may complete its names, as Men and Women do under Staff."""
    if _numbers_the_columns(line, shape) or any(map(LINK.match, line.filled)):
        return False
    return len(line.filled) > 1 and not is_detail(line, shape)


def _role(line: Line, shape: Shape) -> _Role:
    words, values = shape.words(line), shape.values(line)
    has_text = any(line.kinds[i] == "text" for i in shape.dense if i not in shape.figures)
    if _numbers_the_columns(line, shape) or _is_annotation(line, shape):
        return "header"
    if shape.key in values:
        return "keyed row"
    if values:
        if shape.key in words and not has_text:
            return "header" if is_detail(line, shape) else "label"
        unlabelled = not (has_text or line.cells[shape.key]) or is_detail(line, shape)
        return "header" if unlabelled and len(values) > 1 and values == shape.years(line) else "row"
    if not words:
        if len(line.filled) > 1 or len(shape.dense) < 2:
            return "row"
        return "header" if line.filled[0].endswith(("(Labels)", "(Codes)")) else "lone"
    units = all(_UNIT.fullmatch(line.cells[i]) or LINK.match(line.cells[i]) for i in words)
    names = len({line.cells[i] for i in words}) >= max(len(shape.figures), 3 - (shape.key in words))
    short = len(shape.dense) > 1 or len(line.filled[0]) < 4  # Else `pending`, in a single column.
    known = units or names or is_detail(line, shape) or LINK.match(line.filled[0])
    return "header" if known or (short and not has_text) else "words"


def _is_annotation(line: Line, shape: Shape) -> bool:
    """Whether it has only links or bracketed remarks, where the rows have more."""
    remarks = all(
        kind == "text" and (LINK.match(cell) or (cell[0] in "([" and cell[-1] in ")]"))
        for cell, kind in zip(line.cells, line.kinds, strict=True)
        if cell
    )
    return remarks and len(shape.dense) > 1 and bool(shape.figures or len(line.filled) == 1)


def _numbers_the_columns(line: Line, shape: Shape) -> bool:
    """Whether it is 1, 2, 3 or (1), (2), (3), and cannot be a row that happens to count up."""
    digits = [cell.strip("()[]-") for cell in line.filled]
    counting = [[str(n) for n in range(first, first + len(digits))] for first in (1, 2)]
    if len(digits) < 2 or digits not in counting:
        return False
    if all(cell[0] in "([" for cell in line.filled):
        return True
    return len(digits) > 2 and any(shape.figures.get(i) != "number" for i in shape.dense)


def _is_doubtful(line: Line, role: _Role, shape: Shape, *, among_details: bool) -> bool:
    if role == "label":
        dated = shape.figures[shape.key] in ("year", "period")
        return dated and not re.fullmatch(TOTAL, line.cells[shape.key])
    words = [line.cells[index] for index in shape.words(line)]
    everywhere = role == "words" and len(words) == len(shape.figures)
    return everywhere and (among_details or len(set(words)) > 1)
