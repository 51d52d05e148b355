"""Dates that were saved as numbers: 45322 once a cell loses its format, or 20240131."""

import re

from greenroom.tools.spreadsheet.spellings import (
    DATE_READINGS,
    EITHER_MARK,
    EITHER_ORDER,
    NUMBER_READINGS,
)
from greenroom.tools.spreadsheet.survey import Survey, by_form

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


def serial_readings(name: str, survey: Survey) -> dict[str, str]:
    """How to read a column's numbers as dates, if its name or its other cells say that they are."""
    numbers = {
        form: f"try_cast({NUMBER_READINGS[form]} AS DOUBLE)"
        for form in _BARE
        if form in survey.forms
    }
    dates, count = survey.count([*DATE_READINGS, EITHER_ORDER]), survey.count(numbers)
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if not numbers or not (dates > count or _NAMED_AS_DATE.search(words)):
        return {}
    others = survey.count({"text", "code", EITHER_MARK, *NUMBER_READINGS} - set(numbers))
    number = by_form(numbers)
    if others >= dates + count or survey.where(f"NOT ({number} {_SERIALS} OR {number} {_COMPACT})"):
        return {}
    return {form: _MOMENT.format(sql) for form, sql in numbers.items()}
