from datetime import timedelta

import pytest

from greenroom import Conflict, InvalidInput, NotFound
from greenroom.teams.org.data import import_files
from greenroom.teams.org.models import now
from greenroom.testing import fail
from tests.org.helpers import DAY, import_hours, settle


def listen(*orgs):
    signals = []
    for org in orgs:
        org.runtime.bus.subscribe("alert.*", signals.append)
    return signals


async def only_alert(org):
    await settle(org)
    [alert] = (await org.alerts.list("acme")).items
    return alert


async def test_a_finding_has_one_alert_and_one_signal_for_each_step_of_its_life(start, clock):
    org, twin = await start(context=None), await start(context=None)
    signals = listen(org, twin)

    async def after(hours):
        await import_hours(org.context.data, hours)
        await settle(org, twin)
        sent = [signal.type.removeprefix("alert.") for signal in signals]
        signals.clear()
        return sent

    assert await after(48) == []
    assert await after(52) == ["raised"]
    alert = await only_alert(org)
    assert [link.text for link in alert.chain][:2] == [
        "Ann is at 130%: 52 of 40 hours a week.",
        "Ann is the only one who can do Audit.",
    ]
    assert "allocated_hours 48 to 52" in alert.chain[-1].text
    assert "annual_cost" not in alert.model_dump_json()
    with pytest.raises(NotFound):
        await org.alerts.dismiss("globex", alert.id)

    await org.alerts.acknowledge("acme", alert.id, by="bo")
    assert await after(53) == ["acknowledged"]
    assert await after(60) == ["worsened"]
    assert (await only_alert(org)).status == "open"
    await org.alerts.snooze("acme", alert.id, now(clock) + timedelta(hours=1))
    assert await after(70) == ["snoozed"]
    await clock.advance(3600)
    assert await after(70) == ["reopened"]
    await org.alerts.dismiss("acme", alert.id)
    assert await after(90) == ["dismissed"]
    assert await after(40) == ["closed"]
    with pytest.raises(Conflict, match="closed"):
        await org.alerts.acknowledge("acme", alert.id)
    assert await after(58) == ["raised"]
    page = await org.alerts.list("acme", limit=1)
    assert (await org.alerts.list("acme", cursor=page.next_cursor)).items[0].id == alert.id
    await org.runtime.erase_tenant("acme")
    assert (await org.alerts.list("acme")).items == ()


async def test_time_alone_raises_an_alert_and_brings_the_digest(start, clock):
    org = await start(context=None)
    signals, tomorrow = listen(org), now(clock).date() + timedelta(1)
    goal = f'[{{"name": "Launch", "due_date": "{tomorrow}"}}]'.encode()
    await import_files(org.context.data, "acme", [("goals.json", goal)])
    with pytest.raises(InvalidInput, match="not a cron expression"):
        await org.settings.update("acme", {"digest": "Mondays"})
    await org.settings.update("acme", {"digest": "0 8 * * MON", "timezone": "Asia/Tokyo"})
    await settle(org)
    assert signals == []
    await org.close()
    await clock.advance(20 * DAY)
    await org.open()
    await settle(org)
    assert [signal.type for signal in signals] == ["alert.raised", "alert.digest"]
    assert 'open: The goal "Launch" is 19 days overdue.' in signals[1].data.text


@pytest.mark.slow
async def test_advice_is_opt_in_and_bounded_and_no_alert_waits_for_it(start, clock):
    org = await start({"people-expert": [fail(400), "Train Bo."]}, context=None)
    signals = listen(org)

    async def advice_after(hours):
        await import_hours(org.context.data, hours)
        while (advice := (await only_alert(org)).advice) and advice.status == "pending":
            await clock.advance(1)
        await settle(org)
        return advice and (advice.status, advice.text)

    assert await advice_after(52) is None
    await org.settings.update("acme", {"advice": True, "advicePerDay": 2})
    assert await advice_after(60) == ("failed", "it gave no answer (bad_request)")
    assert await advice_after(70) == ("given", "Train Bo.")
    assert await advice_after(80) == ("skipped", "today's allowance of 2 is used up")
    sent = [signal.type.removeprefix("alert.") for signal in signals]
    assert sent == ["raised", "worsened", "worsened", "advised", "worsened"]
    system, question = (message.text for message in org.model.requests[-1].messages)
    assert "only one who can do Audit" in question
    assert "91234" not in system


async def test_a_hosts_own_data_is_checked_when_the_host_says(start):
    org = await start()
    await org.alerts.check("acme")
    critical = (await org.alerts.list("acme")).items
    assert (critical[0].subject, {each.severity for each in critical}) == (
        "Priya Raman",
        {"critical"},
    )
    await org.settings.update("acme", {"alert_severity": "warning"})
    await settle(org)
    assert len((await org.alerts.list("acme", status="open")).items) == 18
