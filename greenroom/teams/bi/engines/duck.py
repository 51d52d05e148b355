"""This engine reads a DuckDB file, attached read-only to an instance that reaches no other."""

import json
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import duckdb

from greenroom import InvalidInput
from greenroom.teams.bi.engines import duck_worker
from greenroom.teams.bi.engines.reader import (
    ONLY_SELECT,
    Column,
    DatabaseUnreachable,
    Key,
    Reader,
    Stream,
    Table,
    barred_function,
    no_such_table,
    quote,
)

# The others take pointers, run SQL given as text, or switch logging on despite the lock.
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")

# One binds SQL given as text, which would describe hidden tables. The other shows the host's paths.
_REVEALING_FUNCTIONS = ("json_serialize_plan", "current_setting")

_TABLES = """
    SELECT schema_name, table_name, false, comment FROM duckdb_tables()
    WHERE database_name = current_database()
    UNION ALL
    SELECT schema_name, view_name, true, comment FROM duckdb_views()
    WHERE database_name = current_database() AND NOT internal
    ORDER BY 1, 2
"""
_COLUMNS = """
    SELECT schema_name, table_name, column_name, data_type, is_nullable, comment
    FROM duckdb_columns() WHERE database_name = current_database() ORDER BY column_index
"""
_KEYS = """
    SELECT schema_name, table_name, constraint_column_names, referenced_table,
        referenced_column_names
    FROM duckdb_constraints() WHERE database_name = current_database()
    AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') ORDER BY constraint_type DESC
"""


@contextmanager
def open_duckdb(path: Path, allowed: Sequence[str] | None) -> Iterator[Reader]:
    try:
        connection = duck_worker.locked_instance(str(path))
    except duckdb.Error as error:
        raise DatabaseUnreachable(str(error)) from None
    with closing(connection), duck_errors():
        yield DuckReader(connection, str(path), allowed)


@contextmanager
def duck_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise InvalidInput(str(error)) from None


class DuckReader(Reader):
    """This reader checks a query with DuckDB's parser, and runs it in a child process."""

    dialect = "DuckDB"

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, path: str | None, allowed: Sequence[str] | None
    ) -> None:
        super().__init__(allowed)
        self._connection = connection
        self._path = path
        self._views: dict[str, duck_worker.View] = {}
        self._interrupted = False
        self._worker: subprocess.Popen[bytes] | None = None

    def spell(self, name: str) -> str:
        return name if name.isidentifier() and name.lower() not in self._keywords else quote(name)

    def all_tables(self) -> list[Table]:
        return [Table(*row) for row in self._fetch(_TABLES)]

    def columns(self, table: Table) -> list[Column]:
        return self._columns.get((table.schema, table.name), [])

    def keys(self, table: Table) -> list[Key]:
        return self._keys.get((table.schema, table.name), [])

    @cached_property
    def _columns(self) -> dict[tuple[str, str], list[Column]]:
        """Every table's, since DuckDB goes through them all to find any one's."""
        found: dict[tuple[str, str], list[Column]] = {}
        for schema, table, *column in self._fetch(_COLUMNS):
            found.setdefault((schema, table), []).append(Column(*column))
        return found

    @cached_property
    def _keys(self) -> dict[tuple[str, str], list[Key]]:
        found: dict[tuple[str, str], list[Key]] = {}
        for schema, table, columns, target, target_columns in self._fetch(_KEYS):
            key = Key(columns, (schema, target) if target else None, target_columns)
            found.setdefault((schema, table), []).append(key)
        return found

    @contextmanager
    def stream(self, sql: str) -> Iterator[Stream]:
        with duck_errors():
            if (
                "pivot" in sql.lower()
                and self._parse(sql)[-1].get("error_type") == "not implemented"
            ):
                from greenroom.teams.bi.engines.pivots import with_values_listed

                sql = with_values_listed(sql, self._values)
            self._check(sql)
        command = [sys.executable, "-P", duck_worker.__file__]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL) as worker:
            assert worker.stdin is not None
            try:
                worker.stdin.write(
                    json.dumps([self._path, [*self._views.values()], sql]).encode() + b"\n"
                )
                worker.stdin.flush()
                self._worker = worker
                yield self._receive(worker), iter(partial(self._receive, worker), None)
            finally:
                worker.kill()

    def interrupt(self) -> None:
        self._interrupted = True
        self._connection.interrupt()
        if self._worker is not None:
            self._worker.kill()

    def _receive(self, worker: "subprocess.Popen[bytes]") -> Any:
        assert worker.stdout is not None
        try:
            message = pickle.load(worker.stdout)
        except (EOFError, pickle.UnpicklingError):
            ending = "was interrupted" if self._interrupted else "ran out of memory, or crashed"
            message = f"the query {ending}"
        if isinstance(message, str):
            raise InvalidInput(message)
        return message

    def _values(self, sql: str) -> list[object]:
        with self.stream(sql) as (_, rows):
            return [value for (value,) in rows]

    def _parse(self, sql: str) -> list[dict[str, Any]]:
        """Return every node of DuckDB's own parse of the query, with the root last."""
        [(text,)] = self._fetch("SELECT system.main.json_serialize_sql(?)", sql)
        nodes: list[dict[str, Any]] = []
        try:
            json.loads(text, object_hook=lambda node: nodes.append(node) or node)  # type: ignore[func-returns-value]
        except RecursionError:
            raise InvalidInput("the query is nested too deeply") from None
        return nodes

    def _check(self, sql: str) -> None:
        """Judge the query before anything is bound or run."""
        nodes = self._parse(sql)
        parsed = nodes[-1]
        if parsed.get("error_type") == "parser":
            raise InvalidInput(parsed["error_message"])
        if len(parsed.get("statements", ())) != 1:
            raise InvalidInput(ONLY_SELECT)
        for node in nodes:
            if node.get("type") == "TABLE_FUNCTION":
                name = node["function"].get("function_name", "")
                if name.lower() not in _TABLE_FUNCTIONS:
                    raise barred_function(name)
        if self.restricted:
            self._check_visible(nodes)

    def _check_visible(self, nodes: list[dict[str, Any]]) -> None:
        # A name that the catalog lacks can only be a WITH clause's, whatever its scope.
        catalog = (
            "SELECT table_name FROM duckdb_tables() UNION SELECT view_name FROM duckdb_views()"
        )
        clauses = {node["key"].lower() for node in nodes if "query_node" in _value(node)}
        clauses -= self._names(catalog)
        macros = self._names("""
            SELECT function_name FROM duckdb_functions() WHERE function_type = 'macro'
            AND (NOT internal OR regexp_matches(macro_definition, 'duckdb_|pragma_'))
        """)
        barred = macros.union(_REVEALING_FUNCTIONS)
        for node in nodes:
            if node.get("type") == "BASE_TABLE":
                path = node["qualified_name"]["path"]
                if len(path) == 1 and path[0].lower() in clauses:
                    with suppress(InvalidInput):  # The clause may read a table of its own name.
                        self._is_visible(path)
                elif not self._is_visible(path):
                    raise no_such_table(".".join(path))
            elif node.get("type") == "SHOW_REF" and not node.get("query"):
                raise InvalidInput(ONLY_SELECT)
            elif node.get("function_name", "").lower() in barred:
                raise barred_function(node["function_name"])

    def _is_visible(self, path: Sequence[str]) -> bool:
        return tuple(part.lower() for part in path) in self._visible_paths

    @cached_property
    def _visible_paths(self) -> set[tuple[str, ...]]:
        [database] = self._names("SELECT current_database()")
        paths: set[tuple[str, ...]] = set()
        for table in self.tables:
            schema, name = table.schema.lower(), table.name.lower()
            paths |= {(schema, name), (database, schema, name)}
            if schema == self.default_schema:
                paths.add((name,))
        return paths

    @cached_property
    def _keywords(self) -> set[str]:
        return self._names("""
            SELECT keyword_name FROM duckdb_keywords()
            WHERE keyword_category IN ('reserved', 'type_function')
        """)

    def _names(self, sql: str) -> set[str]:
        return {name.lower() for (name,) in self._fetch(sql)}

    def _fetch(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, parameters).fetchall()


def _value(node: dict[str, Any]) -> dict[str, Any]:
    value = node.get("value")
    return value if isinstance(value, dict) else {}
