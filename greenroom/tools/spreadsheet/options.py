"""`ReadOptions` settles what a file leaves ambiguous."""

import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from greenroom.base.checks import Count, PositiveCount, check_fields
from greenroom.base.errors import InvalidInput


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """These options say how to read a file, as in `ReadOptions(decimal_mark=",")`."""

    decimal_mark: Literal[".", ","] | None = None
    """Settles numbers such as 1.234."""
    date_order: Literal["day-first", "month-first"] | None = None
    """Settles dates such as 01/02/2024."""
    header_lines: Mapping[str, Count] = field(default_factory=dict)
    """The line that names the columns, by sheet. 0 says that there is none."""
    first_lines: Mapping[str, PositiveCount] = field(default_factory=dict)
    """The line of the first row, by sheet."""
    last_lines: Mapping[str, PositiveCount] = field(default_factory=dict)
    """The line of the last row, by sheet."""
    text_columns: Collection[str] = ()
    """Columns that stay text, whatever they look like."""
    keep_totals: bool = False
    """Whether a closing row of totals, and any footer, counts as data."""
    delimiter: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        check_fields(self)
        if isinstance(self.text_columns, str):
            raise InvalidInput(f"text_columns holds names, as in ({self.text_columns!r},)")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InvalidInput(f"delimiter is one character, such as ;, not {self.delimiter!r:.40}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            raise InvalidInput(
                f"{self.encoding!r:.40} is not an encoding, as cp1252 and utf-16 are"
            ) from None
