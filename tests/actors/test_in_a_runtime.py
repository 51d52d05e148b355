"""Agents in code, where they meet definitions, tools and logs."""

import asyncio
from contextvars import ContextVar

import structlog
from structlog.testing import capture_logs

from greenroom import Definition, NotFound, Perform, RunAgent, Runtime, Stop, tool
from greenroom.testing import ScriptedModel, SignalRecorder, call
from tests.actors.support import Gate, Puppet, seen

CLERK = Definition(name="clerk", description="Finds orders.", prompt="Be brief.")


async def test_execute_starts_an_agent_once_and_stop_forgets_it(rt):
    await asyncio.gather(*(rt.execute(Puppet, n, id="p") for n in range(3)))
    assert rt.lookup("p").state.seen == (0, 1, 2)
    assert rt.lookup("p", tenant="other") is None
    await rt.stop("p")
    assert (rt.lookup("p"), rt.statistics().agents) == (None, 0)
    await rt.execute(Puppet, [Stop()], id="p")
    assert (await rt.execute(Puppet, 9, id="p")).state.seen == (9,)


async def test_run_agent_runs_for_the_same_tenant_and_returns_the_result_as_an_action():
    async with Runtime(model=ScriptedModel(["In Leeds."]), definitions=[CLERK]) as rt:
        signals = SignalRecorder(rt.bus, tenant="acme")
        agent = await rt.spawn(Puppet, tenant="acme")
        await agent.ask([RunAgent("nobody", "?"), RunAgent("clerk", "?", then=lambda r: r.output)])
        await signals.wait_for("run.finished")
        error, output = await seen(agent)
    assert (isinstance(error, NotFound), output) == (True, "In Leeds.")


async def test_stopping_an_agent_cancels_its_runs():
    gate = Gate()

    @tool
    async def slow() -> str:
        """Take a long time."""
        return await gate.wait()

    model = ScriptedModel([call("slow")])
    async with Runtime(model=model, tools=[slow], definitions=[CLERK]) as rt:
        signals, agent = SignalRecorder(rt.bus), await rt.spawn(Puppet)
        await agent.ask([RunAgent("clerk", "?")])
        await signals.wait_for("tool.started")
        await seen(agent)
        await agent.stop()
        assert gate.cancelled
        assert rt.statistics().agents == 0


async def test_a_long_lived_agents_tools_see_the_context_of_whoever_asks():
    request_id = ContextVar("request_id")

    @tool
    def whose() -> str:
        """Name the request."""
        return request_id.get()

    model = ScriptedModel([call("whose"), lambda request: request.messages[-1].text])
    async with Runtime(model=model, tools=[whose], definitions=[CLERK]) as rt:
        request_id.set("A")
        clerk = await rt.spawn("clerk")
        request_id.set("B")
        assert (await clerk.ask("Whose?")).result.output == "B"


async def test_an_effects_logs_carry_the_askers_variables_and_the_agent(rt):
    async def work():
        structlog.get_logger().info("working")

    with structlog.contextvars.bound_contextvars(request="A"):
        agent = await rt.spawn(Puppet, id="p", tenant="acme")
    with capture_logs([structlog.contextvars.merge_contextvars]) as logs:
        with structlog.contextvars.bound_contextvars(request="B"):
            agent.tell([Perform(work)])
        await seen(agent)
    assert [(log["request"], log["tenant"], log["agent"]) for log in logs] == [("B", "acme", "p")]
