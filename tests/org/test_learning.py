import pytest

from greenroom import Conflict, NotFound
from greenroom.memory import Memory
from greenroom.testing import call
from tests.org.helpers import import_hours, settle


def recommending(request):
    text = request.messages[-1].text
    if request.messages[-1].role != "user" or text == "Well?":
        return text
    if text.startswith("Never"):
        return call("org_remember", preference=text)
    return call("org_recommend", name="ann", recommendation=text)


async def briefing(org, key="people", **options):
    await org.consult("acme", key, "Well?", **options)
    return org.model.requests[-1].messages[0].text


@pytest.fixture
async def org(start):
    org = await start(recommending, context=None)
    await import_hours(org.context.data, 58)
    return org


async def recommend(org, text, **options):
    await org.consult("acme", "people", text, **options)
    return (await org.learning.recommendations("acme", **options)).items[0].id


async def test_a_decision_and_its_outcome_reach_later_briefings_until_deleted(org):
    id = await recommend(org, "Train Bo.")
    assert await recommend(org, "Train Bo.") == id
    await org.learning.decide("acme", id, {"status": "accepted", "reason": "Cheap."}, by="cy")
    with pytest.raises(Conflict, match="already been accepted"):
        await org.learning.decide("acme", id, {"status": "rejected", "reason": "No."})
    assert "It was accepted on 2027-01-15" in await briefing(org)
    assert "Train Bo" not in await briefing(org, "strategy")

    async def outcome():
        await settle(org)
        found = await org.learning.get("acme", id)
        return found.outcome, found.figure_after

    assert await outcome() == (None, None)
    await import_hours(org.context.data, 30)
    assert await outcome() == ("cleared", None)
    await org.context.data.undo("acme")
    assert await outcome() == (None, None)
    await import_hours(org.context.data, 48)
    assert await outcome() == ("improved", "120% load")
    assert "has improved, and is at 120% load" in await briefing(org)

    [memory] = await org.learning.memories("acme")
    await org.learning.forget("acme", memory.id)
    await org.alerts.check("acme")
    await settle(org)
    assert "Train Bo" not in await briefing(org)


async def test_preferences_and_what_was_said_about_pay_reach_only_those_who_may_know(org):
    await org.learning.prefer("acme", "We hire slowly.")
    await org.consult("acme", "people", "Never use contractors.")
    id = await recommend(org, "Raise her from 91,234.", as_admin=True)
    rejection = {"status": "rejected", "reason": "Frozen."}
    with pytest.raises(NotFound):
        await org.learning.decide("acme", id, rejection)
    await org.learning.decide("acme", id, rejection, as_admin=True)

    text = await briefing(org)
    assert ("hire slowly" in text, "contractors" in text, "91,234" in text) == (True, True, False)
    assert "Frozen" in await briefing(org, as_admin=True)
    assert (await org.learning.recommendations("acme")).items == ()
    assert "91,234" not in str(
        [await org.learning.memories("acme"), await org.alerts.digest("acme")]
    )
    await org.learning.delete("acme", id, as_admin=True)
    assert len(await org.learning.memories("acme", as_admin=True)) == 2
    assert await org.learning.memories("globex") == []


async def test_a_decision_that_missed_the_memory_is_remembered_later(org, monkeypatch):
    id = await recommend(org, "Train Bo.")
    await settle(org)
    with monkeypatch.context() as broken, pytest.raises(TypeError):  # noqa: PT012
        broken.setattr(Memory, "remember", None)
        await org.learning.decide("acme", id, {"status": "rejected", "reason": "Bo is leaving."})
    await settle(org)
    assert "Bo is leaving" in await briefing(org)
