import pytest

from greenroom.memory import Memory
from tests.web.rig import ok, refused

pytestmark = pytest.mark.slow


async def test_members_see_and_delete_their_own_notes_and_admins_anybodys(serve):
    rig = await serve()
    memory = Memory(rig.runtime)
    for subject, id in [("user:bob", "a/1"), ("user:bob", "2"), ("user:eve", "3")]:
        await memory.remember(subject, f"Note {id}.", tenant="acme", id=id)
    bob, admin = await rig.as_user("bob"), await rig.as_user("ada", "admin")

    assert [note["id"] for note in ok(await bob.get("memories"))["items"]] == ["2", "a/1"]
    refused(await bob.get("memories?subject=user:eve"), 403)
    refused(await bob.delete("memories?subject=user:eve"), 403)
    refused(await bob.get("memories/subjects"), 403)
    refused(await bob.delete("memories/3"), 404)
    ok(await bob.delete("memories/a/1"), 204)
    assert ok(await admin.get("memories?subject=user:bob"))["total"] == 1

    first = ok(await admin.get("memories/subjects?limit=1"))
    second = ok(await admin.get("memories/subjects", params={"cursor": first["nextCursor"]}))
    assert (first["items"], second["items"]) == (["user:bob"], ["user:eve"])
    ok(await admin.delete("memories?subject=user:eve"), 204)
    assert await memory.subjects(tenant="acme") == ["user:bob"]
