"""Walks the OpenAPI document, so that a new route is covered without being listed."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from greenroom.memory import Memory
from greenroom.testing import call
from greenroom.web import Limits
from tests.web.rig import custom, listening, ok, refused, until

pytestmark = pytest.mark.slow

MARK = "Zanzibar"
ORGANIZATION = "/api/organizations/{orgId}"
ORGS_OWN = ("alerts", "recommendations", "ai/memories", "settings", "data/changes", "schedules")
HELLO = {"id": "m", "role": "user", "content": "Hello"}
PUBLIC = {("get", "/health"), ("post", "/api/session")}


def script(request):
    if request.agent == "people-expert" and request.messages[-1].text == "Advise.":
        return call("org_recommend", name=MARK, recommendation=MARK)
    if request.agent == "people-expert":
        return "Noted."
    if request.agent == "lead" and request.messages[-1].role == "user":
        return call("draw", name="file.png")
    if request.agent == "lead" or MARK in request.messages[-1].text:
        return call("ask_user_question", question=MARK)
    return "Noted."


async def fill(rig, api):
    """Give an organization one of everything, marked, and return the ids."""
    agent = ok(await api.post("ai-agents", json=custom(MARK)), 201)["id"]
    talk = ok(await api.post("conversations", json={"participantIds": [agent]}), 201)["id"]
    path = f"conversations/{talk}"
    ok(await api.post(f"{path}/attachments", files={"f": ("file.png", MARK.encode())}), 201)
    ok(await api.post(f"{path}/messages?wait=true", json={"message": MARK}))
    people = f"name,capacity_hours,allocated_hours\n{MARK},10,90\n".encode()
    ok(await api.post("data/import", files={"f": ("resources.csv", people)}))
    new = {"agent": "lead", "prompt": MARK, "session": "s", "idempotencyKey": "k"}
    run = ok(await api.post("runs?wait=true", json=new))
    ids = {"agentId": agent, "conversationId": talk, "runId": run["id"], "name": "file.png"}
    ids["agent"] = agent
    await rig.orchestrator.alerts.check("acme")
    ok(
        await api.post(
            "ai/consult-specialist", json={"specialistKey": "people", "query": "Advise."}
        )
    )
    ids["memoryId"] = ok(await api.post("ai/memories", json={"text": MARK}), 201)["id"]
    nightly = {"id": "their-schedule", "agent": "clerk", "prompt": MARK, "cron": "@yearly"}
    ids["scheduleId"] = ok(await api.post("schedules", json=nightly))["id"]
    for kind in ("alert", "recommendation"):
        ids[f"{kind}Id"] = ok(await api.get(f"{kind}s"))["items"][0]["id"]
    return ids | {"pauseId": run["pauses"][0]["id"], "noteId": "note-1", "sessionName": talk}


async def operations(rig):
    document = ok(await rig.client(None).get("openapi.json"))
    schemas = document["components"]["schemas"]
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method, path, operation, schemas


def valid_body(operation, schemas, ids):
    """One that names the other organization's things wherever a body can."""
    content = operation.get("requestBody", {}).get("content", {})
    if "application/json" not in content:
        has_fields = content and "required" in content["multipart/form-data"]["schema"]
        fields = {"agent": "clerk", "prompt": "Hello"} if has_fields else {}
        return {"files": {"f": ("roles.csv", b"name\nCook\n")}, "data": fields} if content else {}
    schema = content["application/json"]["schema"]
    fields = schemas[schema.get("anyOf", [schema])[0]["$ref"].rpartition("/")[2]]["properties"]
    values = custom() | {
        "message": "Hello",
        "query": "Hello",
        "prompt": "Hello",
        "text": "Hello",
        "specialistKey": "people",
        "agent": "clerk",
        "session": "s",
        "idempotencyKey": "k",
        "apiKey": "wrong",
        "status": "accepted",
        "reason": "Hello",
        "until": (datetime.now(UTC) + timedelta(1)).isoformat(),
        "pauseId": ids["pauseId"],
        "conversationId": ids["conversationId"],
    }
    values |= {"threadId": "t", "runId": "r", "messages": [HELLO]} if "threadId" in fields else {}
    values |= {"id": "own", "cron": "@yearly"} if "cron" in fields else {}
    return {"json": {name: value for name, value in values.items() if name in fields}}


async def snapshot(api):
    lists = ("ai-agents", "conversations", "runs", "pauses", "data", "data/health-signals")
    return [ok(await api.get(path)) for path in (*lists, "memories", *ORGS_OWN)]


async def test_no_route_shows_or_changes_anything_of_another_organization(serve):
    rig = await serve(script)
    victim = await rig.as_user("ada", "admin", "acme")
    other = await rig.as_user("ada", "admin", "globex")
    nobody = rig.client(None)
    async with listening(other, "signals") as signals:
        ids = await fill(rig, victim)
        rig.runtime.bus.publish("test.done", tenant="globex")
        assert len(await until(signals, "test.done")) == 1
    await rig.runtime.pools["desk"].allocate(MARK, MARK, 1, "engineer", tenant="acme")
    await Memory(rig.runtime).remember("user:ada", MARK, tenant="acme", id=ids["noteId"])
    before, walked = await snapshot(victim), 0

    async for method, path, operation, schemas in operations(rig):
        walked += 1
        body = valid_body(operation, schemas, ids)
        theirs, ours = (rig.url + path.format(orgId=org, **ids) for org in ("acme", "globex"))
        if (method, path) not in PUBLIC:
            refused(await nobody.request(method, theirs, **body), 401)
        if path.startswith(ORGANIZATION):
            error = refused(await other.request(method, theirs, **body), 403)
            absent = theirs.replace("/acme/", "/absent/")
            assert refused(await other.request(method, absent, **body), 403) == error
        if path.endswith("/signals"):
            continue  # It never ends, and was read above.
        if path.endswith(("/explain", "/impact")):
            refused(await other.get(ours, params={"subject": MARK, "name": MARK}), 404)
            continue
        response = await other.request(method, ours, **body)
        assert MARK not in response.text, path
        if "{" in path.removeprefix(ORGANIZATION):
            refused(response, 404)
            if method == "get":  # So the 404 was for the organization, and not for a bad id.
                assert (await victim.get(theirs)).status_code == 200, path
        elif path.startswith(ORGANIZATION):
            assert response.is_success, (path, response.text)
            assert not any(ids[name] in response.text for name in ids if name != "name"), path

    assert walked > 35
    assert await snapshot(victim) == before
    by_globex = [each for each in rig.model.requests if each.scope.tenant == "globex"]
    assert by_globex
    assert MARK not in str([each.messages for each in by_globex])


async def test_openapi_describes_every_answer_in_camel_case(serve):
    async for _, path, operation, schemas in operations(await serve()):
        responses = operation["responses"]
        assert "422" not in responses
        assert "ErrorBody" in str(responses["default"])
        assert not [each for each in operation.get("parameters", ()) if "_" in each["name"]]
        if path.endswith(("/events", "/signals")):
            assert list(responses["200"]["content"]) == ["text/event-stream"]
            assert list(responses["400"]["content"]) == ["application/json"]
        assert not [n for each in schemas.values() for n in each.get("properties", ()) if "_" in n]


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error(serve, tmp_path):
    rig = await serve(script, limits=Limits(requests_per_minute=10**6, runs_per_minute=10**6))
    api = await rig.as_user("ada", "admin")
    ids = await fill(rig, api)
    # Half the operations would stop at 404 without real ids, and every one at 403.
    settings = ["[parameters]", '"path.orgId" = "acme"', '"query.forever" = "false"']
    settings += [
        f'"path.{name}" = "{ids[name]}"' for name in ("agentId", "conversationId", "runId")
    ]
    spare = ok(await api.post("conversations"), 201)["id"]
    settings += ['"body.agent" = "clerk"', "[[operations]]", 'include-method = "DELETE"']
    settings += [f'parameters = {{ "path.conversationId" = "{spare}", "path.agentId" = "none" }}']
    (tmp_path / "schemathesis.toml").write_text("\n".join(settings))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{rig.url}/openapi.json"),
        *("--header", f"Authorization: {api.headers['authorization']}"),
        *("--checks", "not_a_server_error,response_schema_conformance"),
        *("--phases", "fuzzing", "--max-examples", "20"),
        *("--exclude-operation-id", "follow_signals"),
        *("--seed", "7", "--generation-database", "none", "--suppress-health-check", "all"),
    ]
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "clerk" in (await api.get("runs?limit=200")).text  # It got past the guards.


@pytest.mark.slow
async def test_on_postgresql_keys_work_and_no_route_fails_on_a_nul(serve, postgres_url):
    rig = await serve(script, store=postgres_url)
    api = await rig.as_user("ada", "admin")
    ids = await fill(rig, api)
    _, secret = await rig.keys.create("acme")
    ok(await rig.client(None).post("api/session", json={"apiKey": secret}))
    async for method, path, operation, schemas in operations(rig):
        body = valid_body(operation, schemas, ids)
        query = {each["name"]: "\0" for each in operation.get("parameters", ())}
        odd = {"json": dict.fromkeys(body["json"], "a\0b")} if "json" in body else body
        real, unreal = (path.format(orgId="acme", **i) for i in (ids, dict.fromkeys(ids, "%00")))
        tries = [(unreal, body), (real, odd)] + [
            (real, {**body, "params": {name: value}}) for name, value in query.items()
        ]
        for url, options in tries[: 1 if method == "delete" else None]:
            async with api.stream(method, rig.url + url, **options) as response:
                assert response.status_code < 500, (method, url, options)
    await rig.runtime.erase_tenant("acme")
    assert await rig.keys.list() == []
