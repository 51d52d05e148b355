import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from greenroom import InvalidInput, LimitReached, NotFound
from greenroom.teams.bi import Database
from greenroom.teams.bi.engines.reader import DatabaseUnreachable
from greenroom.teams.bi.schema import describe_table, list_tables
from tests.bi.databases import create, execute

COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n{})"
ENDLESS = COUNTING.format("") + " SELECT count(*) FROM n"


def describe(url, table, **options):
    with Database(url, **options).connect() as reader:
        return describe_table(reader, table)


def listing(url, **options):
    with Database(url, **options).connect() as reader:
        return list_tables(reader)


def test_decimals_dates_and_nulls_arrive_exactly(url):
    sql = "SELECT sum(total), min(placed), NULL, 9007199254740993 FROM orders WHERE clerk = 1"
    assert Database(url).query(sql).rows == [(Decimal("0.3"), "2025-01-31", None, 2**53 + 1)]


def test_blobs_arrive_as_hexadecimal(url):
    blob = {"sq": "x'00ff'", "du": r"'\x00\xFF'::BLOB", "po": r"'\x00ff'::bytea"}[url[:2]]
    assert Database(url).query(f"SELECT {blob}").rows == [(r"\x00ff",)]


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_values_that_python_would_round_keep_every_digit(engine, request):
    sql = """SELECT 12345678901234567890.123456789::DECIMAL(38, 9), INTERVAL '14 months',
             'infinity'::DATE, 'NaN'::FLOAT8, 0.1::FLOAT4, TIMESTAMP '2025-01-31 10:00:00.25'"""
    [row] = Database(create(engine, request)).query(sql).rows
    assert row[0] == Decimal("12345678901234567890.123456789")
    assert row[1].startswith("1 year 2 mon")
    assert row[2:] == ("infinity", "NaN", Decimal("0.1"), "2025-01-31 10:00:00.25")


@pytest.mark.parametrize(
    "sql",
    [
        "select name from staff where id = 1;",
        "  -- who?\nSELECT name FROM staff WHERE name LIKE 'Z%' -- her",
        "/* a */ WITH s AS (SELECT * FROM staff) SELECT name FROM s WHERE id = 1 ;\n",
        "SELECT name FROM staff WHERE id = 1 AND name <> '; DROP TABLE staff :x %s ?'",
    ],
)
@pytest.mark.parametrize("tables", [None, ["staff"]])
def test_a_query_may_be_written_as_people_write_it(url, sql, tables):
    assert Database(url, tables=tables).query(sql).rows == [("Zoë",)]


def test_an_empty_result_has_its_columns_and_repeated_ones_are_numbered(url):
    result = Database(url).query("SELECT s.id, o.id FROM staff s, orders o WHERE s.id = 9")
    assert (result.columns, result.rows, result.cut) == (("id", "id_2"), [], None)


def test_an_error_is_in_the_words_of_the_database(url):
    with pytest.raises(InvalidInput, match="totl"):
        Database(url).query("SELECT totl FROM orders")
    for sql in ("SELEC 1", "", "-- nothing", "SELECT '\0'"):
        with pytest.raises(InvalidInput):
            Database(url).query(sql)
    with pytest.raises(LimitReached, match="100,000"):
        Database(url).query("SELECT 1" + " " * 100_000)


def test_a_result_says_which_limit_cut_it(url):
    assert Database(url, max_rows=3).query("SELECT * FROM orders").cut is None
    many = COUNTING.format(" WHERE i < 500") + " SELECT i FROM n"
    result = Database(url, max_rows=2).query(many)
    assert (result.rows, result.cut) == ([(1,), (2,)], "2 rows")
    assert Database(url, max_bytes=100).query(many).cut == "100 bytes"


def test_a_huge_result_is_not_read_past_the_limit(url):
    thousand = COUNTING.format(" WHERE i < 1000")
    result = Database(url, max_rows=5).query(f"{thousand} SELECT 1 FROM n a, n b, n c, n d")
    assert result.cut == "5 rows"


def test_cancelling_interrupts_a_running_query(url):
    cancelled = threading.Event()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(Database(url).query, ENDLESS, cancelled)
        cancelled.set()
        assert isinstance(running.exception(), InvalidInput)


def test_the_schema_shows_views_keys_and_sample_values(url):
    assert "clerks(id, name) (view)" in listing(url)
    text = describe(url, "ORDERS")
    assert "PRIMARY KEY (id)" in text
    assert "FOREIGN KEY (clerk) REFERENCES staff (id)" in text
    assert '"2025-01-31"' in text
    with pytest.raises(NotFound, match="closest are: orders"):
        describe(url, "order")


def test_awkward_names_are_shown_as_a_query_must_spell_them(url):
    execute(url, 'CREATE TABLE "Order 100%" ("group" INT); INSERT INTO "Order 100%" VALUES (7)')
    assert '"Order 100%"("group")' in listing(url)
    assert describe(url, "Order 100%").endswith("[7]")
    assert describe(url, '"Order 100%"', tables=["Order 100%"]).endswith("[7]")


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def test_other_schemas_and_comments_are_shown(engine, request):
    url = create(engine, request)
    execute(
        url,
        """CREATE SCHEMA past; CREATE TABLE past.staff (id INT); INSERT INTO past.staff VALUES (5);
        COMMENT ON TABLE past.staff IS 'Before 2020'; COMMENT ON COLUMN past.staff.id IS 'Badge'""",
    )
    assert "past.staff(id) -- Before 2020" in listing(url)
    assert "id INTEGER -- Badge" in describe(url, "past.staff")
    only_past = Database(url, tables=["past.*"])
    assert only_past.query("SELECT * FROM past.staff").rows == [(5,)]
    for sql in ("SELECT * FROM staff", "SELECT * FROM past.staff a, staff b"):
        with pytest.raises(InvalidInput, match="no such table"):
            only_past.query(sql)


def test_a_visible_view_may_read_a_hidden_table(url):
    database = Database(url, tables=["clerks", "orders"])
    sql = "SELECT name, count(*) FROM clerks JOIN orders ON clerk = clerks.id GROUP BY 1 ORDER BY 2"
    assert database.query(sql).rows == [("Bo", 1), ("Zoë", 2)]


def test_a_hidden_table_is_absent_from_the_schema(url):
    assert "staff" not in listing(url, tables=["orders"])
    assert "staff" not in describe(url, "orders", tables=["orders"])
    with pytest.raises(NotFound, match=r"closest are: orders$"):
        describe(url, "staff", tables=["orders"])
    assert listing(url, tables=[]).endswith("Tables: 0")


def test_a_hidden_table_cannot_be_read(url):
    database = Database(url, tables=["clerks", "orders"])
    for sql in (
        "SELECT * FROM staff",
        'SELECT count(*) FROM "staff"',
        "SELECT * FROM main.STAFF",
        "SELECT * FROM public.STAFF",
        "SELECT (SELECT max(salary) FROM staff) FROM orders",
        "WITH clerks AS (SELECT * FROM staff) SELECT * FROM clerks",
        "SELECT * FROM (WITH staff AS (SELECT 1) SELECT * FROM staff) a, staff b",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pragma_table_info('staff')",
        "SELECT * FROM information_schema.columns",
        "SELECT * FROM pg_stats",
        "SELECT * FROM query_table('staff')",
        "SELECT query_to_xml('SELECT * FROM st' || 'aff', true, true, '')",
        "SHOW ALL TABLES",
        "DESCRIBE staff",
    ):
        with pytest.raises(InvalidInput):
            database.query(sql)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("mysql://ann:hunter2@db", "looks like"),
        ("unheard://ann:hunter2@db/sales", "install SQLAlchemy's dialect"),
        ("sales.db", "looks like"),
        ("sqlite://", "three slashes"),
        ("sqlite:///absent.db", "no database file"),
        ("postgresql://ann:hunter2@db:port/sales", "should look like"),
    ],
)
def test_a_bad_url_is_refused_without_repeating_its_password(text, problem):
    with pytest.raises((InvalidInput, NotFound), match=problem) as refusal:
        Database(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_file_that_is_no_database_says_so(engine, tmp_path):
    (tmp_path / "notes.db").write_text("not a database, though long enough to be one " * 200)
    with pytest.raises((InvalidInput, DatabaseUnreachable), match=r"not a .*database"):
        listing(f"{engine}:///{tmp_path}/notes.db")


def test_a_list_of_tables_that_is_cut_says_how_to_find_the_rest(request):
    tables = "".join(f"CREATE TABLE {'a' * 300}{number} (id INT);" for number in range(100))
    url = create("sqlite", request, f"BEGIN; {tables} CREATE TABLE zones (id INT); COMMIT")
    assert listing(url).splitlines()[-1].startswith("INCOMPLETE")
    with pytest.raises(NotFound, match="closest are: zones"):
        describe(url, "zone")


def test_a_misspelt_name_in_double_quotes_is_an_error_and_not_text(url):
    for sql in ('SELECT sum("Totl") FROM orders', """SELECT 1 FROM staff WHERE "Nam" = 'Bo'"""):
        with pytest.raises(InvalidInput, match=r"Totl|Nam"):
            Database(url).query(sql)
    sql = """SELECT "name" AS "a ""b"" `c`", '"d"' FROM staff /* "e" */ WHERE "id" = 2 -- "f"'"""
    assert Database(url).query(sql).rows == [("Bo", '"d"')]


@pytest.mark.slow
def test_a_pivot_needs_no_list_of_its_values(request):
    database = Database(create("duckdb", request), tables=["orders"])
    sql = (
        "WITH o AS (SELECT clerk, id, 1 AS n FROM orders) PIVOT o ON id USING sum(n) ORDER BY clerk"
    )
    result = database.query(sql)
    assert result.columns == ("clerk", "1", "2", "3")
    assert result.rows == [(1, 1, 1, None), (2, None, None, 1)]
    with pytest.raises(InvalidInput, match="no such table"):
        database.query("PIVOT staff ON salary")


@pytest.mark.slow
def test_postgres_shows_an_enums_labels_and_every_type(request):
    script = "CREATE TYPE stage AS ENUM ('New', 'On Hold'); CREATE TABLE jobs (s stage, p point)"
    text = describe(create("postgresql", request, script), "jobs")
    assert "s ENUM('New', 'On Hold')\np point" in text
