"""MySQL's protocol and dialect, on a MariaDB server, as a user who could write."""

import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from greenroom import InvalidInput, Runtime
from greenroom.teams.bi import BiTeam, Database
from greenroom.testing import ScriptedModel
from tests.bi.databases import SHOP
from tests.mariadb import mariadb, mariadb_port  # noqa: F401

pytestmark = pytest.mark.slow

MORE = """
CREATE TABLE jobs (`Unit Price` DOUBLE, stage ENUM('New', 'On Hold'), took TIME);
INSERT INTO jobs VALUES (2.5, 'New', '30:00:00');
CREATE FUNCTION top_pay() RETURNS INT READS SQL DATA RETURN (SELECT max(salary) FROM staff);
CREATE FUNCTION purge_orders() RETURNS INT BEGIN DELETE FROM orders; RETURN 1; END;
"""
DIGITS = "(SELECT 0 AS i UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4)"
HUGE = ", ".join(f"{DIGITS} t{n}" for n in range(18))


@pytest.fixture
def url(mariadb):  # noqa: F811
    return mariadb(SHOP + MORE)


async def test_the_analyst_is_told_the_schema_and_its_query_runs(url):
    sql = "SELECT name, sum(total) FROM orders JOIN staff ON clerk = staff.id GROUP BY 1 ORDER BY 2"
    model = ScriptedModel([f"```sql\n{sql}\n```", lambda request: request.messages[-1].text])
    async with Runtime(model=model) as rt:
        BiTeam(database=url.replace("mysql", "mariadb", 1)).install(rt)
        result = await rt.run("sql-analyst", "Sales by clerk?")
    assert '["Zoë", 0.30]\n["Bo", 19.99]' in result.output
    for told in ("is MariaDB", "`Unit Price` DOUBLE", "'On Hold'", "REFERENCES staff (id)"):
        assert told in model.requests[0].messages[0].text


def test_values_arrive_exactly_and_quotes_and_bars_mean_what_they_do_elsewhere(url):
    sql = """SELECT "Unit Price", took, stage || ' 1%', DATE '2025-01-31', x'00ff' FROM jobs"""
    row = (Decimal("2.5"), "30:00:00", "New 1%", "2025-01-31", r"\x00ff")
    assert Database(url).query(sql).rows == [row]
    with pytest.raises(InvalidInput, match="Unknown column 'UnitPrice'"):
        Database(url).query('SELECT sum("UnitPrice") FROM jobs')


def test_nothing_can_be_changed(url, tmp_path):
    for sql in (
        "DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "SELECT purge_orders()",
        f"SELECT * FROM orders INTO OUTFILE '{tmp_path}/out'",
        "SELECT * FROM orders FOR UPDATE",
        f"SELECT load_file('{tmp_path}/in')",
        "SELECT get_lock('a', 1)",
    ):
        with pytest.raises(InvalidInput):
            Database(url).query(sql)
    assert Database(url).query("SELECT count(*) FROM orders").rows == [(3,)]
    assert not list(tmp_path.iterdir())


def test_only_the_visible_tables_can_be_read(url):
    database = Database(url, tables=["orders", "clerks"])
    for sql in (
        "SELECT * FROM staff",
        "SELECT top_pay()",
        f"SELECT {url.rpartition('/')[2]}.top_pay()",
        "SELECT * FROM mysql.user",
        "SELECT * FROM information_schema.columns",
    ):
        with pytest.raises(InvalidInput):
            database.query(sql)
    hidden = "SELECT count(*) /*! , (SELECT max(salary) FROM staff) */ FROM clerks"
    assert database.query(hidden).rows == [(2,)]
    assert database.query("SELECT weekday(placed), 5--1 FROM orders LIMIT 1").rows == [(4, 6)]


def test_a_huge_result_is_cut_and_a_query_can_be_cancelled(url):
    assert Database(url, max_rows=5).query(f"SELECT 1 FROM {HUGE}").cut == "5 rows"
    cancelled = threading.Event()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(Database(url).query, f"SELECT count(*) FROM {HUGE}", cancelled)
        cancelled.set()
        assert isinstance(running.exception(), InvalidInput)
