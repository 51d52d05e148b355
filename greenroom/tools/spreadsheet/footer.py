"""This module finds the totals and footnotes under a table's last row."""

import re
from itertools import pairwise

from greenroom.tools.spreadsheet.lines import FIGURES, Line, Shape, cite

TOTAL = (
    r"(?i)((grand|sub)[ -]?)?"
    r"(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme|gesamtergebnis|итого|合计|合計) ?:?"
)
LINK = re.compile(r"(?i)https?://|www\.|(back|return|go|link) to \w|click here")

_HEADING = (
    r"(?i:(data |foot ?|general )?(notes?|sources?)|n\.?b\.?|legend|quellen?|anmerkung(en)?|fuente"
    r"|fonte|nota|bron|注|备注|資料|资料来源)"
)
_MARK = r"(?:[*†‡§#¹²³⁴-⁹]+|[(\[\\]\w{1,2}[)\]\\]|\[note \d+\]|\w{1,2}[)/])"
_NOTE = re.compile(
    rf"{_HEADING}( ?\d+|\(s\))? ?([:\uff1a.\u2013\u2014]|- |$)|{_MARK} ?[^\W\d]+\W+\w"
    r"|©|(?i:copyright |end of (table|worksheet|report|data))|[^\w\s]{1,3} ?=? [^\W\d]+ \w"
    r"|[\w./]{1,4} ?= ?[^\W\d]|[*†‡]+ ?[^\W\d]|[a-z] [A-Z][a-z]|\d\d? [A-Z]\w+ [a-z]"
)
_DATED = re.compile(r"(?i)((last )?updated|published|generated|exported)( on| at)?")
_NOTE_LABEL = re.compile(rf"{_HEADING}( ?\d+)?:?|{_MARK}|[^\w\s]{{1,3}}|[a-z]|\d\d?\.?|.{{1,30}}:")


def find_footer(tail: list[Line], shape: Shape) -> tuple[list[Line], str | None]:
    """A closing row of totals and the remarks at the end, and any doubt about where those start."""
    end = len(tail)
    while end > 1 and _may_be_remark(tail[end - 1], tail[end - 2], shape):
        end -= 1
    rows, last = tail[:end], tail[end - 1] if tail else None
    if last is None or tail[-1].filled == ["```"] == tail[min(end, len(tail) - 1)].filled:
        return tail[-1:], None
    closing = sum(map(_is_total, tail)) == 1 or last.filled[0].lower().startswith("grand")
    if end > 1 and _is_total(last) and closing:
        return tail[end - 1 :], None
    start = next((i for i in range(end, len(tail)) if _opens(tail, i, rows, shape)), len(tail))
    for line in tail[end:start]:
        if len(shape.dense) > 1 and len(line.filled) == 1 and _is_unlike(line, rows):
            return tail[start:], (
                f"{cite([line])} counts as data, but may be a footnote. Give the last_line of "
                f"the rows: {last.number} or {tail[start - 1].number}"
            )
    return tail[start:], None


def _may_be_remark(line: Line, previous: Line, shape: Shape) -> bool:
    """Whether it is one text, or a text after a mark such as `(1)` or `Source:`."""
    first, *others = dict.fromkeys(line.filled)
    kinds = [kind for kind in line.kinds if kind != "blank"]
    if not others:
        is_text = kinds[0] == "text" or (kinds[0] == "quantity" and not shape.values(line))
        return is_text and (len(line.filled) == 1 or len(first) > 20)
    if len(others) > 1 or not (_NOTE_LABEL.fullmatch(first) or _DATED.fullmatch(first)):
        return False
    if kinds[-1] != "text":
        is_fact = first.endswith(":") or kinds[-1] == "period"
        return is_fact and not shape.values(line) and not _is_total(line)
    # An id and a name, with the rest blank, are a row.
    is_keyed = kinds[0] == "number" and shape.figures.get(line.cells.index(first)) == "number"
    if is_keyed and line.follows(previous) and len(previous.filled) > 2:
        return False
    return len(shape.dense) > 2 or (bool(shape.words(line)) and not is_keyed)


def _opens(tail: list[Line], index: int, rows: list[Line], shape: Shape) -> bool:
    """Whether the footer surely starts at this line."""
    line = tail[index]
    text, column = line.filled[0], line.cells.index(line.filled[0])
    cells = [row.cells[column] for row in rows]
    alone = len(shape.dense) < 2
    if alone and not shape.figures:
        return False
    if _is_note(text) and not any(map(_is_note, cells)):
        return True
    if not line.follows(tail[index - 1]) and all(b.follows(a) for a, b in pairwise(rows[-10:])):
        noted = text.endswith(":") or any(_is_note(each.filled[0]) for each in tail[index:])
        return noted or (bool(shape.figures) and " " in " ".join(line.filled) and not alone)
    words = _length(line, rows)
    if len(line.filled) > 1:
        is_fact = text.endswith(":") or "period" in line.kinds
        return words >= 3 or (is_fact and not any(":" in cell for cell in cells))
    labelled = bool(re.search(r": .*[\d ]", text)) and not any(":" in cell for cell in cells)
    is_sentence = words >= 6 or (words >= 3 and text.endswith(".") and text.split()[-1].islower())
    if alone:
        return labelled or is_sentence
    is_total = re.fullmatch(TOTAL, text) is not None and bool(shape.figures)
    return labelled or is_sentence or is_total or (column in shape.figures and " " in text)


def _is_unlike(line: Line, rows: list[Line]) -> bool:
    """Whether a lone label is far longer than the rows' labels, or alone starts with a number."""
    [text] = line.filled
    labels = [row.cells[line.cells.index(text)] for row in rows]
    is_marked = re.match(r"\d\d? ", text) and not any(label[:1].isdigit() for label in labels)
    longer = len(text.split()) - max(len(label.split()) for label in labels)
    return bool(is_marked) or longer >= 5 or _length(line, rows) >= 4


def _is_note(text: str) -> bool:
    return bool(_NOTE.match(text) or LINK.match(text))


def _length(line: Line, rows: list[Line]) -> int:
    """The words in the line's last cell, or 0 if the rows have texts nearly as long there."""
    text = line.filled[-1]
    column = line.cells.index(text)
    longest = max(len(row.cells[column].split()) for row in rows)
    words = text.split()
    # A name has capitals throughout, as a sentence does not.
    is_name = sum(word[0].isupper() for word in words) > len(words) / 2 and len(words) < 10
    return 0 if is_name or len(words) <= longest + 1 else len(words)


def _is_total(line: Line) -> bool:
    pairs = zip(line.cells, line.kinds, strict=True)
    words = [cell for cell, kind in pairs if kind not in (*FIGURES, "blank", "missing")]
    return len(words) == 1 < len(line.filled) and re.fullmatch(TOTAL, words[0]) is not None
