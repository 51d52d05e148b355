import asyncio
import json

import pytest
from structlog.testing import capture_logs

from greenroom import (
    Agent,
    Approve,
    Definition,
    Emit,
    InvalidInput,
    LimitReached,
    NotFound,
    Runtime,
    Signal,
    State,
    tool,
)
from greenroom.signals.signal import MAX_HOPS
from greenroom.testing import ScriptedModel, SignalRecorder, call, fail, wait_until_idle
from tests.registry.files import read, save

WATCHER = """\
name: watcher
description: Watches the tide
jido:
  schema:
    level: low/high
    readings: {type: list, items: integer}
  channels:
    broadcast_to: quay
    events: {on_start: watch_began, on_finding: flood_seen, on_complete: watch_ended}
  signals:
    emit: [{type: tide/flood, on: finding}, {type: watch.filed, on: complete}]
    subscribe: [{pattern: "tide.*", action: check the gauge}, "tide.**"]"""
DAY = 24 * 3600


def echo(request):
    return request.messages[-1].text


def reads_state():
    return [call("read_state"), echo]


def runtime(script, *definitions, **options):
    model = script if isinstance(script, ScriptedModel) else ScriptedModel(script)
    return Runtime(model=model, definitions=definitions or [read(WATCHER)], **options)


async def test_a_discovered_agent_answers_and_its_channel_hears_each_event(tmp_path):
    save(tmp_path / ".jido_code/agents/watcher.md", WATCHER, "You watch the tide.")
    flood = call("emit_signal", type="tide.flood", data={"metres": 6})
    model = ScriptedModel([call("update_state", level="high"), flood, "Flooding."])
    async with Runtime(model=model) as rt:
        assert rt.registry.list() == []
        rt.registry.discover(tmp_path, home=tmp_path)
        quay = SignalRecorder(rt.bus, channel="quay", tenant="acme")
        result = await rt.run("watcher", "Look.", tenant="acme")
        await wait_until_idle()

    assert result.output == "Flooding."
    assert model.requests[0].messages[0].text == "You watch the tide."
    assert quay.types == [
        "watch_began", "agent.state_changed", "tide.flood", "flood_seen", "watch_ended",
        "watch.filed",
    ]  # fmt: skip
    assert quay.signals[1].data.state.level == "high"
    assert quay.signals[2].data == {"metres": 6}
    assert quay.signals[4].data["output"] == "Flooding."
    assert {signal.run_id for signal in quay.signals} == {result.run_id}


async def test_a_delegate_reports_on_its_own_channel_even_when_it_fails():
    task = call("task", subagent_type="watcher", prompt="Look.")
    scripts = {"boss": [task, "No news."], "watcher": [fail(400)]}
    async with runtime(scripts, read(WATCHER), Definition(name="boss")) as rt:
        quay = SignalRecorder(rt.bus, channel="quay")
        await rt.run("boss", "Ask the watcher.")

    assert quay.types == ["watch_began", "agent.work_failed"]
    assert quay.signals[1].agent_path == "boss/watcher"


@pytest.mark.parametrize(
    ("attempt", "refusal"),
    [
        (call("update_state", readings=[1], level="mid"), "level: Input should be 'low' or"),
        (call("update_state", depth=3), "depth: Extra inputs"),
        (call("update_state", readings=[1] * 20_000), "the limit is 32,000"),
        (call("emit_signal", type="run.finished"), "must be one of tide.flood"),
        (call("emit_signal", type="watch.filed"), "must be one of tide.flood"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("is_spawned", [False, True])
async def test_a_model_can_do_only_what_the_definition_declares(attempt, refusal, is_spawned):
    model = ScriptedModel([attempt, *reads_state()])
    async with runtime(model) as rt:
        if is_spawned:
            result = (await rt.execute("watcher", "Go.")).result
        else:
            result = await rt.run("watcher", "Go.")

    assert refusal in echo(model.requests[1])
    assert json.loads(result.output) == {"level": "low", "readings": []}


async def test_state_lasts_through_a_session_and_reaches_no_other():
    script = [call("update_state", level="high"), "Noted.", *reads_state() * 4]
    async with runtime(script) as rt:
        await rt.run("watcher", "Note it.", session="a")
        places = [{"session": "a"}, {"session": "b"}, {"session": "a", "tenant": "other"}, {}]
        results = [await rt.run("watcher", "Level?", **place) for place in places]

    assert [json.loads(each.output)["level"] for each in results] == ["high", "low", "low", "low"]


async def test_state_outlasts_a_wait_for_a_person():
    @tool(approval=True)
    def close_gates() -> str:
        """Close the flood gates."""
        return "Closed."

    changes = [call("update_state", level="high"), call("update_state", readings=[6])]
    async with runtime([changes, call("close_gates"), *reads_state()], tools=[close_gates]) as rt:
        run = await rt.start("watcher", "Go.")
        await run.answer((await run.result()).pauses[0].id, Approve())

        assert json.loads((await run.result()).output) == {"level": "high", "readings": [6]}


async def test_a_ceiling_or_a_ban_withholds_the_state_tools():
    model = ScriptedModel(lambda request: " ".join(each.name for each in request.tools))
    async with runtime(model, read(f"{WATCHER}\ntools: []\ndisallowedTools: emit_signal")) as rt:
        assert (await rt.run("watcher", "?")).output == "read_state update_state"
        assert (await rt.run("watcher", "?", tools=["read_state"])).output == "read_state"


async def test_a_spawned_agent_owns_its_state_and_is_listed_while_it_runs():
    async with runtime([call("update_state", readings=[4]), "Noted.", *reads_state()]) as rt:
        quay = SignalRecorder(rt.bus, "agent.state_changed", channel="quay")
        watcher = await rt.spawn("watcher", id="w1", tenant="acme", state={"level": "high"})
        first, second = await asyncio.gather(watcher.ask("Note 4."), watcher.ask("State?"))

        assert (first.result.output, first.state.readings) == ("Noted.", [4])
        assert json.loads(second.result.output) == {"level": "high", "readings": [4]}
        assert [signal.data.agent_id for signal in quay.signals] == ["w1"]
        assert [(a.id, a.tenant) for a in rt.registry.running("watcher")] == [("w1", "acme")]
        assert rt.registry.running(tenant="other") == []
        await watcher.stop()
        assert rt.registry.running() == []


async def test_an_ask_whose_run_cannot_start_is_told_why():
    async with runtime(lambda request: asyncio.Event().wait()) as rt:
        watcher = await rt.spawn("watcher")
        for _ in range(999):
            watcher.tell("Look.")
        with pytest.raises(LimitReached):
            await watcher.ask("And again.")
        with pytest.raises(NotFound, match="did you mean 'watcher'"):
            await rt.spawn("wacher")


async def test_stopping_an_agent_cancels_its_run():
    async with runtime(lambda request: asyncio.Event().wait()) as rt:
        signals = SignalRecorder(rt.bus)
        watcher = await rt.spawn("watcher")
        watcher.tell("Look.")
        await signals.wait_for("model.requested")
        await watcher.stop()

        assert (await signals.wait_for("run.finished")).data.result.status == "cancelled"


async def test_a_reload_leaves_a_running_agent_on_its_version(tmp_path):
    save(tmp_path / "clerk.md", body="old")
    model = ScriptedModel(lambda request: request.messages[0].text)
    async with Runtime(model=model, agents=tmp_path, watch_agents=True) as rt:
        signals = SignalRecorder(rt.bus)
        clerk = await rt.spawn("clerk")
        save(tmp_path / "clerk.md", body="new")
        await signals.wait_for("agent.registered")

        assert (await clerk.ask("?")).result.output == "old"
        assert (await rt.run("clerk", "?")).output == "new"


async def test_a_signal_starts_one_agent_for_each_tenant_and_is_handled_once_in_order():
    model = ScriptedModel(echo)
    async with runtime(model) as rt:
        for tenant, metres in [("acme", 1), ("globex", 2), ("acme", 3)]:
            rt.bus.publish("tide.read", {"metres": metres}, tenant=tenant)
        rt.bus.publish("wind.read", tenant="initech")
        await wait_until_idle()
        rt.bus.publish("tide.read.late", 4, tenant="acme")
        await wait_until_idle()

        assert [agent.tenant for agent in rt.registry.running()] == ["acme", "globex"]
    acme = [echo(each) for each in model.requests if each.scope.tenant == "acme"]
    assert [prompt.rpartition(" ")[2] for prompt in acme] == ['{"metres":1}', '{"metres":3}', "4"]
    assert "tide.read has arrived.\nYour task: check the gauge" in acme[0]
    assert len(model.requests) == 4


async def test_a_signal_wakes_an_agent_that_the_host_spawned_and_starts_no_other():
    async with runtime([call("update_state", level="high"), "Noted."]) as rt:
        watcher = await rt.spawn("watcher", id="mine")
        rt.bus.publish("tide.read")
        await wait_until_idle()

        assert watcher.state.level == "high"
        assert [agent.id for agent in rt.registry.running()] == ["mine"]


async def test_only_a_definition_that_a_tenant_may_use_now_is_started():
    model = ScriptedModel(echo)
    async with Runtime(model=model) as rt:
        rt.registry.register(read(WATCHER), when=lambda scope: scope.tenant == "acme")
        rt.bus.publish("tide.read", tenant="globex")
        await wait_until_idle()
        rt.registry.unregister("watcher")
        rt.bus.publish("tide.read", tenant="acme")
        await wait_until_idle()

        assert (model.requests, rt.statistics().subscriptions) == ([], 0)


def relay(name, hears, sends):
    signals = {"subscribe": hears, "emit": [{"type": sends, "on": "complete"}]}
    return Definition(name=name, signals=signals)


async def test_agents_that_wake_each_other_stop_at_the_hop_limit():
    model = ScriptedModel(lambda request: "Over.")
    async with runtime(model, relay("a", "ping", "pong"), relay("b", "pong", "ping")) as rt:
        letters = SignalRecorder(rt.bus, "dead_letter")
        rt.bus.publish("ping")
        await wait_until_idle()

    assert (len(model.requests), len(letters.signals)) == (MAX_HOPS, 1)


async def test_a_wildcard_hears_neither_the_agents_own_signals_nor_the_runtimes():
    model = ScriptedModel(lambda request: "Heard.")
    async with runtime(model, relay("ear", "**", "noted"), Definition(name="other")) as rt:
        rt.bus.publish("knock")
        await rt.run("other", "Hello.")
        await wait_until_idle()

    assert len(model.requests_from("ear")) == 1


async def test_a_signal_that_cannot_be_acted_on_is_reported():
    async with runtime([fail(400)], max_agents=2) as rt:
        signals = SignalRecorder(rt.bus)
        rt.bus.publish("tide.read", tenant="acme")
        assert "failed" in (await signals.wait_for("agent.error")).data.message
        await rt.spawn(Gauge)
        rt.bus.publish("tide.read", tenant="globex")

        assert "could not be started" in (await signals.wait_for("dead_letter")).data.reason


async def test_an_idle_agent_is_evicted_if_it_would_be_started_again(clock):
    async with runtime(echo, clock=clock) as rt:
        await rt.spawn("watcher", id="kept", tenant="globex")
        await rt.execute("watcher", "Look.")
        await clock.advance(DAY - 1)
        rt.bus.publish("tide.read")
        await clock.advance(DAY - 1)
        assert rt.lookup("watcher") is not None

        await clock.advance(1)
        assert [agent.id for agent in rt.registry.running()] == ["kept"]
        rt.bus.publish("tide.read")
        await wait_until_idle()
        assert rt.lookup("watcher") is not None


async def test_an_agent_at_work_is_not_evicted(clock):
    model = ScriptedModel(lambda request: asyncio.Event().wait())
    async with runtime(model, clock=clock, session_ttl=5) as rt:
        rt.bus.publish("tide.read")
        await clock.advance(10)

        assert rt.lookup("watcher").is_alive()


async def test_a_signal_that_meets_a_stopping_agent_goes_to_the_next():
    model = ScriptedModel([lambda request: asyncio.Event().wait(), "Seen."])
    async with runtime(model) as rt:
        rt.bus.publish("tide.read", 1)
        await wait_until_idle()
        stopping = asyncio.create_task(rt.stop("watcher"))
        await asyncio.sleep(0)
        rt.bus.publish("tide.read", 2)
        await stopping
        await wait_until_idle()

    assert echo(model.requests[1]).endswith(" 2")


class Total(State):
    metres: int = 0


class Gauge(Agent[Total, Signal]):
    def cmd(self, state, action):
        return state.evolve(metres=state.metres + action.data), [Emit("gauge.moved")]


@pytest.mark.parametrize("trusted", [True, False])
async def test_an_agent_module_is_used_only_from_a_trusted_source(tmp_path, trusted):
    save(tmp_path / "watcher.md", f"{WATCHER}\n  agent_module: {__name__}:Gauge")
    async with Runtime(model=ScriptedModel(echo)) as rt:
        rt.registry.load(tmp_path, trusted=trusted)
        quay = SignalRecorder(rt.bus, "gauge.*", channel="quay")
        rt.bus.publish("tide.read", 3)
        await wait_until_idle()

        assert (rt.lookup("watcher").state == Total(metres=3)) is trusted
        assert len(quay.signals) == trusted


@pytest.mark.parametrize(
    ("path", "cause"), [("no.such:Agent", "is not found"), ("json:loads", "not a subclass")]
)
async def test_a_faulty_agent_module_is_refused_by_name(path, cause):
    async with runtime([], Definition(name="a", agent_module=path)) as rt:
        with pytest.raises(InvalidInput, match=f"{path}.*{cause}"):
            await rt.spawn("a")


async def test_tools_that_the_runtime_lacks_are_reported_and_the_run_goes_on():
    async with runtime(echo, read("name: a\ntools: WebFetch, task")) as rt:
        signals = SignalRecorder(rt.bus, "conversation.started")
        with capture_logs() as logs:
            assert [(await rt.run("a", "Go.")).output for _ in range(2)] == ["Go.", "Go."]

    assert [line["tools"] for line in logs] == [("WebFetch",)]
    assert signals.signals[0].data.missing_tools == ("WebFetch",)
