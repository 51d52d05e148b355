import shutil
from pathlib import Path

import pytest
from sqlalchemy import inspect

from greenroom import Approve, Refused, Runtime
from greenroom.runs import recovery
from greenroom.store import Database
from greenroom.store.runs.codec import FACT_TYPES
from greenroom.store.runs.tables import STORE, metadata
from greenroom.testing import ScriptedModel
from tests.durability.fixtures import make_private
from tests.durability.fixtures.make_store import THOROUGH
from tests.durability.helpers import UP, payer

STORES = sorted(Path(__file__).with_name("fixtures").glob("*.db"))


@pytest.mark.parametrize("fixture", STORES, ids=lambda path: path.stem)
async def test_a_store_of_every_release_opens_and_its_waiting_run_goes_on(fixture, tmp_path, clock):
    payments, model, store = [], ScriptedModel(UP), shutil.copy(fixture, tmp_path)
    tools = [payer(payments, approval=True)]
    async with Runtime(model=model, tools=tools, store=store, clock=clock) as runtime:
        [pause] = await runtime.list_pauses()
        run = await runtime.get_run(pause.run_id)
        await run.answer(pause.id, Approve())
        assert (await run.result()).output == "done"
        statuses = [each.status for each in await runtime.list_runs()]
    assert (statuses, [amount for amount, _ in payments]) == (["completed"] * 4, [7])
    assert [each.text for each in model.requests[-1].messages[:3]] == ["Hi.", "Hello.", "Buy."]


async def test_the_latest_fixture_holds_every_kind_of_fact(tmp_path, clock):
    store = shutil.copy(STORES[-1], tmp_path)
    async with Runtime(model=ScriptedModel([]), store=store, clock=clock) as runtime:
        found = [*await runtime.list_runs(), *await runtime.list_runs(tenant="night")]
        runs = [await runtime.get_run(each.id, tenant=each.tenant) for each in found]
        facts = [entry.fact for run in runs for entry in await run.entries()]
    assert {fact.signal_type for fact in facts} == set(FACT_TYPES)
    assert THOROUGH in [getattr(fact, "definition", None) for fact in facts]


def columns(connection):
    found = inspect(connection).get_columns
    return {name: [each["name"] for each in found(name)] for name in metadata.tables}


COLUMNS = {name: table.c.keys() for name, table in metadata.tables.items()}


async def test_a_new_store_has_the_columns_that_the_code_uses(process):
    assert await (await process()).store.database.read(columns) == COLUMNS


@pytest.mark.parametrize("fixture", STORES, ids=lambda path: path.stem)
async def test_an_old_store_is_migrated_to_the_columns_that_the_code_uses(fixture, tmp_path):
    async with Database(shutil.copy(fixture, tmp_path)) as database:
        await database.install(STORE)
        assert await database.read(columns) == COLUMNS


async def test_an_old_run_on_an_added_model_is_marked_by_a_process_that_has_it(
    tmp_path, clock, monkeypatch
):
    monkeypatch.setattr(recovery, "_MARKED_PER_POLL", 2)
    options = {"store": shutil.copy(make_private.STORE, tmp_path), "clock": clock}
    async with Runtime(**options, model_aliases={"private": "on-prem"}) as runtime:
        runtime.add_model("on-prem", ScriptedModel([]))
        while "added_model:on-prem" not in (await runtime.list_runs())[-1].requires:
            await clock.advance(0.25)
    outside = ScriptedModel(lambda request: "done")
    async with Runtime(**options, model=outside, resume=False) as runtime:
        runs = []
        for pause in await runtime.list_pauses():
            runs.append(await runtime.get_run(pause.run_id))
            await runs[-1].answer(pause.id, "Yes.")
        for run in runs[:2]:
            with pytest.raises(Refused, match="added_model:on-prem"):
                await run.resume()
        assert (await runs[2].resume()).output == "done"
    assert [request.model for request in outside.requests] == ["hosted"]
