"""What the team's agents are told before their first request."""

import sqlite3
from contextlib import closing

import pytest

from greenroom import Runtime, Scope
from greenroom.teams.bi import BiTeam, Database, sample
from greenroom.teams.bi.briefing import CATALOG_SECONDS
from greenroom.teams.bi.catalog import ROWS_READ
from greenroom.testing import ScriptedModel, call
from tests.bi.databases import ENGINES, create


async def first_request(team, agent="sql-analyst", question="Who buys most?", **options):
    model = ScriptedModel(["."])
    async with Runtime(model=model, **options) as rt:
        team.install(rt)
        await rt.run(agent, question, session="s1")
    return model.requests[0]


async def told(*arguments, **options):
    return (await first_request(*arguments, **options)).messages[0].text


def database_of(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; BEGIN; {script}; COMMIT;")
    return f"sqlite:///{path}"


@pytest.fixture
def sales(tmp_path):
    return sample.write_database(tmp_path / "sales.db")


@pytest.mark.parametrize("engine", ENGINES)
async def test_the_analyst_knows_columns_keys_values_and_the_date(engine, request, clock):
    text = await told(BiTeam(database=create(engine, request, sample.script())), clock=clock)
    assert engine[:6] in text.lower()
    assert "FOREIGN KEY (customer_id) REFERENCES customers (id)" in text
    assert "-- 'Infusions', 'Tea', 'Teaware'" in text
    assert "Amberwick" not in text
    assert text.index("CREATE TABLE") < text.index("Today is ")


async def test_a_hidden_table_is_in_no_briefing_not_even_by_a_key(sales):
    team = BiTeam(database=Database(sales, tables=["sales", "products"]))
    for agent in ("sql-analyst", "bi-lead"):
        text = await told(team, agent)
        assert "products" in text
        assert "customers" not in text


async def test_a_host_can_turn_sample_values_off(sales):
    calls = [
        call("schema_describe", table="products"),
        call("sql_execute", sql="SELECT id FROM products WHERE category = 'tea'"),
    ]
    model = ScriptedModel([calls, "."])
    async with Runtime(model=model) as rt:
        BiTeam(database=Database(sales, sample_values=False)).install(rt)
        await rt.run("sql-analyst", "Go")
    seen = "".join(message.text for message in model.requests[-1].messages)
    assert "No row has products.category = 'tea'" in seen
    assert "Teaware" not in seen


async def test_among_many_tables_it_gets_the_matching_ones_and_their_neighbours(tmp_path):
    filler = "".join(f"CREATE TABLE log_{n} (id INTEGER, line TEXT);" for n in range(200))
    script = f"""{filler}
        CREATE TABLE zz_party (id INTEGER PRIMARY KEY);
        CREATE TABLE WarrantyClaim (id INTEGER PRIMARY KEY, who INTEGER REFERENCES zz_party (id));
        CREATE TABLE zz_detail (parent INTEGER REFERENCES WarrantyClaim (id))"""
    team = BiTeam(database=database_of(tmp_path / "many.db", script), context_tokens=500)
    text = await told(team, question="How many warranty claims?")
    for table in ("WarrantyClaim", "zz_party", "zz_detail"):
        assert f"CREATE TABLE {table} (" in text
    assert "200 more tables are not shown" in text
    assert len(text.partition("The database is")[2]) < 500 * 3


async def test_values_come_from_the_first_rows_of_a_large_table_and_say_so(tmp_path):
    script = f"""
        CREATE TABLE events (kind TEXT);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i <= {ROWS_READ})
        INSERT INTO events SELECT iif(i > {ROWS_READ}, 'late', 'it''s\nearly') FROM n"""
    text = await told(BiTeam(database=database_of(tmp_path / "big.db", script)))
    assert "kind TEXT, -- such as 'it''s early'\n" in text


async def test_the_catalog_is_read_once_until_it_is_stale(tmp_path, clock):
    url = database_of(tmp_path / "a.db", "CREATE TABLE first (id INTEGER)")
    model = ScriptedModel(lambda request: ".")
    async with Runtime(model=model, clock=clock) as rt:
        BiTeam(database=lambda scope: url).install(rt)
        await rt.run("sql-analyst", "One")
        database_of(tmp_path / "a.db", "CREATE TABLE second (id INTEGER)")
        await rt.run("sql-analyst", "Two")
        await clock.advance(CATALOG_SECONDS)
        await rt.run("sql-analyst", "Three")
    one, two, three = (request.messages[0].text for request in model.requests)
    assert one == two
    assert "second" in three


async def test_matching_notes_come_last(sales, tmp_path):
    (tmp_path / "terms.md").write_text("# Churn\nNo sale in 90 days.\n# Parking\nLevel two.")
    text = await told(BiTeam(database=sales, knowledge=tmp_path), question="What is our churn?")
    assert text.endswith("[terms.md] Churn\nNo sale in 90 days.")
    assert "Parking" not in text


async def test_the_lead_is_offered_only_what_can_work(sales, store, tmp_path):
    team = BiTeam(database=sales, artifacts=store, knowledge=lambda scope: None)
    request = await first_request(team, "bi-lead")
    assert "SQLite database. Its tables: customers, products, sales." in request.messages[0].text
    assert "kb_search" not in [spec.name for spec in request.tools]
    assert "excel-analyst" not in request.tools[-1].description

    store.save(Scope(session="s1"), "targets.csv", b"country,target\nFrance,10\n")
    request = await first_request(team, "bi-lead")
    assert "attached files: targets.csv" in request.messages[0].text
    assert "excel-analyst" in request.tools[-1].description
    assert '"country" text, "target" integer' in await told(team, "excel-analyst")


async def test_an_analyst_whose_database_cannot_be_read_still_starts(tmp_path):
    (tmp_path / "broken.db").write_bytes(b"not a database" * 100)
    text = await told(BiTeam(database=f"sqlite:///{tmp_path}/broken.db"))
    assert "could not be read in advance" in text
