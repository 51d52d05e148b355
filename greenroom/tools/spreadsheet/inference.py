"""This module infers a column's type, and writes the SQL that converts its text to that type."""

import re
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
from greenroom.tools.spreadsheet.sheet import Column, ColumnType

_FORMATTED = ("whole", "point", "comma", EITHER_MARK)
_SIMPLE = frozenset({"plain", "plain point", "iso", "boolean"})
_SIDES = (("CR|Cr|cr", "DR|Dr|dr|DB"), ("H", "S"), ("C", "D"))
"""The marks with which banks write credits and debits."""
_NAMED_AS_UNIT = re.compile(r"(?i)\b(units?|uom|measure|scale|einheit|unité)\b")
_NAMED_AS_LABEL = re.compile(
    r"(?i)\b(name|label|title|group|band|class|category|type|code|description|address)$"
)
_LIKE_A_FOOTNOTE = "form = 'whole' AND regexp_full_match(v, '[(][1-9][)]')"
_ZEROS_DROPPED = "leading zeros are dropped from"
_MAX_DIGITS = 38
_ROUNDED_DIGITS = 30
"""Leaves room for a sum, where formulas have left dust such as 5.55111512312578e-17."""

_NAMED_AS_DATE = re.compile(
    r"(^|(?<!\bto) )(date|timestamp)$|^date of |datum$|(created|updated|modified) (at|on)$"
)
_BARE = ("plain", "plain point", "plain comma", "native")
_SERIALS = "BETWEEN 10000 AND 73050"  # Days since 1899-12-30, from 1927 to 2099.
_COMPACT = "BETWEEN 19000101 AND 20991231"
_MOMENT = (
    "if({0} > 1e6, try_strptime({0}::BIGINT::VARCHAR, '%Y%m%d'), "
    "TIMESTAMP '1899-12-30' + to_seconds(round({0} * 86400)))"
)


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
    looked_up: bool = False
    """Whether the SQL converts a distinct text `v` of a `form`, rather than the column's cell."""

    def decide(self, given: Conventions, usual: Conventions) -> tuple[Column, str]:
        """`given` are the options, and `usual` is what the sheet's other columns show."""
        cells = self.cells
        filled = cells.count(cells.forms) - cells.count(["missing"])
        numbers, dates = [*NUMBER_READINGS, EITHER_MARK], [*DATE_READINGS, EITHER_ORDER]
        if serials := _serial_readings(self.name, cells):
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
        if self._are_labels(units):
            return self.text()
        negative, units = self._sides(units)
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
        for form in set(_FORMATTED) & set(readings) if negative else ():
            sql = readings[form]
            readings[form] = f"if({negative}, '-' || ltrim({sql}, '-'), {sql})"
        whole, scale, fractional = self._digits(readings)
        if whole + scale > (_ROUNDED_DIGITS if "native" in readings else _MAX_DIGITS):
            if whole > _ROUNDED_DIGITS - 10:
                self.notes.append(f"kept as text, because its numbers span {whole + scale} digits")
                return self.text()
            scale = _ROUNDED_DIGITS - whole
            self.notes.append(f"rounded to {scale} decimal places")
        self._note_spellings(units)
        self._note_mismatches("numbers", readings)
        unit = min(units - {"", "%"}, default=None)
        # Casting text to the narrow decimal is far faster, and the wide one has room for products.
        exact = f"DECIMAL({18 if whole + scale <= 18 else 38}, {scale})"
        if scale <= 1 and not fractional and whole <= 18:
            return self._typed("integer", self._read(readings, f"{exact}::BIGINT"), unit)
        wide = f"::DECIMAL(38, {scale})" if whole + scale > 9 else ""
        return self._typed("decimal", self._read(readings, exact + wide), unit)

    def _note_spellings(self, units: set[str]) -> None:
        cells = self.cells
        if len(cells.marks) > 1:
            self.notes.append("some cells have a decimal point, and others a decimal comma")
        if "%" in units:
            self.notes.append("percentages are read as fractions: 15% is 0.15")
            if "" in units:
                self.notes.append("only some cells have a % sign; the others are read as written")
        if codes := cells.forms.get("code"):
            what = "E is read as a power of ten in" if "E" in codes.text else _ZEROS_DROPPED
            self.notes.append(f"{what} {codes.cells} ({codes})")
        if "whole" in cells.forms and (marks := cells.where(_LIKE_A_FOOTNOTE)):
            self.notes.append(f"read as negative, but perhaps a footnote's mark: {marks}")

    def _units(self) -> set[str]:
        if not self.cells.count(_FORMATTED):
            return {""}
        [units] = self.cells.aggregate(
            "list_sort(list(DISTINCT unit(narrow(v))))[:20]", f"peers WHERE form IN {_FORMATTED}"
        )
        bare = self.cells.count(set(NUMBER_READINGS) - set(_FORMATTED))
        return {*units} | ({""} if bare else set())

    def _are_labels(self, units: set[str]) -> bool:
        """Whether cells such as `1000 tonnes` or `5 years` name things, by the column's name."""
        if not all(unit.replace("/", "").isalpha() for unit in units):
            return False
        if _NAMED_AS_UNIT.search(self.name):
            return not self.cells.where("NOT regexp_matches(v, '^(1[0,. ]*|(19|20)[0-9][0-9]) ')")
        return bool(_NAMED_AS_LABEL.search(self.name)) and not units & set(CURRENCY_CODES)

    def _sides(self, units: set[str]) -> tuple[str | None, set[str]]:
        """SQL for whether a mark such as DR makes a text negative, and the units less the marks."""
        for credit, debit in _SIDES:
            either = _marked(f"{credit}|{debit}")
            rest = {re.sub(either, r"\1\3", unit).strip("() ") for unit in units}
            credits, debits = (
                any(re.search(_marked(m), u) for u in units) for m in (credit, debit)
            )
            if credits and debits:
                return self._negative_if(debit), rest
            if len(credit) == 1 or not (credits or debits):
                continue
            if debits and not any("DB" in unit for unit in units):
                # Whole numbers that all have it, such as 4 dr, are not amounts.
                has_others = self.cells.where(f"form <> 'whole' OR NOT {_has(debit)}")
                return (self._negative_if(debit), rest) if has_others else (None, units)
            unmarked = f"form <> 'text' AND NOT {_has(credit)} AND regexp_matches(v, '[1-9]')"
            if not credits or rest & {"₹", "Rs", "INR"}:  # There Cr is also ten million.
                break
            # As on a card's statement, a credit is the opposite of the amounts with no mark.
            if self.cells.where(unmarked) and not self.cells.where("regexp_matches(v, '^[-(]')"):
                return self._negative_if(credit), rest
            return None, rest if len(units) > 1 else units
        return None, units

    def _negative_if(self, marks: str) -> str:
        found = self.cells.where(_has(marks))
        self.notes.append(
            f"amounts marked {marks.partition('|')[0]} are read as negative ({found})"
        )
        return _has(marks)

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
        whole, scale, fractional = self.cells.aggregate(
            """
            max(point - 1 - starts_with(m, '-')::INTEGER + power), max(places - power),
            bool_or(places - ends_with(m, '0')::INTEGER > power AND (places > 0 OR power < 0))
            """,
            f"""(
                SELECT col, split_part(t, 'e', 1) AS m, strpos(m || '.', '.') AS point,
                    greatest(strlen(m) - point, 0) AS places,
                    if(contains(t, 'e'), split_part(t, 'e', 2)::INTEGER, 0) AS power
                FROM (SELECT col, lower({by_form(readings)}) AS t FROM peers)
            )""",
        )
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
        self.looked_up = True
        return f"({by_form(readings)})::{cast}"

    def _note_mismatches(self, what: str, forms: Iterable[str]) -> None:
        if others := self.cells.first(set(self.cells.forms) - {*forms, "missing"}):
            self.notes.append(
                f"mixed types: mostly {what}, so there is no value for {others.cells} ({others})"
            )
        if missing := self.cells.forms.get("missing"):
            self.notes.append(f"a placeholder or error is a blank in {missing.cells} ({missing})")

    def _typed(self, kind: ColumnType, sql: str, unit: str | None = None) -> tuple[Column, str]:
        return Column(self.name, kind, unit, notes=tuple(self.notes)), sql


def _serial_readings(name: str, cells: ColumnText) -> dict[str, str]:
    """How to read numbers such as 45322 or 20240131 as dates, if the name or other cells say so."""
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


def _settled(own: set[str], usual: str | None) -> str | None:
    """What the column's other values show, or failing those the sheet's. A conflict shows none."""
    return usual if not own else min(own) if len(own) == 1 else None


def _marked(marks: str) -> str:
    return f"(^|[^a-zA-Z°])({marks})($|[^a-zA-Z$])"


def _has(marks: str) -> str:
    return f"regexp_matches(v, '{_marked(marks)}')"


def _among(forms: Iterable[str]) -> str:
    return f"form IN ({', '.join(map(literal, forms))})"
