"""This module keeps a PostgreSQL query from calling functions that do more than compute.

The server's own parser says which words are calls: where a barred function's name is replaced by
one that does not exist, the query fails for lack of a function only if that word was a call.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from psycopg.pq import DiagnosticField

from greenroom import InvalidInput, LimitReached
from greenroom.teams.bi.engines.reader import barred_function

_MAX_PROBES = 200
_NO_FUNCTION, _SYNTAX_ERROR, _NO_FIELD = b"42883", b"42601", (b"42703", b"42809")

# A read-only transaction does not stop compiled functions from writing files, ending sessions or
# changing settings. Under a restriction, neither may a function read tables on the query's behalf.
_BARRED = """
    SELECT proname,
        bool_or(barred AND pronargs > 0 AND pronargs - pronargdefaults <= 1),
        bool_or(built_in) AND NOT bool_or(built_in AND barred)
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang,
        LATERAL (SELECT pronamespace = 'pg_catalog'::regnamespace AS built_in) b,
        LATERAL (SELECT
            lanname IN ('internal', 'c') AND provolatile = 'v' AND
                proname !~ '^(random.*|.*uuid.*|clock_timestamp|timeofday|pg_sleep|pg_.*_size)$'
            OR lanname = 'c' AND proname ~ '^(crosstab|connectby|xpath_table)'
            OR %(restricted)s AND (
                proname ~ '_to_xml|^pg_(get|stat)_'
                OR NOT built_in AND NOT (provolatile = 'i' AND (
                    lanname IN ('internal', 'c') OR p.oid IN (
                        SELECT objid FROM pg_depend
                        WHERE classid = 'pg_proc'::regclass AND deptype = 'e'
                    )
                ))
            ) AS barred
        ) u
    WHERE NOT 'internal'::regtype = ANY (proargtypes)
    GROUP BY proname HAVING bool_or(barred)
"""


def checked_calls(sql: str, driver: Any, *, restricted: bool) -> str:
    """Return the text to run, given a query that the server has parsed, or refuse it.

    Where a barred function only overloads a built-in one, the call is sent to the built-in one.
    """
    if 'u&"' in sql.lower():
        raise InvalidInput('write names plainly, not as U&"..."')
    barred = driver.execute(_BARRED, {"restricted": restricted}).fetchall()
    words = [(word, about) for about in barred for word in _words(sql, about[0])]
    if len(words) > _MAX_PROBES:
        raise LimitReached(f"a query may hold the names of barred functions {_MAX_PROBES} times")
    overloaded = set()
    for word, (name, takes_one_argument, is_also_built_in) in words:
        before, after = sql[: word.start()], sql[word.end() :]
        error = _parse_error(f"{before}x{secrets.token_hex(8)}{after}", driver)
        is_dotted = _may_end_in_a_dot(before)
        if error in _NO_FIELD and is_dotted and takes_one_argument:
            # x.f is the call f(x), unless x has a column of that name.
            raise barred_function(name, "; if it is a column, leave off its table's name")
        if error == _NO_FUNCTION or (error == _SYNTAX_ERROR and re.match(r'"?\s*[-(/]', after)):
            if is_dotted or not is_also_built_in:
                raise barred_function(name)
            overloaded.add(len(before.removesuffix('"')))
    for start in sorted(overloaded, reverse=True):
        sql = f"{sql[:start]} pg_catalog.{sql[start:]}"
    return sql


def mentions(sql: str, name: str, unless_in: Sequence[str] = ()) -> bool:
    """Whether the name stands anywhere in the text, other than after one of these schemas."""
    return any(_words(sql, name, unless_in))


def _words(sql: str, name: str, unless_in: Sequence[str] = ()) -> Iterator[re.Match[str]]:
    written = name.replace('"', '""')
    if written.lower() not in sql.lower():
        return iter(())
    qualified = "".join(rf"(?<![\s,(](?-i:{re.escape(schema)})\.)" for schema in unless_in)
    # The server cuts a long identifier to 63 bytes, so anything may follow one.
    end = r"(?![\w$])" if len(name.encode()) < 60 else ""
    pattern = rf"(?<![a-z_]){qualified}{re.escape(written)}{end}"
    return re.finditer(pattern, sql, re.IGNORECASE | re.ASCII)


def _may_end_in_a_dot(text: str) -> bool:
    """Comments may stand between a dot and the name after it."""
    text = text.removesuffix('"').rstrip()
    if text.endswith("*/") or "--" in text.rpartition("\n")[2]:
        return re.search(r"\.\s*(--|/\*)", text) is not None
    return text.endswith(".")


def _parse_error(sql: str, driver: Any) -> bytes | None:
    """Return the code of the error that the server finds in a query, which it does not run."""
    driver.execute("SAVEPOINT probe")
    parsed = driver.pgconn.prepare(b"", sql.encode())
    driver.execute("ROLLBACK TO probe")
    return parsed.error_field(DiagnosticField.SQLSTATE)  # type: ignore[no-any-return]
