import pytest

from tests.web.rig import ok, refused

pytestmark = pytest.mark.slow


async def test_members_manage_their_own_sessions_and_admins_anybodys(serve):
    rig = await serve()
    bob, eve = await rig.as_user("bob"), await rig.as_user("eve")
    admin = await rig.as_user("ada", "admin")
    for client, prompt in [(bob, "One"), (bob, "Two"), (eve, "Hers")]:
        new = {"agent": "clerk", "prompt": prompt, "session": "a/b"}
        ok(await client.post("runs?wait=true", json=new))

    async def said(client):
        return [each["text"] for each in ok(await client.get("sessions/a/b/messages"))["items"]]

    [own] = ok(await bob.get("sessions"))["items"]
    assert (own["name"], own["turns"]) == ("a/b", 2)
    ok(await bob.post("sessions/a/b/truncate", json={"turns": -1}), 204)
    assert (await said(bob), await said(eve)) == (["One", "Noted."], ["Hers", "Noted."])

    ok(await bob.delete("sessions/a/b"), 204)
    refused(await bob.get("sessions/a/b/messages"), 404)
    assert ok(await bob.get("runs"))["items"] == []
    refused(await bob.get("sessions?all=true"), 403)
    [hers] = ok(await admin.get("sessions?all=true"))["items"]
    refused(await bob.delete(f"sessions/{hers['name']}"), 404)
    ok(await admin.delete(f"sessions/{hers['name']}"), 204)
    assert ok(await eve.get("sessions"))["items"] == []
