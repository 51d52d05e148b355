from datetime import UTC, datetime, timedelta

import pytest

from greenroom.testing import call
from tests.web.rig import listening, ok, refused, until

pytestmark = pytest.mark.slow


def advising(request):
    if request.messages[-1].role == "user":
        return call("org_recommend", name="Ann", recommendation="Hire one.")
    return request.messages[0].text


async def test_members_follow_changes_alerts_and_advice_but_see_no_pay(serve):
    rig = await serve(advising)
    admin, member = await rig.as_user("ada", "admin"), await rig.as_user("bo")
    for day, hours in (("2025-03-03", 44), ("2025-03-10", 58)):
        people = f'[{{"name": "Ann", "allocated_hours": {hours}, "salary": 912{hours}}}]'
        ok(await admin.post(f"data/import?asOf={day}", files={"f": ("people.json", people)}))
    await rig.orchestrator.alerts.check("acme")

    [last] = ok(await member.get("data/changes?since=2025-03-04&until=2025-03-10"))["items"]
    assert last["records"][0]["fields"] == [{"field": "allocated_hours", "old": 44, "new": 58}]
    assert (last["by"], last["findings"][0]["change"]) == ("ada", "worsened")
    page = ok(await member.get("data/changes?limit=1&since=2025-03-01T00:00:00Z"))
    assert (
        ok(await member.get(f"data/changes?cursor={page['nextCursor']}"))["items"][0]["number"] == 1
    )
    refused(await member.get("data/changes?since=lately"), 400)

    async def sees_pay(api):
        paths = ("health-signals", "changes", "trends")
        texts = [(await api.get(f"data/{path}")).text for path in paths]
        query = {"specialistKey": "people", "query": "Well?"}
        texts.append(ok(await api.post("ai/consult-specialist", json=query))["message"])
        return {"91258" in text.replace(",", "") for text in texts}

    assert (await sees_pay(admin), await sees_pay(member)) == ({True}, {False})
    [recommendation] = ok(await member.get("recommendations"))["items"]
    decision = {"status": "accepted", "reason": "It is time."}
    decided = ok(
        await member.post(f"recommendations/{recommendation['id']}/decision", json=decision)
    )
    assert decided["decidedBy"] == "bo"
    assert "It is time." in (await member.get("ai/memories")).text

    [alert] = ok(await member.get("alerts"))["items"]
    unread = [ok(await member.get(f"alerts?status={each}"))["total"] for each in ("open", "closed")]
    assert unread == [1, 0]
    tomorrow = {"until": (datetime.now(UTC) + timedelta(1)).isoformat()}
    assert (
        ok(await member.post(f"alerts/{alert['id']}/snooze", json=tomorrow))["status"] == "snoozed"
    )
    refused(await member.put("settings", json={"payVisibleTo": "members"}), 403)
    refused(await member.post("data/undo"), 403)
    ok(await admin.put("settings", json={"payVisibleTo": "members"}))
    assert ok(await admin.put("settings", json={"advicePerDay": 1}))["payVisibleTo"] == "members"
    assert await sees_pay(member) == {True}
    assert ok(await admin.post("data/undo?number=2"))["scopes"] == ["resources"]
    refused(await admin.post("data/undo?number=2"), 409)


async def test_an_alert_is_whole_in_the_stream_of_signals(serve):
    rig = await serve()
    async with listening(rig.client(), "signals?pattern=alert.*") as signals:
        await rig.add_sample()
        rig.orchestrator._monitor._poller.wake()
        assert "'chain'" in str(await until(signals, "alert.raised"))
