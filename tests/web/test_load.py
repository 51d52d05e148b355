"""What idle, slow and oversized requests cost the server."""

import asyncio
import json

import httpx
import pytest
from fastapi import FastAPI, Request
from sqlalchemy import event
from sqlalchemy.engine import Engine

from greenroom import Runtime
from greenroom.store import Database, SqlStore
from greenroom.teams.org import Orchestrator
from greenroom.testing import wait_until_idle
from greenroom.web import ApiKeys, KeyAccess, Limits, guard
from greenroom.web.json_pieces import PIECE_SIZE, json_pieces
from greenroom.web.run_views import ResultView
from tests.web.rig import all_events, listening, ok, refused, until

pytestmark = pytest.mark.slow

LONG = 'é"\n😀' * PIECE_SIZE


@pytest.fixture
def statements():
    seen = []

    def record(connection, cursor, statement, *_):
        seen.append(statement)

    event.listen(Engine, "before_cursor_execute", record)
    yield seen
    event.remove(Engine, "before_cursor_execute", record)


async def test_streams_that_ask_together_have_their_keys_checked_in_one_read(tmp_path, statements):
    async with Database(tmp_path / "keys.db") as database:
        access = KeyAccess(keys := ApiKeys(database))
        made = [await keys.create("acme") for _ in range(4)]
        requests = [
            Request({"type": "http", "headers": [(b"x-api-key", secret.encode())]})
            for _, secret in made
        ]
        callers = [await access(request) for request in requests]
        callers += [(await access.sign_in(requests[0], secret))[1] for _, secret in made[:2]]
        await keys.revoke(made[0][0].id)
        statements.clear()
        valid = await asyncio.gather(*(caller.is_still_valid() for caller in callers))
    assert valid == [False, True, True, True, False, True]
    assert sum("greenroom_api_keys" in each for each in statements) == 2


async def test_a_stream_hears_what_another_orchestrator_posts(serve):
    rig = await serve()
    api = rig.client()
    id = ok(await api.post("conversations"), 201)["id"]
    async with (
        listening(api, f"conversations/{id}/events?forever=true") as events,
        Runtime(model=rig.model, store=SqlStore(rig.orchestrator.database)) as other,
        Orchestrator(other) as elsewhere,
    ):
        await elsewhere.chat.send("acme", id, "Hello")
        assert (await until(events, "message"))[-1]["message"]["message"] == "Hello"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({"participantIds": [1] * 3000}, "participantIds: it may have at most 50 items, not 3,000"),
        (dict.fromkeys(map(str, range(3000))), "the body has 3,000 fields; the limit is 100"),
    ],
)
async def test_a_long_list_is_refused_by_its_length_alone(serve, body, says):
    api = (await serve()).client()
    assert refused(await api.post("conversations", json=body), 400)["message"] == says


async def test_a_burst_of_one_organizations_requests_waits_its_turn(monkeypatch):
    monkeypatch.setattr(guard, "_LONGEST_TURN", 60)
    router, gate, entered = guard.guarded_router(Limits()), asyncio.Event(), []

    @router.get("/{orgId}")
    async def work(request: Request):
        entered.append(request.path_params["orgId"])
        await gate.wait()

    (app := FastAPI()).include_router(router)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://x") as client:
        requests = asyncio.gather(*map(client.get, ["/noisy"] * 10 + ["/quiet"]))
        await wait_until_idle()
        assert entered == ["noisy", "noisy", "noisy", "quiet"]
        gate.set()
        assert {response.status_code for response in await requests} == {200}


async def test_requests_that_wait_keep_no_others_of_their_organization_out(serve):
    all_four = asyncio.Barrier(4)

    async def reply(_):
        await all_four.wait()
        return "done"

    rig = await serve(reply)
    await rig.runtime.pools["desk"].resize(8)
    api, body = rig.client(), {"agent": "clerk", "prompt": "Go."}
    responses = await asyncio.gather(*(api.post("runs?wait=true", json=body) for _ in range(4)))
    assert [ok(response)["output"] for response in responses] == ["done"] * 4


def test_a_long_event_is_written_in_bounded_pieces_that_join_into_its_json():
    view = ResultView(output={"a": [LONG, 1.5, None], "b": {}, "c": []})
    pieces = list(json_pieces(view, b"<", b">"))
    assert b"".join(pieces) == f"<{view.model_dump_json()}>".encode()
    assert max(map(len, pieces)) < len(json.dumps(LONG)) / 4


async def test_readers_of_a_long_reply_each_get_all_of_it(serve):
    api = (await serve(lambda _: LONG)).client()
    run = ok(await api.post("runs?wait=true", json={"agent": "clerk", "prompt": "Go."}))
    for events in await asyncio.gather(
        *(all_events(api, f"runs/{run['id']}/events") for _ in "ab")
    ):
        assert events[-1]["data"]["output"] == LONG
