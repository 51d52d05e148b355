"""This module checks a query with sqlglot, for the engines that offer no check themselves."""

import re
from collections.abc import Callable, Iterator

import sqlglot
from sqlglot import Dialect, TokenType, exp
from sqlglot.dialects.mysql import MySQL
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from greenroom import InvalidInput
from greenroom.teams.bi.engines.reader import ONLY_SELECT, Reader, barred_function, no_such_table

_OPENINGS = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN, TokenType.FROM)
_NOT_READS = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor, exp.Hint)
_ROW_MAKERS = (exp.GenerateSeries, exp.JSONTable, exp.Unnest, exp.Explode, exp.OpenJSON)
_WITH_EFFECTS = re.compile(
    r"(?i)system\$.*|(sys|xp|sp|dbms|utl|lo|pg)_.*|dblink.*|load_.*|.*_locks?|(next|set)val"
    r"|set_config|external_query|open(rowset|query|datasource)|(read|write)_?file|.*_to_xml.*"
)
# SQL Server needs no semicolon, so what parses as an alias may start another statement there.
_STATEMENTS = re.compile(
    r"(?i)alter|backup|begin|checkpoint|commit|dbcc|declare|delete|deny|drop|exec(ute)?|grant"
    r"|insert|kill|merge|reconfigure|restore|revoke|rollback|set|shutdown|truncate|update|use"
)


def dialect_named(name: str) -> Dialect:
    """Return sqlglot's dialect for an engine's name, or else its standard one."""
    known = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "awsathena": "athena"}
    try:
        return Dialect.get_or_raise(known.get(name.lower(), name.lower()))
    except ValueError:
        return Dialect()


def limited(select: str, rows: int, engine: str) -> str:
    """Limit a query's rows in the engine's own way, which may be TOP or FETCH FIRST."""
    dialect = dialect_named(engine)
    return sqlglot.parse_one(select, read=dialect, into=exp.Select).limit(rows).sql(dialect)


def checked_select(
    sql: str,
    reader: Reader,
    *,
    catalog: str | None = None,
    is_stored: Callable[[str], bool] = lambda name: True,
) -> str:
    """Return the text to send, if it is one SELECT on the reader's visible tables.

    `catalog` is the first of three parts that a table's name may have. `is_stored` says whether a
    function that sqlglot does not know may be the database's own, and so read hidden tables.
    """
    dialect = dialect_named(reader.dialect)
    try:
        sql = _plain(sql, dialect)
        query = sqlglot.parse_one(sql, read=dialect)
    except ParseError as error:
        near = "; ".join(f"{e['description']} near {e['highlight']!r}" for e in error.errors[:1])
        raise InvalidInput(f"syntax error: {near or error!s:.300}") from None
    except SqlglotError as error:
        raise InvalidInput(f"syntax error: {error!s:.300}") from None
    except RecursionError:
        raise InvalidInput("the query is nested too deeply") from None
    if not isinstance(query, exp.Query) or query.find(*_NOT_READS):
        raise InvalidInput(ONLY_SELECT)
    for alias in query.find_all(exp.Alias, exp.TableAlias):
        name = alias.args.get("alias") or alias.this
        if (
            isinstance(name, exp.Identifier)
            and not name.quoted
            and _STATEMENTS.fullmatch(name.name)
        ):
            raise InvalidInput(f"{ONLY_SELECT}, and quote {name.name} if it is an alias")
    for call in query.find_all(exp.Func):
        name = call.name if isinstance(call, exp.Anonymous) else call.sql_name()
        is_qualified = isinstance(call.parent, exp.Dot) and call.arg_key == "expression"
        may_read = is_qualified or (isinstance(call, exp.Anonymous) and is_stored(name))
        if _WITH_EFFECTS.fullmatch(name) or (reader.restricted and may_read):
            raise barred_function(name)
    for table in query.find_all(exp.Table):
        _check_table(table, reader, dialect, catalog)
    return sql


def _plain(sql: str, dialect: Dialect) -> str:
    """Drop the comments, since engines differ on where one ends, and MySQL runs some."""
    tokens = dialect.tokenize(sql)
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise InvalidInput(ONLY_SELECT)
    if tokens[0].token_type not in _OPENINGS:
        raise InvalidInput(f"a query cannot start with {tokens[0].text!r:.40}; {ONLY_SELECT}")
    parts, end = [], 0
    for token in tokens:
        text = sql[token.start : token.end + 1]
        if token.token_type == TokenType.STRING and text[0] == '"' and isinstance(dialect, MySQL):
            # As text, a misspelt "Unit Price" would add up to 0.
            text = "`" + token.text.replace("`", "``") + "`"
        parts += [" " * (token.start > end), text]
        end = token.end + 1
    return "".join(parts).strip()


def _check_table(table: exp.Table, reader: Reader, dialect: Dialect, catalog: str | None) -> None:
    if isinstance(table.this, _ROW_MAKERS):
        return
    if not isinstance(table.this, exp.Identifier):
        raise InvalidInput(f"{table.sql(dialect):.80} is not a table that queries may use")

    def normal(name: exp.Expr) -> str:
        return normalize_identifiers(name.copy(), dialect).name

    if not table.db and normal(table.this) in map(normal, _clauses_in_scope(table)):
        return
    wanted = ((table.db or reader.default_schema).lower(), table.name.lower())
    # Where names differ only in case, engines differ on which is meant.
    found = {
        each for each in reader.every_table if (each.schema.lower(), each.name.lower()) == wanted
    }
    is_here = table.catalog.lower() in ("", (catalog or "").lower())
    is_dual = not table.db and table.name.lower() == "dual" and not found
    if not (is_dual or (is_here and found and found <= set(reader.tables))):
        raise no_such_table(".".join(part.name for part in table.parts))


def _clauses_in_scope(table: exp.Table) -> Iterator[exp.Expr]:
    """The names of the WITH clauses that a table's name can refer to where it stands."""
    node: exp.Expr = table
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.With) and isinstance(node, exp.CTE):
            is_recursive = parent.recursive and isinstance(node.this, exp.Union)
            clauses = parent.expressions[: (node.index or 0) + is_recursive]
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            clauses = parent.ctes
        else:
            clauses = []
        yield from (clause.args["alias"].this for clause in clauses)
        node = parent
