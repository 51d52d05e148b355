"""A store written by release 0.1.0 opens whole."""

import shutil
from pathlib import Path

import pytest

from greenroom.teams.org.data import BUILT_IN_SCOPES, import_files
from greenroom.web import ApiKeys
from tests.org.helpers import heard, settle

FIXTURE = Path(__file__).with_name("fixtures") / "store-0.1.0.db"
ADMIN_KEY = "gr_pXMEA264FwK0LT4Uo70Sns-49QVzKqDHk7LZuwKxPAg"  # It opens only the fixture.


@pytest.fixture
def store(tmp_path):
    return shutil.copy(FIXTURE, tmp_path / "greenroom.db")


async def test_its_data_agents_chats_and_keys_are_all_there(start):
    org = await start({"assistant": ["Hello, sales.", "Still Zoë."]}, context=None)

    records = await org.context.data.load("acme", BUILT_IN_SCOPES)
    people = [
        (p.name, p.reports_to, p.allocated_hours, p.annual_cost) for p in records["resources"]
    ]
    assert people == [("Zoë", None, 58, 91000), ("Bo", "Zoë", 30, 47000)]
    [goal] = records["goals"]
    assert (goal.owner, goal.start_value, goal.current_value, goal.target_value) == ("Bo", 0, 2, 10)
    [role] = (await org.context.data.load("globex", BUILT_IN_SCOPES))["roles"]
    assert role.name == "Clerk"

    agents = await org.agents.list("acme")
    assert (agents[0].custom_instructions, [a.name for a in agents[4:]]) == ("No hiring.", ["CFO"])

    said = {
        chat.title: [m.message for m in (await org.chat.messages("acme", chat.id)).items]
        for chat in (await org.chat.list("acme")).items
    }
    assert said == {
        "Who is busy?": ["Who is busy?", "Zoë is."],
        "Hello": ["Hello", ""],
        "Group": ["What now?", "Hire one."],
    }
    answer = await org.orchestrate("acme", "Sales", conversation_id="waiting")
    assert answer.message == "Hello, sales."
    await org.orchestrate("acme", "And now?", conversation_id="done")
    assert ("assistant", "Zoë is.") in heard(org.model.requests[-1])

    keys = ApiKeys(org.database)
    assert (await keys.check(ADMIN_KEY)).user == "ann"
    revoked = {key.user: key.revoked_at is not None for key in await keys.list("acme")}
    assert revoked == {"ann": False, "bo": True}


async def test_its_data_is_the_first_version_and_is_checked_for_alerts(start):
    org = await start(context=None)
    await settle(org)
    assert [alert.subject for alert in (await org.alerts.list("acme")).items] == ["Zoë", "Sell"]
    before = await org.context.data.load("acme", BUILT_IN_SCOPES)
    people = b'[{"name": "Zo\\u00eb", "allocated_hours": 70}, {"name": "Bo"}]'
    await import_files(org.context.data, "acme", [("people.json", people)])
    trend = (await org.context.trends("acme")).findings[0]
    assert (trend.change, trend.points[0].at, trend.points[0].value) == ("worsened", None, 1.45)
    await org.context.data.undo("acme")
    assert await org.context.data.load("acme", BUILT_IN_SCOPES) == before
