import pytest

from greenroom import InvalidInput
from greenroom.web import ApiKeys, Limits
from greenroom.web.keys import SIGN_IN_SECONDS
from greenroom.web.streams import RECHECK_SECONDS
from tests.web.rig import custom, listening, ok, refused

pytestmark = pytest.mark.slow


async def test_with_no_keys_only_this_machines_own_pages_are_answered(serve):
    rig = await serve()
    api = rig.client(None)
    foreign = [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "example@localhost"},
        {"Origin": "http://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
        {"X-Forwarded-For": "203.0.113.9"},
    ]
    for path in ("api/organizations/acme/ai-agents", "openapi.json", "health"):
        for headers in foreign:
            refused(await api.get(path, headers=headers), 403)
        for headers in ({"Origin": rig.url}, {"Host": "localhost:9"}, {"Host": "[::1]:9"}):
            ok(await api.get(path, headers=headers))


async def test_the_first_key_locks_the_server_and_nothing_opens_it_again(serve):
    rig = await serve()
    anybody = rig.client()
    ok(await anybody.get("ai-agents"))
    key, secret = await rig.keys.create("acme")
    assert refused(await anybody.get("ai-agents"), 401)["code"] == "unauthenticated"
    ok(await anybody.get("ai-agents", headers={"X-API-Key": secret, "Host": "api.example"}))
    await rig.keys.revoke(key.id)
    refused(await anybody.get("ai-agents", headers={"Authorization": f"Bearer {secret}"}), 401)
    refused(await anybody.get("ai-agents"), 401)
    await rig.runtime.erase_tenant("acme")
    refused(await anybody.get("ai-agents"), 401)
    ok(await rig.client(None).get("health"))


@pytest.mark.parametrize("organization", ["acme/europe", ".", ".."])
async def test_a_key_that_no_route_could_take_is_refused_and_locks_nothing(serve, organization):
    rig = await serve()
    with pytest.raises(InvalidInput, match="one part of a URL's path"):
        await rig.keys.create(organization)
    assert not await rig.keys.were_ever_made()


async def test_an_app_is_not_open_unless_asked(serve):
    refused(await (await serve(open_on_loopback=False)).client().get("ai-agents"), 401)


async def test_the_store_holds_no_secret_and_erasing_a_tenant_takes_its_keys(serve, tmp_path):
    rig = await serve()
    key, secret = await rig.keys.create("acme")
    other, _ = await rig.keys.create("globex")
    token = await rig.keys.sign_in(key)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
    assert key.id.encode() in stored
    assert secret.encode() not in stored
    assert token.encode() not in stored
    await rig.runtime.erase_tenant("acme")
    assert await rig.keys.list() == [other]


async def test_a_member_cannot_administer(serve):
    api = await (await serve()).as_user("ada")
    agent = f"ai-agents/{ok(await api.get('ai-agents'))['items'][0]['id']}"
    conversation = f"conversations/{ok(await api.post('conversations'), 201)['id']}"
    for path in ("pool", "supervision", "signals", "data/template?fill=current"):
        refused(await api.get(path), 403)
    for path in ("ai-agents", "ai-agents/seed-builtin", "data/import"):
        refused(await api.post(path, json=custom()), 403)
    refused(await api.put(agent, json={"isActive": False}), 403)
    for path in (agent, conversation):
        refused(await api.delete(path), 403)


async def signed_in(rig):
    key, secret = await rig.keys.create("acme", "admin", "ada")
    browser = rig.client(None)
    return key, browser, await browser.post("api/session", json={"apiKey": secret})


async def test_a_cookie_reads_freely_and_changes_only_with_its_token(serve):
    rig = await serve()
    _, browser, response = await signed_in(rig)
    session = ok(response)
    assert {"httponly", "samesite=strict"} <= set(
        response.headers["set-cookie"].lower().split("; ")
    )
    assert ok(await browser.get("api/session")) == session
    assert (session["access"], session["organization"], session["user"]) == ("key", "acme", "ada")
    path = "api/organizations/acme/conversations"
    another = ok((await signed_in(rig))[2])["csrfToken"]
    for headers in ({}, {"X-CSRF-Token": another}, {"X-CSRF-Token": b"\xff"}):
        assert refused(await browser.post(path, headers=headers), 403)["code"] == "csrf"
    ok(await browser.post(path, headers={"X-CSRF-Token": session["csrfToken"]}), 201)
    refused(await browser.post("api/session", json={"apiKey": "gr_wrong"}), 401)


@pytest.mark.parametrize("how", ["sign out", "revoke", "expire"])
async def test_a_sign_in_ends(serve, clock, how):
    rig = await serve(clock=clock)
    key, browser, response = await signed_in(rig)
    copy = rig.client(None, Cookie=response.headers["set-cookie"].partition(";")[0])
    ok(await copy.get("api/session"))
    if how == "sign out":
        token = {"X-CSRF-Token": response.json()["csrfToken"]}
        ok(await browser.delete("api/session", headers=token), 204)
    elif how == "revoke":
        await rig.keys.revoke(key.id)
    else:
        later = clock.now() + SIGN_IN_SECONDS
        clock.now = lambda: later  # Advancing would fire half a day of the store's timers.
    refused(await copy.get("api/session"), 401)


async def test_a_stream_ends_when_its_credentials_do(serve, clock):
    rig = await serve(clock=clock)
    async with listening(rig.client(), "signals") as events:
        admin = await rig.as_user("root", "admin")
        await clock.advance(RECHECK_SECONDS)
        assert [event async for event in events] == []
    async with listening(admin, "signals") as events:
        await rig.keys.revoke((await rig.keys.list())[0].id)
        await clock.advance(RECHECK_SECONDS)
        assert [event async for event in events] == []


async def test_bad_keys_are_limited_and_lock_out_no_key_that_has_worked(serve, clock, monkeypatch):
    rig = await serve(clock=clock, limits=Limits(bad_keys_per_minute=4))
    ada, anybody = await rig.as_user("ada"), rig.client(None)
    ok(await ada.get("providers"))
    attempts = [
        lambda: anybody.get("api/session"),
        lambda: anybody.get("api/session", headers={"X-API-Key": "wrong"}),
        lambda: anybody.get("api/session", headers={"Cookie": "greenroom_session=wrong"}),
        lambda: anybody.post("api/session", json={"apiKey": "wrong"}),
    ]
    for attempt in attempts:
        refused(await attempt(), 401)
    with monkeypatch.context() as patch:
        patch.setattr(ApiKeys, "_find", None)  # The store is not asked.
        for attempt in attempts:
            refused(over := await attempt(), 429)
    ok(await ada.get("providers"))
    await clock.advance(int(over.headers["retry-after"]))
    refused(await attempts[0](), 401)
