"""These SQL macros name the form of number or date that a cell's text has, and parse it."""

from greenroom.tools.spreadsheet.engine import literal

NATIVE = "\x1d"
"""Leads a fraction that a workbook stored as a number, whose point is therefore never in doubt."""

_NO_AMOUNT = ("$-", "$ -", "£-", "£ -", "€-", "€ -", "- €")
MISSING = (
    *("-", "--", "---", "\u2013", "\u2014", "?", "n/a", "na", "n.a.", "n.a", "nan", "none", "null"),
    *("\\n", ".", "..", "...", "…", ":", "(na)", "(x)", "(d)", "(s)", "[x]", "[c]", "[z]", "[u]"),
    *(
        "#n/a",
        "#div/0!",
        "#name?",
        "#null!",
        "#num!",
        "#ref!",
        "#value!",
        "#spill!",
        "#calc!",
        *_NO_AMOUNT,
    ),
)
"""What stands for no value among numbers or dates. Among text it is text."""

CURRENCY_CODES = (
    *("USD", "EUR", "GBP", "CHF", "JPY", "CAD", "AUD", "CNY", "INR", "NZD", "SGD", "HKD", "SEK"),
    *("NOK", "DKK", "ISK", "PLN", "CZK", "HUF", "RON", "BGN", "TRY", "RUB", "UAH", "ILS", "AED"),
    *("SAR", "QAR", "ZAR", "NGN", "KES", "EGP", "BRL", "MXN", "ARS", "CLP", "COP", "KRW", "TWD"),
    *("THB", "MYR", "IDR", "VND", "PKR", "RMB", "kr", "Kr", "Rs", "Rp", "Fr", "zł", "Kč"),
)

# Ranges, because patterns with whole Unicode classes are slow to compile.
_SIGN = "[$¢-¥฿₠-₿]"
_LETTERS = "a-zA-Zµ°À-ž\u0400-\u04ff"
CURRENCY = rf"(?:[A-Z]{{0,2}}{_SIGN}|{'|'.join(CURRENCY_CODES)})"
_ALSO_A_NAME = "(?:R|RM|PHP)"  # Currencies only before cents: R 101 may be a room.
_SIDE = "(?:CR|DR|DB|Cr|Dr|cr|dr)"
_EXPONENT = r"[eE][-+]?\d{1,3}"
_SPACED = r"[1-9]\d{0,2}(?:[ ']\d{3})+"
_TIME = r"(?:,? |T)(\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AaPp][Mm])?)"
_ZONE = r"(?:Z| ?UTC| ?[-+]\d\d(?::?\d\d)?)"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]{0,6},? "
_YEAR = r"(?:\d\d|\d{4})"
_DAY = r"\d\d?(?:st|nd|rd|th)?"


def _number(mark: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    if group == ".":  # Only commas group by lakh; with points, 1.10.100 is a version.
        grouped = grouped.partition("|")[0]
    whole = rf"(?:\d+|{grouped}|{_SPACED})"
    cents = rf"{whole}[{mark}]\d\d"
    plain = rf"(?:\d+(?:[{mark}]\d+)?|[{mark}]\d+)(?:{_EXPONENT})?"
    digits = rf"(?:{plain}|{whole}(?:[{mark}](?:\d+|--?))?)"
    money = rf"(?: ?{CURRENCY})?"
    before = rf"(?:{CURRENCY} ?)?"
    after = rf"(?: ?(?:{CURRENCY}|%)| [{_LETTERS}][{_LETTERS}/²³]{{0,7}})?"
    return "|".join(
        (
            rf"(?:[-+▲△] ?{before}|{before}(?:[-+] ?)?|{_SIDE} {before}){digits}{after}",
            rf"{before}(?:{digits} ?-|{cents} ?\+){after}",
            rf"{before}{digits}{money} ?(?:-|{_SIDE})",
            rf"\( ?{before}{digits}{after} ?\)|{before}\( ?{digits} ?\){after}|<{before}{digits}>",
            rf"[-(]?{_ALSO_A_NAME} ?-?{cents}(?: ?[-)]| ?{_SIDE})?",
        )
    )


def _date(pattern: str) -> str:
    return literal(f"(?:{pattern})(?:{_TIME})?")


_PLAIN = literal(r"-?(?:0|[1-9]\d*)")
_PLAIN_POINT = literal(r"-?(?:0\.\d+|[1-9]\d*\.(?:\d\d?|\d{4,}))")
_GROUPED_POINT = literal(r"-?[1-9]\d{0,2}(?:,\d{3})+\.\d+")
_PLAIN_COMMA = literal(r"-?(?:(?:0|[1-9]\d{0,2}(?:\.\d{3})+),\d+|[1-9]\d*,(?:\d\d?|\d{4,}))")
_CODE = literal(r"0\d+|\+\d[\d ]{7,}|\d+E\d+")
# A scale such as $000 or 000 Hours, and a day or an hour such as 5 May or 9 am.
_LABEL = literal(rf"[^\d]*000(?: [^\d]+)?|0\d+ [{_LETTERS}]+|\d\d? (?:{MONTH}|[AaPp][Mm])")
_POINT, _COMMA = literal(_number(".", ",")), literal(_number(",", "."))
_ISO = literal(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?")
_ZONED = literal(rf"\d{{4}}-\d\d-\d\d{_TIME}{_ZONE}")
_YEAR_FIRST = _date(r"\d{4}[-/.]\d\d?[-/.]\d\d?")
_DOTTED = _date(r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d")
_YEAR_LAST = _date(rf"\d\d?/\d\d?/{_YEAR}|\d\d?-\d\d?-\d{{4}}|\d\d-\d\d-\d\d")
_NAMED = _date(rf"(?:{_WEEKDAY})?(?:{_DAY}\.?[- /]{MONTH},?[- /]{_YEAR}|{MONTH} {_DAY},? \d{{4}})")
_WORDS = literal(
    rf"^(?:{CURRENCY}|{_ALSO_A_NAME} ?-?\d|{_SIDE} |{MONTH} |{_WEEKDAY})|^[^{_LETTERS}]"
)
_DIGITS = literal(rf"[.,]?\d(?:[\d.,' ]*\d)?(?:{_EXPONENT})?")
_WIDE = "".join(map(chr, range(0xFF10, 0xFF1A))) + "\uff0e\uff0c\uff0d\uff05\u2212\u2013\u2019"

MACROS = rf"""
CREATE TEMP MACRO narrow(v) AS rtrim(regexp_replace(
    if(strlen(v) = length(v), v, translate(v, '{_WIDE}', '0123456789.,-%--''')),
    '([a-zA-Z])\. *| +', '\1 ', 'g'));

CREATE TEMP MACRO digits(v) AS regexp_extract(v, {_DIGITS});

CREATE TEMP MACRO number_form(v) AS CASE
    WHEN regexp_full_match(v, {_LABEL}) THEN 'text'
    WHEN v IN {_NO_AMOUNT} THEN 'missing'
    WHEN NOT regexp_full_match(v, {_POINT}) THEN if(regexp_full_match(v, {_COMMA}), 'comma', 'text')
    WHEN NOT regexp_matches(v, '[.,]') THEN 'whole'
    WHEN regexp_full_match(v, {_COMMA}) THEN 'point or comma'
    ELSE 'point' END;

CREATE TEMP MACRO number_text(v, mark) AS
    if(regexp_matches(v, '^[^\d]*[-(<▲△]|[^.,-]-[^\d]*$'), '-', '') ||
    if(mark = '.', regexp_replace(digits(v), '[, '']', '', 'g'),
        replace(regexp_replace(digits(v), '[. '']', '', 'g'), ',', '.')) ||
    if(contains(v, '%') AND NOT regexp_matches(v, '\d[eE]'), 'e-2', '');

CREATE TEMP MACRO unit(v) AS trim(regexp_replace(v, {_DIGITS}, ' '), '-+()<>▲△., {NATIVE}');

CREATE TEMP MACRO day_words(v) AS trim(regexp_replace(regexp_replace(regexp_replace(
    v, {literal(f"^{_WEEKDAY}|{_TIME}$")}, '', 'g'),
    '(\d)(?:st|nd|rd|th)|([a-zA-Z]{{3}})[a-zA-Z]*', '\1\2', 'g'),
    '[-/., ]+', ' ', 'g'));

CREATE TEMP MACRO moment(v, formats) AS CASE
    WHEN NOT contains(v, ':') THEN try_strptime(day_words(v), formats)
    ELSE try_strptime(day_words(v), formats)::DATE + try_strptime(
        replace(upper(regexp_extract(v, {literal(_TIME + "$")}, 1)), ' ', ''),
        ['%H:%M', '%H:%M:%S', '%H:%M:%S.%n', '%I:%M%p', '%I:%M:%S%p']
    )::TIMESTAMP::TIME END;

CREATE TEMP MACRO order_form(first, second) AS CASE
    WHEN first = second THEN 'same day and month' WHEN first > 12 THEN 'day-first'
    WHEN second > 12 THEN 'month-first' ELSE 'day or month' END;

CREATE TEMP MACRO form(v) AS CASE
    WHEN regexp_full_match(v, {_PLAIN}) THEN 'plain'
    WHEN regexp_full_match(v, {_PLAIN_POINT}) THEN 'plain point'
    WHEN starts_with(v, '{NATIVE}') THEN 'native'
    WHEN regexp_full_match(v, {_ISO}) THEN 'iso'
    WHEN strlen(v) < 8 AND lower(v) IN ('true', 'false') THEN 'boolean'
    WHEN strlen(v) < 8 AND lower(v) IN ({", ".join(map(literal, MISSING))}) THEN 'missing'
    WHEN strlen(v) > 100 OR NOT regexp_matches(v, {_WORDS}) THEN 'text'
    WHEN regexp_full_match(v, {_PLAIN_COMMA}) THEN 'plain comma'
    WHEN regexp_full_match(v, {_GROUPED_POINT}) THEN 'grouped point'
    WHEN regexp_full_match(v, {_CODE}) THEN 'code'
    WHEN regexp_full_match(v, {_YEAR_LAST}) THEN order_form(
        regexp_extract(v, '\d+')::INTEGER, regexp_extract(v, '[-/](\d+)', 1)::INTEGER)
    WHEN regexp_full_match(v, {_DOTTED}) THEN 'dotted'
    WHEN regexp_full_match(v, {_YEAR_FIRST}) THEN 'year-first'
    WHEN regexp_full_match(v, {_NAMED}) THEN 'named month'
    WHEN regexp_full_match(v, {_ZONED}) THEN 'zoned'
    ELSE 'formatted' END;
"""

_DAY_FIRST = "moment({0}, ['%d %m %y', '%d %m %Y'])"

NUMBER_READINGS = {
    "plain": "{0}",
    "plain point": "{0}",
    "grouped point": "replace({0}, ',', '')",
    "plain comma": "replace(replace({0}, '.', ''), ',', '.')",
    "native": "replace({0}[2:], '%', 'e-2')",
    "whole": "number_text(narrow({0}), '.')",
    "point": "number_text(narrow({0}), '.')",
    "comma": "number_text(narrow({0}), ',')",
}
"""For each form of number, SQL that rewrites a cell as text that DuckDB can cast."""

DATE_READINGS = {
    "iso": "try_cast({0} AS TIMESTAMP)",
    "zoned": "make_timestamp(epoch_us(try_cast({0} AS TIMESTAMPTZ)))",
    "year-first": "moment({0}, ['%Y %m %d'])",
    "dotted": _DAY_FIRST,
    "day-first": _DAY_FIRST,
    "same day and month": _DAY_FIRST,
    "month-first": "moment({0}, ['%m %d %y', '%m %d %Y'])",
    "named month": "moment({0}, ['%d %b %y', '%d %b %Y', '%b %d %Y'])",
}
"""For each form of date, SQL that gives a cell's timestamp, or NULL if there is no such day."""

EITHER_MARK, EITHER_ORDER = "point or comma", "day or month"
