"""This module reads dates that were saved as numbers, such as 45322 or 20240131.

A serial number counts days from 1899-12-30.
"""

import re

from greenroom.tools.spreadsheet.forms import ColumnText, by_form
from greenroom.tools.spreadsheet.patterns import (
    DATE_READINGS,
    EITHER_MARK,
    EITHER_ORDER,
    NUMBER_READINGS,
)

_NAMED_AS_DATE = re.compile(
    r"(^|(?<!\bto) )(date|timestamp)$|^date of |datum$|(created|updated|modified) (at|on)$"
)
_BARE = ("plain", "plain point", "plain comma", "native")
_SERIALS = "BETWEEN 10000 AND 73050"  # From 1927 to 2099.
_COMPACT = "BETWEEN 19000101 AND 20991231"
_MOMENT = (
    "if({0} > 1e6, try_strptime({0}::BIGINT::VARCHAR, '%Y%m%d'), "
    "TIMESTAMP '1899-12-30' + to_seconds(round({0} * 86400)))"
)


def serial_readings(name: str, cells: ColumnText) -> dict[str, str]:
    """How to read a column's numbers as dates, if its name or its other cells say that they are."""
    numbers = {
        form: f"try_cast({NUMBER_READINGS[form]} AS DOUBLE)"
        for form in _BARE
        if form in cells.forms
    }
    dates, count = cells.count([*DATE_READINGS, EITHER_ORDER]), cells.count(numbers)
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if not numbers or not (dates > count or _NAMED_AS_DATE.search(words)):
        return {}
    others = cells.count({"text", "code", EITHER_MARK, *NUMBER_READINGS} - set(numbers))
    number = by_form(numbers)
    if others >= dates + count or cells.where(f"NOT ({number} {_SERIALS} OR {number} {_COMPACT})"):
        return {}
    return {form: _MOMENT.format(sql) for form, sql in numbers.items()}
