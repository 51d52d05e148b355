"""Engines that rest on the parsed check: any SQLAlchemy dialect, and a host's executor."""

import pytest
from sqlalchemy.dialects import registry

from greenroom import InvalidInput, Runtime
from greenroom.teams.bi import BiTeam, Database
from greenroom.teams.bi.schema import describe_table
from greenroom.testing import ScriptedModel, call
from tests.bi.databases import create


class Warehouse:
    def __init__(self, dialect="snowflake"):
        self.dialect, self.sent = dialect, []

    def tables(self):
        return {"orders": {"total": "NUMBER"}, "hr.staff": {"salary": "NUMBER"}}

    def execute(self, sql, cancelled):
        self.sent.append(sql)
        return ["total"], iter([(42,)])


async def test_a_hosts_executor_gives_the_schema_and_runs_the_queries():
    warehouse = Warehouse()
    steps = [call("sql_execute", sql=f"SELECT * FROM {name};") for name in ("secrets", "orders")]
    model = ScriptedModel([*steps, lambda request: request.messages[-1].text])
    async with Runtime(model=model) as rt:
        BiTeam(database=lambda scope: warehouse).install(rt)
        assert "[42]" in (await rt.run("sql-analyst", "Total?")).output
    assert "CREATE TABLE" in model.requests[0].messages[0].text
    assert warehouse.sent == ["SELECT * FROM orders"]


@pytest.mark.parametrize("dialect", ["snowflake", "tsql", "mysql", "unheard-of"])
def test_only_one_select_on_visible_tables_is_sent(dialect):
    database = Database(warehouse := Warehouse(dialect), tables=["orders"])
    for sql in (
        "",
        "DELETE FROM orders",
        "SELECT 1; DROP TABLE orders",
        "SELECT 1 DELETE FROM orders",
        "SELECT * INTO copied FROM orders",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT * FROM hr.staff",
        "SELECT * FROM other.main.orders",
        "SELECT (SELECT max(salary) FROM hr.staff) FROM orders",
        "WITH pay AS (SELECT * FROM pay) SELECT * FROM pay",
        "SELECT * FROM (WITH pay AS (SELECT 1 AS a) SELECT * FROM pay) a, pay b",
        "SELECT * FROM read_anything('x')",
        "SELECT top_pay() FROM orders",
        "SELECT 'unclosed",
        "SELECT " + "(" * 5000,
    ):
        with pytest.raises(InvalidInput):
            database.query(sql)
    assert warehouse.sent == []
    sql = "WITH a AS (SELECT sum(total) AS n FROM orders), b AS (SELECT n FROM a) SELECT ';' FROM b"
    database.query(f"/* First */ {sql} -- last")
    assert warehouse.sent == [sql]


def test_sample_rows_are_limited_in_the_engines_own_way():
    with Database(warehouse := Warehouse("tsql")).connect() as reader:
        describe_table(reader, "hr.staff")
    assert warehouse.sent == ["SELECT TOP 3 * FROM hr.staff"]


def test_any_sqlalchemy_dialect_is_read_behind_the_check(request):
    registry.register("depot", "sqlalchemy.dialects.sqlite.pysqlite", "SQLiteDialect_pysqlite")
    database = Database(create("sqlite", request).replace("sqlite", "depot", 1), tables=["orders"])
    assert database.query("SELECT count(*) FROM orders").rows == [(3,)]
    with database.connect() as reader:
        assert "PRIMARY KEY (id)" in describe_table(reader, "orders")
    for sql, problem in [
        ("DELETE FROM orders", "read-only"),
        ("SELECT * FROM staff", "no such table"),
        ("SELECT totl FROM orders", "no such column"),
    ]:
        with pytest.raises(InvalidInput, match=problem):
            database.query(sql)
