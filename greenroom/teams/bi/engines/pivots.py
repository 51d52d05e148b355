"""This module lists a PIVOT's values for it. DuckDB would list them by creating a type.

It works on tokens, because sqlglot's parser takes no ORDER BY after a PIVOT. Every query that it
writes is checked like any other.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from sqlglot import TokenType, tokenize
from sqlglot.errors import SqlglotError

from greenroom import InvalidInput
from greenroom.teams.bi.catalog import literal

MAX_VALUES = 200
MAX_COLUMNS = 4

_ADVICE = "list the values of a PIVOT with IN, as in: ON kind IN ('a', 'b')"
_OPENING = (TokenType.L_PAREN, TokenType.L_BRACKET)
_CLOSING = (TokenType.R_PAREN, TokenType.R_BRACKET)
_AFTER_COLUMNS = ("USING", "GROUP BY", "ORDER BY", "LIMIT", "UNION", ";")


def with_values_listed(sql: str, fetch: Callable[[str], Sequence[object]]) -> str:
    """Return the query with `IN (...)` after each pivot column. `fetch` runs a checked query."""
    try:
        columns = list(_unlisted(sql))
    except SqlglotError:
        raise InvalidInput(_ADVICE) from None
    if len(columns) > MAX_COLUMNS:
        raise InvalidInput(_ADVICE)
    for end, query in sorted(columns, reverse=True):
        if not 0 < len(values := fetch(query)) <= MAX_VALUES:
            raise InvalidInput(f"a PIVOT takes 1 to {MAX_VALUES} values; {_ADVICE}")
        sql = f"{sql[:end]} IN ({', '.join(map(literal, values))}){sql[end:]}"
    return sql


def _unlisted(sql: str) -> Iterator[tuple[int, str]]:
    """For each pivot column with no list, where it ends and a query of its values, in order."""
    tokens = tokenize(sql, "duckdb")
    kinds = [token.token_type for token in tokens]
    depths = list(accumulate((kind in _OPENING) - (kind in _CLOSING) for kind in kinds))

    def text(first: int, last: int) -> str:
        return sql[tokens[first].start : tokens[last].end + 1]

    for start in (n for n, kind in enumerate(kinds) if kind == TokenType.PIVOT):
        level, end = [], start + 1
        while end < len(tokens) and depths[end] >= depths[start]:
            if depths[end] == depths[start]:
                if text(end, end).upper() in _AFTER_COLUMNS:
                    break
                level.append(end)
            end += 1
        if not (on := max((n for n in level if kinds[n] == TokenType.ON), default=0)):
            continue
        clauses = text(0, last) if (last := _end_of_clauses(kinds, depths, start)) else ""
        cuts = [on, *(n for n in level if n > on and kinds[n] == TokenType.COMMA), end]
        for before, after in pairwise(cuts):
            is_listed = any(kinds[n] == TokenType.IN for n in level if before < n < after)
            if after > before + 1 and not is_listed:
                column = text(before + 1, after - 1)
                query = (
                    f"{clauses} SELECT v::VARCHAR FROM (SELECT DISTINCT {column} AS v FROM "
                    f"{text(start + 1, on - 1)}) WHERE v IS NOT NULL ORDER BY v "
                    f"LIMIT {MAX_VALUES + 1}"
                )
                yield tokens[after - 1].end + 1, query


def _end_of_clauses(kinds: list[TokenType], depths: list[int], before: int) -> int:
    """Return the last token of the query's WITH clauses that are complete before another token."""
    last, is_clause = 0, False
    for n in range(1, before if kinds[0] == TokenType.WITH else 0):
        if kinds[n] == TokenType.L_PAREN and depths[n] == 1:
            is_clause = kinds[n - 1] == TokenType.ALIAS
        elif kinds[n] == TokenType.R_PAREN and depths[n] == 0 and is_clause:
            last = n
    return last
