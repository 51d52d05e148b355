"""This module infers a column's type, and writes the SQL that converts its text to that type."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from greenroom.tools.spreadsheet.engine import literal
from greenroom.tools.spreadsheet.forms import ColumnText, by_form
from greenroom.tools.spreadsheet.patterns import (
    CURRENCY_CODES,
    DATE_READINGS,
    EITHER_MARK,
    EITHER_ORDER,
    NUMBER_READINGS,
)
from greenroom.tools.spreadsheet.serials import serial_readings
from greenroom.tools.spreadsheet.sheet import Column, ColumnType

_FORMATTED = ("whole", "point", "comma", EITHER_MARK)
_SIMPLE = frozenset({"plain", "plain point", "iso", "boolean"})
_MAX_DIGITS = 38
_ROUNDED_DIGITS = 30
"""Leaves room for a sum, where formulas have left dust such as 5.55111512312578e-17."""


@dataclass(frozen=True, slots=True)
class Conventions:
    """These are the decimal mark and the date order, where they are known."""

    mark: str | None
    order: str | None


@dataclass(slots=True)
class TypeInference:
    """This decides one column's type. Most of its cells must agree; the rest are reported."""

    name: str
    cells: ColumnText
    notes: list[str] = field(default_factory=list)
    lookup: str | None = None
    """A table of one column of that name, in the order of the rows, if the SQL needs it."""

    def decide(self, given: Conventions, usual: Conventions) -> tuple[Column, str]:
        """`given` are the options, and `usual` is what the sheet's other columns show."""
        cells = self.cells
        filled = cells.count(cells.forms) - cells.count(["missing"])
        numbers, dates = [*NUMBER_READINGS, EITHER_MARK], [*DATE_READINGS, EITHER_ORDER]
        if serials := serial_readings(self.name, cells):
            self.notes.append(f"numbers are read as dates ({cells.first(serials)})")
            return self._dates(given.order or _settled(cells.orders, usual.order), serials)
        if 2 * cells.count([*numbers, "code"]) > filled:
            if cells.count(["code"]) > cells.count(set(numbers) - {"plain", "whole"}):
                return self.text()  # Leading zeros, and a phone number's plus, mean something.
            return self._numbers(given.mark or _settled(cells.marks, usual.mark))
        if 2 * cells.count(dates) > filled:
            return self._dates(given.order or _settled(cells.orders, usual.order), {})
        if 2 * cells.count(["boolean"]) > filled:
            self._note_mismatches("true or false", ["boolean"])
            return self._typed("boolean", self._read({"boolean": "{0}"}, "BOOLEAN"))
        for what, forms in (("numbers", numbers), ("dates", dates)):
            if (found := cells.first(forms)) and 10 * found.count >= filled:
                self.notes.append(f"mixed types: text, with {what} in {found.cells} ({found})")
        return self.text()

    def text(self, question: str | None = None) -> tuple[Column, str]:
        column = Column(self.name, "text", question=question, notes=tuple(self.notes))
        return column, self.cells.text

    def _numbers(self, mark: str | None) -> tuple[Column, str]:
        cells = self.cells
        readings = self._present({**NUMBER_READINGS, "code": NUMBER_READINGS["whole"]})
        units = self._units()
        if self._differ(units):
            return self.text()
        if unsure := cells.forms.get(EITHER_MARK):
            if mark is None:
                return self.text(
                    f"{unsure}, whose mark may set off decimals or thousands. "
                    'Give the file\'s decimal_mark: "." or ","'
                )
            readings[EITHER_MARK] = NUMBER_READINGS["point" if mark == "." else "comma"]
            if not cells.marks:
                self.notes.append(f'"{mark}" is taken as the decimal mark ({unsure})')
        if len(cells.marks) > 1:
            self.notes.append("some cells have a decimal point, and others a decimal comma")
        whole, scale, fractional = self._digits(readings)
        if whole + scale > (_ROUNDED_DIGITS if "native" in readings else _MAX_DIGITS):
            if whole > _ROUNDED_DIGITS - 10:
                self.notes.append(f"kept as text, because its numbers span {whole + scale} digits")
                return self.text()
            scale = _ROUNDED_DIGITS - whole
            self.notes.append(f"rounded to {scale} decimal places")
        if "%" in units:
            self.notes.append("percentages are read as fractions: 15% is 0.15")
            if "" in units:
                self.notes.append("only some cells have a % sign; the others are read as written")
        if padded := cells.forms.get("code"):
            self.notes.append(f"leading zeros are dropped from {padded.cells} ({padded})")
        self._note_mismatches("numbers", readings)
        unit = min(units - {"", "%"}, default=None)
        # Casting text to the narrow decimal is far faster, and the wide one has room for products.
        exact = f"DECIMAL({18 if whole + scale <= 18 else 38}, {scale})"
        if scale <= 1 and not fractional and whole <= 18:
            return self._typed("integer", self._read(readings, f"{exact}::BIGINT"), unit)
        wide = f"::DECIMAL(38, {scale})" if whole + scale > 9 else ""
        return self._typed("decimal", self._read(readings, exact + wide), unit)

    def _units(self) -> set[str]:
        if not self.cells.count(_FORMATTED):
            return {""}
        rows = self.cells.fetch(
            f"SELECT DISTINCT unit(narrow(v)) FROM {self.cells.table} "
            f"WHERE form IN {_FORMATTED} ORDER BY 1 LIMIT 20"
        )
        bare = self.cells.count(set(NUMBER_READINGS) - set(_FORMATTED))
        return {unit for (unit,) in rows} | ({""} if bare else set())

    def _differ(self, units: set[str]) -> bool:
        """A currency sign may be left off some cells. A word may not: 3 and 3 million differ."""
        named = units - {"", "%"}
        words = {unit for unit in named if unit.isalpha() and unit not in CURRENCY_CODES}
        if len(named) < 2 and not (words and "" in units):
            return False
        found = self.cells.where(
            f"form IN {_FORMATTED} AND unit(narrow(v)) = {literal(max(named))}"
        )
        shown = ", ".join(unit or "none" for unit in sorted(units)[:6])
        self.notes.append(f"kept as text, because its numbers differ in unit: {shown} ({found})")
        return True

    def _digits(self, readings: Mapping[str, str]) -> tuple[int, int, bool]:
        """The most digits before the point and after it, and whether any after it is not 0."""
        [(whole, scale, fractional)] = self.cells.fetch(f"""
            SELECT max(point - 1 - starts_with(m, '-')::INTEGER + power), max(places - power),
                bool_or(places - ends_with(m, '0')::INTEGER > power AND (places > 0 OR power < 0))
            FROM (
                SELECT split_part(t, 'e', 1) AS m, strpos(m || '.', '.') AS point,
                    greatest(strlen(m) - point, 0) AS places,
                    if(contains(t, 'e'), split_part(t, 'e', 2)::INTEGER, 0) AS power
                FROM (SELECT lower({by_form(readings)}) AS t FROM {self.cells.table})
            )
        """)
        return max(whole, 1), max(scale, 0), fractional

    def _dates(self, order: str | None, serials: Mapping[str, str]) -> tuple[Column, str]:
        cells, readings = self.cells, self._present({**DATE_READINGS, **serials})
        if unsure := cells.forms.get(EITHER_ORDER):
            if order is None:
                return self.text(
                    f"{unsure}, which may start with the day or the month. "
                    'Give the file\'s date_order: "day-first" or "month-first"'
                )
            readings[EITHER_ORDER] = DATE_READINGS[order]
            if not cells.orders:
                self.notes.append(f"dates are taken as {order} ({unsure})")
        if len(cells.orders) > 1:
            self.notes.append("some dates start with the day, and others with the month")
        if "zoned" in readings:
            self.notes.append("times with an offset are converted to UTC")
        moment, known = by_form(readings), _among(readings)
        if impossible := cells.where(f"{known} AND {moment} IS NULL"):
            if 2 * impossible.count >= cells.count(readings):
                self.notes.clear()
                return self.text()  # Codes that only look like dates.
            self.notes.append(f"no such date, so no value, in {impossible.cells} ({impossible})")
        self._note_mismatches("dates", readings)
        if cells.where(f"regexp_matches(v, '[:.,]') AND ({moment})::TIME <> '00:00'"):
            return self._typed("datetime", self._read(readings, "TIMESTAMP"))
        return self._typed("date", self._read(readings, "DATE"))

    def _present(self, readings: Mapping[str, str]) -> dict[str, str]:
        return {form: sql for form, sql in readings.items() if form in self.cells.forms}

    def _read(self, readings: Mapping[str, str], cast: str) -> str:
        """Cells that need more than a cast are worked out once for each text, and looked up."""
        cells = self.cells
        ways = set(readings.values())
        if len(ways) == 1 and set(cells.forms) <= _SIMPLE & set(readings):
            return f"({ways.pop().format(cells.cell)})::{cast}"
        self.lookup = f"typed_{cells.cell}"
        cells.fetch(f"""
            CREATE OR REPLACE TEMP TABLE {self.lookup} AS
            SELECT value AS {self.lookup} FROM cells LEFT JOIN (
                SELECT v, ({by_form(readings)})::{cast} AS value FROM {cells.table}
            ) ON v = {cells.cell} ORDER BY line
        """)
        return self.lookup

    def _note_mismatches(self, what: str, forms: Iterable[str]) -> None:
        if others := self.cells.first(set(self.cells.forms) - {*forms, "missing"}):
            self.notes.append(
                f"mixed types: mostly {what}, so there is no value for {others.cells} ({others})"
            )
        if missing := self.cells.forms.get("missing"):
            self.notes.append(f"a placeholder or error is a blank in {missing.cells} ({missing})")

    def _typed(self, kind: ColumnType, sql: str, unit: str | None = None) -> tuple[Column, str]:
        return Column(self.name, kind, unit, notes=tuple(self.notes)), sql


def _settled(own: set[str], usual: str | None) -> str | None:
    """What the column's other values show, or failing those the sheet's. A conflict shows none."""
    return usual if not own else min(own) if len(own) == 1 else None


def _among(forms: Iterable[str]) -> str:
    return f"form IN ({', '.join(map(literal, forms))})"
