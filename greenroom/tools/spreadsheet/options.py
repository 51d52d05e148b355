"""`ReadOptions` settles what a file leaves ambiguous."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from greenroom.base.errors import InvalidInput


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """These options say how to read a file, as in `ReadOptions(decimal_mark=",")`."""

    decimal_mark: Literal[".", ","] | None = None
    """Settles numbers such as 1.234."""
    date_order: Literal["day-first", "month-first"] | None = None
    """Settles dates such as 01/02/2024."""
    header_lines: Mapping[str, int] = field(default_factory=dict)
    """The line that names the columns, by sheet. 0 says that there is none."""
    text_columns: tuple[str, ...] = ()
    """Columns that stay text, whatever they look like."""
    keep_totals: bool = False
    """Whether a closing row of totals, and any footer, counts as data."""
    delimiter: str | None = None
    encoding: str = "utf-8-sig"

    def __post_init__(self) -> None:
        if self.decimal_mark not in (None, ".", ","):
            raise InvalidInput(f'decimal_mark is "." or ",", not {self.decimal_mark!r:.40}')
        if self.date_order not in (None, "day-first", "month-first"):
            raise InvalidInput(
                f'date_order is "day-first" or "month-first", not {self.date_order!r:.40}'
            )
        if any(line < 0 for line in self.header_lines.values()):
            raise InvalidInput("a header's line is 1 or more, or 0 where there is none")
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
