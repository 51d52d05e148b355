"""This module converts between cells, as people fill them in, and the values of fields."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from greenroom.teams.org.data.record import Record, references

PLACEHOLDERS = frozenset({"-", "--", "\u2013", "\u2014", "n/a", "na", "nan", "none", "null"})

Kind = Literal["text", "list", "number", "date", "yes or no", "choice"]

_ONE_READING = re.compile(r"-?(\d+(\.(\d\d?|\d{4,}))?|0\.\d+)")
_ERROR = re.compile(r"#(N/A|(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC)!|NAME\?)")
_NEVER_PERCENT = ("annual_cost", "annual_revenue", "amount", "required_headcount", "runs_per_month")
_GOAL_VALUES = ("start_value", "current_value", "target_value")
_DAY_ZERO = date(1899, 12, 30)


@dataclass(frozen=True, slots=True)
class CellFormat:
    """This says how one field is read from a cell and written to one."""

    field: str
    kind: Kind
    choices: tuple[str, ...] = ()
    refers_to: str | None = None
    takes_percent: bool = True
    """Whether 55% may stand for 0.55, as it may in a goal or in a column of the host's."""

    def read(self, value: Any, text: str) -> Any:
        """What to validate, or `None` for a blank. `value` is the reader's guess at `text`."""
        if not text:
            return None
        if _ERROR.fullmatch(text):
            raise ValueError(f"{text!r} is a formula's error; mend the formula, or empty the cell")
        if self.kind == "list":
            return self._items(value) if isinstance(value, list) else self._split(_id(value, text))
        if self.kind == "text":
            return value if isinstance(value, list | dict) else _id(value, text)
        word = re.sub(r"[\s-]+", "_", fold(text)).removesuffix(".")
        for choice in self.choices:
            if re.sub(r"[\s-]+", "_", fold(choice)) == word:
                return choice
        if text.casefold() in PLACEHOLDERS:
            return None
        if self.kind == "number":
            return self._number(value, text)
        if self.kind == "date":
            return _date(value, text)
        return True if self.kind == "yes or no" and word == "x" else text

    def join(self, items: Sequence[Any]) -> str:
        """The text that `read` takes back as these items."""
        texts = [str(item) for item in items]
        joined = "; ".join(texts)
        return joined if self._split(joined) == texts else json.dumps(texts, ensure_ascii=False)

    def _items(self, values: list[Any]) -> list[Any]:
        return [str(value) if type(value) is int else value for value in values]

    def _split(self, text: str) -> list[Any]:
        if text.startswith("["):
            with suppress(ValueError, RecursionError):
                return self._items(json.loads(text))
        # In a reference a comma may be part of a name, which only the linker can tell.
        marks = "[;\n]" if self.refers_to or re.search("[;\n]", text) else ","
        items = [item.strip() for item in re.split(marks, text) if item.strip()]
        return [] if not self.refers_to and text.casefold() in PLACEHOLDERS else items

    def _number(self, value: Any, text: str) -> Any:
        if "%" in text and self.field.endswith("_hours"):
            raise ValueError(f"{text!r:.60} is a percentage; write hours")
        if "%" in text and not self.takes_percent:
            raise ValueError(f"{text!r:.60} is a percentage; write the number itself")
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            return value
        if _ONE_READING.fullmatch(text):
            return text
        raise ValueError(f"{text!r:.60} is not a plain number, such as 1200 or 37.5")


def scale_percentages(goal: dict[str, Any], texts: Mapping[str, str]) -> dict[str, str]:
    """Turn a goal's cells of 55% into 55 with the unit %. Returns the faults, by field."""
    shown = [field for field in _GOAL_VALUES if field in goal and "%" in texts[field]]
    if not shown:
        return {}
    goal.setdefault("unit", "%")
    faults = {
        field: f"{texts[field]!r:.60} stands beside percentages; write it with a % sign too"
        for field in _GOAL_VALUES
        if field in goal and field not in shown and 0 < abs(float(goal[field])) <= 1
    }
    goal.update({field: Decimal(str(goal[field])) * 100 for field in shown})
    return faults


def fold(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def formats(model: type[Record]) -> dict[str, CellFormat]:
    refs = references(model)
    found = {}
    for name, field in model.model_fields.items():
        hint = _bare(field.annotation)
        choices = tuple(map(str, get_args(hint))) if get_origin(hint) is Literal else ()
        kind = _KINDS.get(get_origin(hint) or hint, "text")
        target = refs[name].scope if name in refs else None
        found[name] = CellFormat(name, kind, choices, target, name not in _NEVER_PERCENT)
    return found


_KINDS: dict[Any, Kind] = {
    tuple: "list",
    list: "list",
    int: "number",
    float: "number",
    Decimal: "number",
    date: "date",
    bool: "yes or no",
    Literal: "choice",
}


def _bare(hint: Any) -> Any:
    """A type without its constraints and its `| None`."""
    while get_origin(hint) in (Annotated, Union, UnionType):
        hint = next(each for each in get_args(hint) if each is not NoneType)
    return hint


def _id(value: Any, text: str) -> str:
    """Exports write the id 1001 as 1001.0 in a column that has blanks."""
    is_number = type(value) in (int, float)
    return text.removesuffix(".0") if is_number else text


def _date(value: Any, text: str) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    if re.fullmatch(r"[2-7]\d{4}", text):  # A spreadsheet's date that has lost its format.
        return _DAY_ZERO + timedelta(int(text))
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        raise ValueError(f"{text!r:.60} is not a date, such as 2031-03-25") from None
