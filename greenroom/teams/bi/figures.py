"""The figures in an answer are checked here against the numbers that it could have come from."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

_DIGITS = r"\d+(?:[.,'\u00a0\u202f]\d+)*"
_ANY_NUMBER = re.compile(_DIGITS)
# Digits inside a name, as in Q3 or result-1, are no figure.
_FIGURE = re.compile(
    rf"(?<![\w#.,])(?<![^\W\d]-)(?P<digits>(?>{_DIGITS}))"
    r"(?: ?(?P<scale>%|percent\b|thousand\b|million\b|billion\b|bn\b)|(?P<letter>[kKmMB])\b|\b)"
)
_CODE = re.compile(r"```.*?```", re.DOTALL)
_ORDINAL = re.compile(r"(?m)^[ \t*#>-]*\d{1,3}[.)]\**\s|^[ \t]*\|[ *]*\d{1,2}[ *]*\|")
_SCALES = {"thousand": 3, "k": 3, "million": 6, "m": 6, "billion": 9, "bn": 9, "b": 9}
_LONGEST = 60


@dataclass(frozen=True, slots=True)
class Figure:
    """A figure is a number as an answer writes it, with the ranges of values that round to it."""

    text: str
    ranges: tuple[tuple[Decimal, Decimal], ...]


class Numbers:
    """These are the numbers that stand in some texts, without their signs, ready to be searched."""

    def __init__(self, texts: Iterable[str]) -> None:
        found = {digits for text in texts for digits in _ANY_NUMBER.findall(text)}
        # 1,2,3 may be a list, and 27.12.2026 a date.
        found |= {part for digits in found if not _readings(digits) for part in _parts(digits)}
        self._sorted = sorted(value for digits in found for value in _readings(digits))

    def __contains__(self, figure: Figure) -> bool:
        for low, high in figure.ranges:
            index = bisect_left(self._sorted, low)
            if index < len(self._sorted) and self._sorted[index] <= high:
                return True
        return False


def figures_in(text: str) -> list[Figure]:
    """Return the distinct figures of a text, but for list numbering and those in code blocks."""
    figures: dict[str, Figure] = {}
    for found in _FIGURE.finditer(_ORDINAL.sub(" ", _CODE.sub(" ", text))):
        digits, scale = found["digits"], (found["scale"] or found["letter"] or "").lower()
        if ranges := tuple(_ranges(digits, scale)):
            figures.setdefault(found[0], Figure(found[0], ranges))
    return list(figures.values())


def warning(figures: Iterable[Figure]) -> str:
    """Write the line that names the figures which nothing supports."""
    return f"Not found in the query results: {'; '.join(each.text for each in figures):.500}."


def _ranges(digits: str, scale: str) -> Iterator[tuple[Decimal, Decimal]]:
    for value in _readings(digits):
        places = int(value.as_tuple().exponent)
        if places == 0 and not re.fullmatch(r"(19|20)\d\d", digits):  # A year is never rounded.
            # 13,500 may stand for 13,542, but 100 not for 149: two digits always count.
            whole = str(value)
            places = max(0, min(len(whole) - len(whole.rstrip("0")), len(whole) - 2))
        half = Decimal(5).scaleb(places - 1)
        is_percentage = scale in ("%", "percent")
        for power in {0, -2 if is_percentage else _SCALES.get(scale, 0)}:
            yield (value - half).scaleb(power), (value + half).scaleb(power)


def _readings(digits: str) -> list[Decimal]:
    """Return what digits can mean: 1,234.5 in English, and 1.234,5 in German."""
    digits = re.sub(r"['\u00a0\u202f]", "", digits)[:_LONGEST]
    if re.fullmatch(r"(\d+|\d{1,3}(,\d\d)*(,\d{3})+)(\.\d+)?", digits):
        return [Decimal(digits.replace(",", ""))]
    if re.fullmatch(r"(\d+|\d{1,3}(\.\d{3})+)(,\d+)?", digits):
        return [Decimal(digits.replace(".", "").replace(",", "."))]
    return []


def _parts(digits: str) -> list[str]:
    return re.findall(r"\d+", digits)
