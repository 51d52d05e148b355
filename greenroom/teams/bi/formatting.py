"""Reports and workbooks share these colours, and these rules for showing numbers."""

import re
from collections.abc import Sequence
from decimal import Decimal

from greenroom.teams.bi.rows import Cell

ACCENT = "1f4e66"
INK, MUTED, WARNING = "1d252b", "66717a", "9a4a00"
RULE, SHADE = "d5dce1", "f3f6f8"

_NAMED_AS_LABEL = re.compile(
    r"(?i:(^|[\W_])(id|no|code|zip|year|line|key))$|[a-z](Id|ID|Year|Code)$"
)


def decimal_places(cells: Sequence[Cell]) -> int:
    """None for whole numbers, or else two, and more if the largest would show few digits."""
    numbers = [Decimal(cell) for cell in cells if type(cell) in (int, Decimal) and cell]
    if all(number == number.to_integral_value() for number in numbers):
        return 0
    written = max(-int(number.as_tuple().exponent) for number in numbers)
    return max(2, min(written, 2 - max(map(abs, numbers)).adjusted(), 12))


def is_label(column: str) -> bool:
    """Whether a column's whole numbers are ids or years, which take no thousands separator."""
    return _NAMED_AS_LABEL.search(column) is not None
