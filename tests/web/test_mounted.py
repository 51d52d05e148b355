"""The router inside a host's app, which has none of our middleware or handlers."""

from typing import Annotated

import pytest
import structlog
from fastapi import FastAPI, Header, HTTPException

from greenroom import InvalidInput, StoreError
from greenroom.web import Caller, Limits, create_router
from tests.web.rig import custom, listening, ok, refused

pytestmark = pytest.mark.slow


def sign_in(x_user: Annotated[str, Header()]):
    if x_user == "nobody":
        raise HTTPException(401, "who are you?")
    return None if x_user == "bug" else Caller(x_user.partition("@")[2], "admin", x_user)


@pytest.fixture
def mount(serve, clock):
    async def start(**limits):
        def build(orchestrator):
            app = FastAPI()
            router = create_router(orchestrator, auth=sign_in, limits=Limits(**limits))
            app.include_router(router, prefix="/ai")
            return app

        rig = await serve(build=build, clock=clock)
        rig.url += "/ai"
        return rig, rig.client(**{"X-User": "ada@acme"})

    return start


async def test_the_hosts_dependency_decides_and_there_is_no_default(mount):
    rig, api = await mount()
    created = await api.post("ai-agents", json=custom())
    assert created.headers["location"].startswith("/ai/api/organizations/acme/ai-agents/")
    assert ok(await api.get(f"{rig.url}/api/session"))["access"] == "host"
    assert ok(await api.get("definitions"))["items"] == []
    refused(await rig.client().get("ai-agents"), 401)
    for user, status in (("nobody", 401), ("bo@globex", 403), ("bug", 500)):
        refused(await api.get("ai-agents", headers={"X-User": user}), status)
    with pytest.raises(InvalidInput, match="auth"):
        create_router(rig.orchestrator, auth=None)


async def test_every_error_has_one_shape_and_tells_nothing_of_the_host(mount, monkeypatch):
    rig, api = await mount()
    json = {"Content-Type": "application/json"}
    for body in (b"{", b"[]", b"\xff", b"[" * 100_000, rb'{"\ud800": 1}', rb'{"name": "\ud800"}'):
        refused(await api.post("ai-agents", content=body, headers=json), 400)
    assert "Content-Type" in refused(await api.post("ai-agents", content=b"{}"), 400)["message"]
    invalid = refused(await api.post("ai-agents", json=custom(assertiveness=101)), 400)
    assert invalid["problems"][0]["field"] == "assertiveness"
    refused(await api.patch("ai-agents"), 405)
    for error, status in ((StoreError, 503), (KeyError, 500)):

        async def fail(*_, error=error, **__):
            raise error("/srv/secret.db")

        monkeypatch.setattr(rig.orchestrator.agents, "list", fail)
        with structlog.testing.capture_logs() as logs:
            assert "secret" not in str(refused(await api.get("ai-agents"), status))
        # As text: a renderer given the exception prints local variables, such as a request's key.
        assert "/srv/secret.db" in logs[0]["exception"]
        assert "exc_info" not in logs[0]


async def test_a_body_is_limited_whether_or_not_it_declares_its_length(mount):
    _, api = await mount(body_bytes=200, upload_bytes=2000)

    async def chunks(start):
        yield start
        for _ in range(30):
            yield b" " * 100

    json, form = "application/json", "multipart/form-data; boundary=b"
    part = b'--b\r\nContent-Disposition: form-data; name="f"; filename="roles.csv"\r\n\r\n'
    ok(
        await api.post("conversations", content=b"{}".ljust(200), headers={"Content-Type": json}),
        201,
    )
    for path, kind, content in (
        ("conversations", json, b"{}".ljust(201)),
        ("conversations", json, chunks(b"{}")),
        ("conversations", form, b"{}".ljust(201)),
        ("data/import", form, chunks(part)),
    ):
        response = await api.post(path, content=content, headers={"Content-Type": kind})
        assert refused(response, 413)["code"] == "too_large"
        assert ("upload" if path == "data/import" else "body") in response.text
    ok(await api.post("data/import", files={"f": ("roles.csv", b"name\nCook" + b"\n" * 1000)}))


async def test_rates_are_limited_for_each_user_and_organization(mount, clock):
    rig, api = await mount(requests_per_minute=2, runs_per_minute=1)
    question, bo = {"specialistKey": "people", "query": "Who?"}, {"X-User": "bo@acme"}
    ok(await api.post("ai/consult-specialist", json=question))
    refused(await api.post("ai/consult-specialist", json=question, headers=bo), 429)
    ok(await api.get("runs"))
    refused(over := await api.get("runs"), 429)
    ok(await api.get("runs", headers=bo))
    ok(await rig.client("b", **{"X-User": "cy@b"}).post("ai/consult-specialist", json=question))
    await clock.advance(int(over.headers["retry-after"]))
    ok(await api.post("ai/consult-specialist", json=question))


async def test_open_streams_are_limited_and_an_ended_one_frees_its_place(mount):
    _, api = await mount(streams=1)
    path = f"conversations/{ok(await api.post('conversations'), 201)['id']}/events"
    for _ in range(2):
        assert (await api.get(path)).status_code == 200
    async with listening(api, "signals"):
        refused(await api.get(path), 429)
