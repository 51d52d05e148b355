"""Each known way around a read-only connection, tried on a database of the test's own."""

import sys
from contextlib import suppress

import psycopg
import pytest

from greenroom import InvalidInput
from greenroom.teams.bi import Database
from tests.bi.databases import create, execute


def refuses(database, *statements):
    for sql in statements:
        with pytest.raises(InvalidInput):
            database.query(sql)


def test_nothing_can_be_changed(url):
    database = Database(url)
    before = database.query("SELECT * FROM orders")
    refuses(
        database,
        "DELETE FROM orders",
        "UPDATE orders SET total = 0 RETURNING id",
        "INSERT INTO orders (id) VALUES (9)",
        "DROP TABLE orders",
        "CREATE TEMP TABLE scratch (id INT)",
        "WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone",
        "SELECT * INTO copied FROM orders",
        "SELECT 1; DELETE FROM orders",
        "COMMIT; DELETE FROM orders",
    )
    assert database.query("SELECT * FROM orders") == before


def test_sqlite_cannot_write_or_attach_another_file(request, tmp_path):
    refuses(
        Database(create("sqlite", request)),
        f"VACUUM INTO '{tmp_path}/copy.db'",
        f"ATTACH 'file:{tmp_path}/other.db?mode=rwc' AS other",
        "PRAGMA query_only = OFF",
        f"SELECT load_extension('{tmp_path}/extension')",
    )
    assert [path.name for path in tmp_path.iterdir()] == ["shop.sqlite"]


def test_sqlite_cannot_build_a_huge_value(request):
    with pytest.raises(InvalidInput, match="too big"):
        Database(create("sqlite", request)).query("SELECT zeroblob(900000000)")


@pytest.mark.parametrize("tables", [None, ["orders"]])
def test_sqlite_may_still_use_table_functions(request, tables):
    database = Database(create("sqlite", request), tables=tables)
    assert database.query("SELECT value FROM json_each('[4, 5]')").rows == [(4,), (5,)]


def test_duckdb_cannot_reach_files_extensions_settings_or_python(request, tmp_path):
    (tmp_path / "private.csv").write_text("word\nhidden\n")
    refuses(
        Database(create("duckdb", request)),
        f"SELECT * FROM '{tmp_path}/private.csv'",
        f"SELECT * FROM read_text('{tmp_path}/private.csv')",
        f"SELECT * FROM glob('{tmp_path}/*')",
        f"COPY orders TO '{tmp_path}/copy.csv'",
        f"ATTACH '{tmp_path}/other.duckdb'",
        f"INSTALL '{tmp_path}/a.duckdb_extension'",
        f"LOAD '{tmp_path}/a.duckdb_extension'",
        "SET enable_external_access = true",
        "SELECT * FROM enable_logging()",
        "SELECT * FROM self",
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["private.csv", "shop.duckdb"]


def test_duckdb_does_not_describe_a_hidden_table_in_a_plan(request):
    database = Database(create("duckdb", request), tables=["orders"])
    refuses(database, "SELECT json_serialize_plan('FROM staff')")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory")
def test_duckdb_cannot_fill_the_hosts_memory_with_one_value(request):
    with pytest.raises(InvalidInput, match=r"(?i)out of memory"):
        Database(create("duckdb", request)).query("SELECT length(repeat('x', 3000000000))")


def test_a_query_may_end_in_a_semicolon_and_a_comment(url):
    assert Database(url).query("SELECT 'é;'; -- The total").rows == [("é;",)]


def test_duckdb_is_locked_down(request):
    settings = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_access": False,
        "lock_configuration": True,
    }
    sql = "SELECT " + ", ".join(f"current_setting('{name}')" for name in settings)
    assert Database(create("duckdb", request)).query(sql).rows == [tuple(settings.values())]


@pytest.mark.slow
def test_postgres_takes_one_statement_that_cannot_leave_its_transaction(request):
    database = Database(create("postgresql", request))
    refuses(
        database,
        "SET statement_timeout = 0; SELECT 1",
        "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
        "SELECT set_config('transaction_read_only', 'off', false)",
        "DO $$ BEGIN DELETE FROM orders; END $$",
        "SELECT * FROM orders FOR UPDATE",
        "COPY orders TO STDOUT",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT pg_advisory_lock(1)",
        'SELECT U&"pg\\005fadvisory_lock"(1)',
    )
    assert database.query("SELECT count(*) FROM orders").rows == [(3,)]


@pytest.mark.slow
def test_postgres_keeps_no_large_object(request):
    url = create("postgresql", request)
    execute(url, "CREATE FUNCTION make() RETURNS oid LANGUAGE sql AS 'SELECT lo_create(0)'")
    refuses(Database(url), "SELECT lo_create(0)")
    # Newer servers refuse this themselves; on older ones only the rollback undoes it.
    with suppress(InvalidInput):
        Database(url).query("SELECT make()")
    with psycopg.connect(url) as owner:
        assert owner.execute("SELECT count(*) FROM pg_largeobject_metadata").fetchone() == (0,)


@pytest.mark.parametrize(
    ("engine", "definition"),
    [
        ("duckdb", "CREATE MACRO top_pay() AS (SELECT max(salary) FROM staff)"),
        pytest.param(
            "postgresql",
            "CREATE FUNCTION top_pay() RETURNS int LANGUAGE sql AS 'SELECT max(salary) FROM staff'",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_stored_function_cannot_read_a_hidden_table(engine, definition, request):
    url = create(engine, request)
    execute(url, definition)
    assert Database(url).query("SELECT top_pay()").rows == [(95678,)]
    refuses(Database(url, tables=["orders"]), "SELECT top_pay()")


@pytest.mark.slow
def test_postgres_bars_calls_and_not_words(request):
    script = """
        CREATE EXTENSION citext;
        CREATE TABLE deals (name text, margin int); INSERT INTO deals VALUES ('a b', 5);
        CREATE FUNCTION margin(int, int) RETURNS int LANGUAGE sql AS 'SELECT 0';
        CREATE FUNCTION abs(text) RETURNS int LANGUAGE sql AS 'SELECT 0';
    """
    database = Database(create("postgresql", request, script), tables=["deals"])
    sql = """SELECT replace(name, ' ', '-'), abs(-d.margin) AS nextval, 'nextval(1)'
        FROM deals d /* lo_create(0) */ WHERE margin > 0"""
    assert database.query(sql).rows == [("a-b", 5, "nextval(1)")]
    refuses(
        database,
        "SELECT margin(1, 2)",
        "SELECT abs(name) FROM deals",
        "SELECT public.abs(name) FROM deals",
        'SELECT "pg_advisory_lock" /* a */ (1)',
        "SELECT (1::bigint).pg_advisory_lock",
        "SELECT n./* a */pg_advisory_lock FROM unnest(ARRAY[1::bigint]) n",
    )
