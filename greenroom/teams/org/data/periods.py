"""A period is a year, a quarter or a month, written as 2031, 2031-Q1 or 2031-03."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator

_QUARTER = re.compile(r"(?P<year>\d{4})[ /-]?Q(?P<n>[1-4])|Q(?P<m>[1-4])[ /-]?(?P<last>\d{4})")
_MONTH_FORMATS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B")


def normal_period(written: Any) -> str:
    text = " ".join(str(written).upper().split())
    if re.fullmatch(r"[12]\d{3}", text, re.ASCII):
        return text
    if quarter := _QUARTER.fullmatch(text):
        year = int(quarter["year"] or quarter["last"])
        if 1000 <= year < 3000:
            return f"{year}-Q{quarter['n'] or quarter['m']}"
    # A spreadsheet turns 2031-03 into the first of March.
    month = re.sub(r"[ ./-]+", " ", re.sub(r"(?<=^\d{4}-\d\d)-01( 00:00:00)?$", "", text))
    for pattern in _MONTH_FORMATS:
        with suppress(ValueError):
            found = datetime.strptime(month, pattern)
            if 1000 <= found.year < 3000:
                return f"{found:%Y-%m}"
    raise ValueError("it should be a year, quarter or month, such as 2031, 2031-Q1 or 2031-03")


Period = Annotated[str, BeforeValidator(normal_period)]


def enclosing_periods(period: str) -> list[str]:
    """The period and those that hold it, longest first."""
    year, _, part = period.partition("-")
    quarter = [f"{year}-Q{(int(part) + 2) // 3}"] if part.isdecimal() else []
    return [year, *quarter, period] if part else [year]


def day_after(period: str) -> date:
    year, _, part = period.partition("-")
    month = 3 * int(part[1]) if part.startswith("Q") else int(part or 12)
    return date(int(year) + month // 12, month % 12 + 1, 1)
