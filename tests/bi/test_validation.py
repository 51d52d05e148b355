import re
from decimal import Decimal

import pytest

from greenroom import Scope, ToolContext, ToolError
from greenroom.teams.bi import Database
from greenroom.teams.bi.rows import Rows
from greenroom.teams.bi.sheets.attachments import Attachments
from greenroom.teams.bi.validation.tool import validation_tools
from tests.bi.databases import SHOP, create
from tests.spreadsheet.files import xlsx
from tests.tools.calling import call

SCOPE = Scope("acme", "s1")
VISITS = """
CREATE TABLE visits (code TEXT, clerk INTEGER, spent DECIMAL(10, 2), refund DECIMAL(10, 2));
INSERT INTO visits VALUES
    ('a', 1, 5, 0), ('a', 9, -1, NULL), (' ', 2, 3, 4), (NULL, NULL, 700, 0), ('b', 1, 1, 0);
"""
ENGINES = ["sqlite", *(pytest.param(e, marks=pytest.mark.slow) for e in ("duckdb", "postgresql"))]


@pytest.fixture
def validate(store):
    async def validate(url, source, **checks):
        """Each check's count, and the rows under its handle."""
        [tool] = validation_tools(
            lambda _: url and Database(url), lambda _: store, Attachments(), 30
        )
        said = await call(
            tool, context=ToolContext(deps=None, scope=SCOPE), source=source, **checks
        )
        summary = Rows.load(store, SCOPE, re.search(r"handle (result-\d+)", said)[1])
        handles = re.findall(r"(?m)^(.*): \d+ \(rows in (result-\d+)\)", said)
        rows = {name: Rows.load(store, SCOPE, handle).rows for name, handle in handles}
        return {name: count for name, count, _ in summary.rows}, rows

    return validate


@pytest.mark.parametrize("engine", ENGINES)
async def test_code_counts_each_kind_of_violation_and_gives_the_rows(engine, request, validate):
    counts, rows = await validate(
        create(engine, request, SHOP + VISITS),
        "visits",
        not_blank=["CODE", "spent"],
        unique=["code"],
        references=[{"column": "clerk", "table": "staff", "table_column": "id"}],
        ranges=[{"column": "spent", "min": 0, "max": 500}],
        rules=[{"name": "a refund is at most the sale", "condition": "refund <= spent"}],
    )
    assert counts == {
        "Blank code": 2,
        "Blank spent": 0,
        "Rows that share their code": 2,
        "clerk not in staff": 1,
        "spent below 0 or above 500": 2,
        "Rule broken: a refund is at most the sale": 1,
    }
    assert {name: len(found) for name, found in rows.items()} == {
        k: n for k, n in counts.items() if n
    }
    assert rows["clerk not in staff"] == [("a", 9, -1, None)]


async def test_a_range_of_dates_holds_all_of_its_last_day(request, validate):
    moments = ["2024-12-31", "2024-12-31 00:00:00", "2024-12-31T23:59:59", "2025-01-01"]
    inserts = "".join(f"INSERT INTO sales VALUES ('{each}');" for each in moments)
    url = create("sqlite", request, f"CREATE TABLE sales (sold DATETIME); {inserts}")
    _, rows = await validate(url, "sales", ranges=[{"column": "sold", "max": "2024-12-31"}])
    assert rows == {"sold above 2024-12-31": [("2025-01-01",)]}


async def test_a_range_of_numbers_on_text_is_refused(request, validate):
    url = create("sqlite", request, "CREATE TABLE t (n TEXT); INSERT INTO t VALUES ('9');")
    with pytest.raises(ToolError, match="casts it"):
        await validate(url, "t", ranges=[{"column": "n", "max": 100}])


async def test_the_orphans_of_a_table_named_parent_are_found(request, validate):
    tables = """
    CREATE TABLE home (home_id INTEGER PRIMARY KEY);
    CREATE TABLE parent (home_id INTEGER REFERENCES home (home_id));
    INSERT INTO home VALUES (1); INSERT INTO parent VALUES (1), (2);
    """
    _, rows = await validate(create("sqlite", request, tables), "parent")
    assert rows == {"home_id not in home": [(2,)]}


async def test_a_table_is_checked_for_blanks_and_its_declared_keys_unasked(request, validate):
    url = create("sqlite", request, f"{SHOP} INSERT INTO orders VALUES (4, 7, 1, '2025-01-01')")
    counts, _ = await validate(url, "orders")
    assert counts == {"Blank placed": 2, "clerk not in staff": 1}
    with pytest.raises(ToolError, match="orders has no column 'totl'; it has id, clerk"):
        await validate(url, "orders", unique=["totl"])
    with pytest.raises(ToolError, match="closest are: orders"):
        await validate(url, "order")


@pytest.mark.slow
async def test_a_file_and_a_table_are_checked_against_each_other(request, store, validate):
    url = create("sqlite", request)
    sheets = {"Pay": [["clerk", "bonus"], [1, 5], [1, 5], [8, 2]], "Notes": [["a"], ["b"]]}
    store.save(SCOPE, "plan.xlsx", xlsx(**sheets))
    to_staff = {"column": "clerk", "table": "staff", "table_column": "id"}
    counts, rows = await validate(url, "plan.xlsx/Pay", references=[to_staff])
    assert counts == {"Blank cells": 0, "Rows with an identical row": 2, "clerk not in staff": 1}
    assert rows["clerk not in staff"] == [(4, 8, 2)]
    to_pay = {"column": "id", "table": "Pay", "table_column": "clerk"}
    _, rows = await validate(url, "staff", references=[to_pay])
    assert rows == {"id not in plan.xlsx": [(2, "Bo", 95678)]}


@pytest.mark.slow
async def test_a_key_matches_however_its_number_was_stored(store, validate):
    store.save(SCOPE, "ids.csv", b"id\n7\n70\n")
    handle = Rows(("id",), [(Decimal("7.0"),), (Decimal("8.0"),)]).save(store, SCOPE)
    known = {"column": "id", "table": "ids", "table_column": "id"}
    _, rows = await validate(None, handle, references=[known])
    assert rows == {"id not in ids.csv": [(8,)]}
