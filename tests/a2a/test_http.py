"""The card, access, limits and errors, as they are on the wire."""

from json import dumps

import httpx
import pytest
from a2a.client.card_resolver import parse_agent_card
from a2a.utils.errors import TaskNotFoundError
from a2a.utils.proto_utils import validate_proto_required_fields
from fastapi import FastAPI

from greenroom import Definition, ModelError, NotFound, Runtime
from greenroom.a2a import create_a2a_router
from greenroom.a2a.server.router import MAX_VALUES
from greenroom.teams.org import Orchestrator
from greenroom.testing import ScriptedModel, call
from greenroom.web import Caller, Limits, create_router
from tests.a2a.support import by_name, http, ours, peer, serving

CARD = "/.well-known/agent-card.json"
MESSAGE = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}


@pytest.fixture
async def rt(clock):
    clerk = Definition(name="clerk", prompt="Secret.", tools=["ask_user_question"])
    model = ScriptedModel(lambda _: call("ask_user_question", question="Which?"))
    async with Runtime(model=model, definitions=[clerk], clock=clock) as rt:
        yield rt


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def sending(**changes):
    return rpc("SendMessage", message={**MESSAGE, **changes})


async def test_the_card_is_public_complete_and_cacheable(rt):
    async with ours(rt) as url, http(url, "nobody") as client:
        response = await client.get(CARD)
        again = await client.get(CARD, headers={"If-None-Match": response.headers["etag"]})
    card = parse_agent_card(response.json())
    validate_proto_required_fields(card)
    assert (card.capabilities.streaming, card.capabilities.push_notifications) == (True, False)
    assert card.security_schemes["bearer"].http_auth_security_scheme.scheme == "Bearer"
    assert (response.headers["cache-control"], again.status_code) == ("max-age=300", 304)
    assert "Secret" not in response.text


@pytest.mark.parametrize(
    ("root", "public_url", "expected"),
    [
        ("", None, "http://shop.test/sub/v1/a2a"),
        ("/proxy", None, "http://shop.test/proxy/sub/v1/a2a"),
        ("", "https://agents.test/clerk/", "https://agents.test/clerk/a2a"),
    ],
)
async def test_the_cards_urls_are_right_under_a_prefix(rt, root, public_url, expected):
    app, inner = FastAPI(), FastAPI()
    router = create_a2a_router(rt, "clerk", auth=by_name, public_url=public_url)
    inner.include_router(router, prefix="/v1")
    app.mount("/sub", inner)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app, root_path=root)) as client:
        card = (await client.get(f"http://shop.test{root}/sub/v1{CARD}")).json()
    assert [each["url"] for each in card["supportedInterfaces"]] == [expected] * 2


async def test_an_unknown_agent_cannot_be_served(rt):
    with pytest.raises(NotFound, match="clerk"):
        create_a2a_router(rt, "clark", auth=by_name)


async def test_every_route_but_the_card_needs_a_caller(rt):
    routes = create_a2a_router(rt, "clerk", auth=by_name).routes
    async with ours(rt) as url, http(url, "nobody") as client:
        statuses = {
            (await client.request(method, route.path, json=sending())).status_code
            for route in routes
            for method in route.methods
            if route.path != CARD
        }
    assert (statuses, await rt.list_runs(tenant="acme")) == ({401}, [])


async def test_a_task_is_hidden_from_other_members_and_tenants_but_not_from_an_admin(rt):
    async with ours(rt) as url, peer(url, "max") as owner, peer(url) as admin:
        task = await owner.send("Hi")
        for who in ("mia", "zed"):
            async with peer(url, who) as other:
                assert list((await other.list()).tasks) == []
                for attempt in (
                    other.get(task.id),
                    other.cancel(task.id),
                    other.send("7", task=task.id),
                    anext(other.subscribe(task.id)),
                ):
                    with pytest.raises(TaskNotFoundError):
                        await attempt
        assert await admin.get(task.id) == task
        hosts = await rt.start("clerk", "Hi", tenant="acme")
        with pytest.raises(TaskNotFoundError):
            await admin.get(hosts.id)


async def test_errors_have_the_specifications_codes(rt):
    push = {"taskPushNotificationConfig": {"url": "http://hooks.invalid"}}
    cases = [
        ([], -32600),
        (rpc("tasks/get"), -32601),
        (rpc("SendMessage"), -32602),
        (sending(parts=[]), -32602),
        (sending(parts=[{}]), -32602),
        (sending(parts=[{"text": " "}]), -32602),
        (sending(role="ROLE_AGENT"), -32602),
        (sending(contextId="c" * 201), -32602),
        (rpc("SendMessage", message=MESSAGE, tenant="zeta"), -32602),
        (rpc("GetTask", id="x", historyLength=-1), -32602),
        (rpc("GetTask", id="x\0"), -32001),
        (sending(taskId="nothing"), -32001),
        (rpc("SendMessage", message=MESSAGE, configuration=push), -32003),
        (rpc("CreateTaskPushNotificationConfig", taskId="x", url="http://hooks.invalid"), -32003),
        (rpc("ListTaskPushNotificationConfigs", taskId="x"), -32003),
        (rpc("GetExtendedAgentCard"), -32004),
        (sending(parts=[{"raw": "eA==", "mediaType": "video/mp4"}]), -32005),
    ]
    async with ours(rt) as url, http(url) as client:
        codes = [
            (await client.post("/a2a/", json=body)).json()["error"]["code"] for body, _ in cases
        ]
        json = {"Content-Type": "application/json"}
        broken = await client.post("/a2a", content=b"{", headers=json)
        for part in ('{"data": NaN}', '{"text": "\\ud800"}', f'{{"data": {"[" * 300}{"]" * 300}}}'):
            body = dumps(sending(parts=["PART"])).replace('"PART"', part)
            response = await client.post("/a2a", content=body, headers=json)
            assert response.json()["error"]["code"] == -32602
        form = await client.post("/a2a/message:send", data={"a": "b"})
        missing = await client.get("/a2a/tasks/x")
    assert codes == [code for _, code in cases]
    assert broken.json()["error"]["code"] == -32700
    assert (form.status_code, missing.status_code) == (415, 404)
    assert await rt.list_runs(tenant="acme") == []


async def test_only_version_one_point_zero_is_spoken(rt):
    async with ours(rt) as url, http(url) as client:
        for version in ("", "0.3", "1.1", "99.0"):
            refused = await client.post("/a2a", json=sending(), headers={"A2A-Version": version})
            assert refused.json()["error"]["code"] == -32009
        del client.headers["A2A-Version"]
        assert (await client.get("/a2a/tasks")).status_code == 400
        assert (await client.get("/a2a/tasks?A2A-Version=1.0.1")).json()["nextPageToken"] == ""


async def test_the_apis_limits_hold(rt):
    limits = Limits(body_bytes=1000, runs_per_minute=1, requests_per_minute=7, streams=1)
    async with ours(rt, limits=limits) as url, http(url) as client, peer(url) as subscriber:
        large = await client.post("/a2a", json=sending(parts=[{"text": "x" * 1000}]))
        task = (await client.post("/a2a", json=sending())).json()["result"]["task"]
        second = await client.post("/a2a/message:send", json={"message": MESSAGE})
        watching = subscriber.subscribe(task["id"])
        await anext(watching)
        stream = await client.post("/a2a", json=rpc("SubscribeToTask", id=task["id"]))
        lists = [(await client.get("/a2a/tasks")).status_code for _ in range(3)]
        await watching.aclose()
    assert [each.status_code for each in (large, second, stream)] == [413, 429, 429]
    assert ("retry-after" in second.headers, lists) == (True, [200, 200, 429])


async def test_a_body_with_too_many_values_is_refused_before_they_are_read(rt):
    async with ours(rt) as url, http(url) as client:
        many = await client.post("/a2a", json=sending(parts=[{"data": [1] * MAX_VALUES}]))
        commas = await client.post("/a2a", json=sending(parts=[{"text": "1," * MAX_VALUES}]))
    assert (many.status_code, commas.status_code) == (413, 200)
    assert "over 10,000 JSON values" in many.text


async def test_a_stream_ends_when_its_key_is_revoked_and_frees_its_place(rt, clock):
    valid = [True]

    async def is_still_valid():
        return valid[0]

    async def auth() -> Caller:
        return Caller("acme", "admin", "ann", is_still_valid=is_still_valid)

    async with ours(rt, auth=auth, limits=Limits(streams=1)) as url, peer(url) as client:
        task = await client.send("Hi")
        for _ in range(2):
            valid[0] = True
            watching = client.subscribe(task.id)
            await anext(watching)
            valid[0] = False
            await clock.advance(10)
            assert [each async for each in watching] == []


async def test_the_cause_of_a_failure_stays_in_the_log(rt):
    def broken(scope):
        raise OSError("/srv/secret")

    async with ours(rt, artifacts=broken) as url, http(url) as client:
        response = await client.post("/a2a", json=sending())
    assert response.json()["error"]["code"] == -32603
    assert "secret" not in response.text


async def test_a_crashed_task_does_not_give_the_crashs_text():
    def crash(_):
        raise ModelError("crashed", "OSError: /srv/secret")

    rt = Runtime(model=ScriptedModel(crash), definitions=[Definition(name="clerk")])
    async with rt, ours(rt) as url, http(url) as client:
        response = await client.post("/a2a", json=sending())
    assert "its log has the cause" in response.text
    assert "secret" not in response.text


async def test_routers_that_are_given_the_same_limits_share_each_allowance(tmp_path, clock):
    limits, app = Limits(requests_per_minute=3, runs_per_minute=1), FastAPI()
    model, clerk = ScriptedModel(["Hello."]), Definition(name="clerk")
    rt = Runtime(model=model, definitions=[clerk], store=tmp_path / "store.db", clock=clock)
    app.include_router(create_router(Orchestrator(rt), auth=by_name, agents=["*"], limits=limits))
    app.include_router(create_a2a_router(rt, "clerk", auth=by_name, limits=limits))
    runs = "/api/organizations/acme/runs"
    async with rt, serving(lambda _: app) as url, http(url) as client:
        responses = [
            await client.post("/a2a", json=sending()),
            await client.post(runs, json={"agent": "clerk", "prompt": "Hi"}),
            await client.get(runs),
            await client.get("/a2a/tasks"),
        ]
    assert [each.status_code for each in responses] == [200, 429, 200, 429]
