import asyncio
import json

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.trace import SpanKind, StatusCode

from greenroom import BlockingRuntime, Definition, Runtime, ToolError, tool
from greenroom.otel import instrument
from greenroom.testing import (
    ScriptedModel,
    ScriptedServer,
    SignalRecorder,
    call,
    fail,
    stall,
    wait_until_idle,
)

TEAM = [
    Definition(name="lead", description="Leads.", prompt="SECRET orders", tools=["task"]),
    Definition(name="clerk", description="Works.", tools=["lookup", "ask_user_question"]),
]
DELEGATE = call("task", subagent_type="clerk", prompt="SECRET task")
ASK = call("ask_user_question", question="Which?")


@tool
async def lookup(q: str) -> str:
    """Look an order up."""
    if q == "bad":
        raise ToolError("SECRET failure")
    return "SECRET result"


class Spans(SpanProcessor):
    def __init__(self):
        self.started, self.ended = 0, []
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(self)
        self.host = self.provider.get_tracer("host")

    def on_start(self, span, parent_context=None):
        self.started += 1

    def on_end(self, span):
        self.ended.append(span)

    def named(self, name):
        return [span for span in self.ended if span.name == name]

    def lineage(self, span):
        parent = next(
            (s for s in self.ended if span.parent and _id(s) == span.parent.span_id), None
        )
        return [*self.lineage(parent), span.name] if parent else [span.name]

    def statuses(self):
        return {span.attributes.get("greenroom.status") for span in self.ended}

    def trace_count(self):
        return len({span.context.trace_id for span in self.ended})


def _id(span):
    return span.context.span_id


@pytest.fixture
def spans():
    spans = Spans()
    yield spans
    assert spans.started == len(spans.ended), "a span was left open"


@pytest.fixture
def traced(spans, clock):
    def make(scripts, *, content=False, **options):
        options.setdefault("clock", clock)
        rt = Runtime(model=ScriptedModel(scripts), definitions=TEAM, tools=[lookup], **options)
        instrument(rt, tracer_provider=spans.provider, content=content)
        return rt

    return make


def delegated():
    return {"lead": [DELEGATE, "SECRET answer"], "clerk": [call("lookup", q="SECRET"), "SECRET"]}


async def test_a_run_is_one_trace_under_the_hosts_span(traced, spans):
    async with traced(delegated()) as rt:
        with spans.host.start_as_current_span("request"):
            result = await rt.run("lead", "Go.", tenant="acme", session="s1", model="large")

    assert spans.trace_count() == 1
    [called] = spans.named("execute_tool lookup")
    assert spans.lineage(called) == [
        *("request", "invoke_agent lead", "execute_tool task"),
        *("invoke_agent clerk", "execute_tool lookup"),
    ]
    [root], chats = spans.named("invoke_agent lead"), spans.named("chat large")
    assert root.attributes["gen_ai.conversation.id"] == "s1"
    assert root.attributes["greenroom.tenant"] == "acme"
    assert root.attributes["greenroom.run.id"] == result.run_id
    assert [chat.kind for chat in chats] == [SpanKind.CLIENT] * 4
    assert chats[0].attributes["gen_ai.response.finish_reasons"] == ("tool_calls",)
    for kind in ("input_tokens", "output_tokens"):
        name, total = f"gen_ai.usage.{kind}", getattr(result.usage, kind)
        assert sum(chat.attributes[name] for chat in chats) == root.attributes[name] == total


async def test_concurrent_runs_each_keep_their_own_parent(traced, spans):
    async def request(rt, name):
        with spans.host.start_as_current_span(name):
            run = await rt.start("clerk", "Go.", tenant=name)
        await run.result()

    with spans.host.start_as_current_span("start-up"):
        rt = traced(lambda request: "done")
    async with rt:
        await asyncio.gather(request(rt, "a"), request(rt, "b"), rt.run("clerk", "Go."))
    roots = spans.named("invoke_agent clerk")
    above = {span.attributes["greenroom.tenant"]: spans.lineage(span)[:-1] for span in roots}
    assert above == {"a": ["a"], "b": ["b"], "default": []}


def test_a_blocking_run_is_parented_under_its_threads_span(spans):
    with BlockingRuntime(model=ScriptedModel(["done"]), definitions=TEAM) as rt:
        instrument(rt, tracer_provider=spans.provider)
        with spans.host.start_as_current_span("request"):
            rt.run("lead", "Go.")
    assert spans.lineage(*spans.named("chat")) == ["request", "invoke_agent lead", "chat"]


async def test_spans_take_their_times_from_the_runtimes_clock(traced, spans, clock):
    async def slowly(request):
        await clock.sleep(2)
        return "done" if request.messages[-1].role == "tool" else call("lookup", q="7")

    began = int(clock.now()) * 10**9
    async with traced(slowly) as rt:
        await rt.start("clerk", "Go.")
        await clock.advance(10)
    times = [((s.start_time - began) / 1e9, (s.end_time - began) / 1e9) for s in spans.ended]
    assert times == [(0, 2), (2, 2), (2, 4), (0, 4)]


async def test_failures_are_errors_of_their_kind_and_say_nothing_more(traced, spans):
    clerk = [[call("lookup", q="bad"), call("x" * 500)], fail(401, "SECRET")]
    async with traced({"lead": [DELEGATE, "SECRET"], "clerk": clerk}) as rt:
        await rt.run("lead", "SECRET")
    failed = [span for span in spans.ended if span.status.status_code is StatusCode.ERROR]
    assert {span.name: span.attributes["error.type"] for span in failed} == {
        "execute_tool lookup": "tool_error",
        "execute_tool " + "x" * 64: "tool_error",
        "chat": "unauthorized",
        "invoke_agent clerk": "unauthorized",
        "execute_tool task": "tool_error",
    }
    assert not any("SECRET" in span.to_json() for span in spans.ended)


async def test_a_failed_run_marks_its_root(traced, spans):
    async with traced([fail(400, "too rude")], content=True) as rt:
        await rt.run("lead", "Go.")
    [root] = spans.named("invoke_agent lead")
    assert root.attributes["error.type"] == "bad_request"
    assert "too rude" in root.status.description


async def test_content_is_left_out_by_default(traced, spans):
    async with traced(delegated()) as rt:
        await rt.run("lead", "SECRET prompt")
    assert len(spans.ended) == 8
    assert not any("SECRET" in span.to_json() for span in spans.ended)


async def test_content_is_recorded_when_asked_for(traced, spans):
    async with traced(delegated(), content=True) as rt:
        await rt.run("lead", "Where is it?")
    [root], [called] = spans.named("invoke_agent lead"), spans.named("execute_tool lookup")
    assert json.loads(root.attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Where is it?"}]}
    ]
    assert "SECRET orders" in root.attributes["gen_ai.system_instructions"]
    assert "SECRET answer" in root.attributes["gen_ai.output.messages"]
    assert json.loads(called.attributes["gen_ai.tool.call.arguments"]) == {"q": "SECRET"}
    assert called.attributes["gen_ai.tool.call.result"] == "SECRET result"
    [asked] = json.loads(spans.named("chat")[0].attributes["gen_ai.output.messages"])
    assert [(part["type"], part["name"]) for part in asked["parts"]] == [("tool_call", "task")]


async def test_a_cancelled_run_ends_every_span_and_is_no_error(traced, spans):
    async with traced({"lead": [DELEGATE], "clerk": [stall()]}) as rt:
        run = await rt.start("lead", "Go.")
        await wait_until_idle()
        await run.cancel()
        await wait_until_idle()
        assert spans.started == len(spans.ended) == 5
    assert spans.statuses() == {"completed", "cancelled"}
    assert all(span.status.is_unset for span in spans.ended)


async def test_a_waiting_run_holds_no_span_and_resumes_in_the_same_trace(traced, spans):
    async with traced({"lead": [DELEGATE, "done"], "clerk": [ASK, "found"]}) as rt:
        run = await rt.start("lead", "Go.")
        [pause] = (await run.result()).pauses
        await wait_until_idle()
        assert spans.started == len(spans.ended)
        assert spans.statuses() == {"completed", "waiting"}
        with spans.host.start_as_current_span("the answer's request"):
            await run.answer(pause.id, "That one.")
        await run.result()
    resumed = spans.named("invoke_agent clerk")[1]
    assert spans.lineage(resumed) == [*["invoke_agent lead"] * 2, "invoke_agent clerk"]
    assert spans.trace_count() == 2


async def test_a_run_that_another_runtime_continues_stays_in_its_trace(traced, spans, tmp_path):
    options = {"store": tmp_path / "runs.db", "clock": None}
    async with traced([stall()], **options) as rt:
        heard = SignalRecorder(rt.bus, "model.requested")
        with spans.host.start_as_current_span("request"):
            run = await rt.start("lead", "Go.")
        await heard.wait_for("model.requested")
    assert spans.statuses() == {None, "suspended"}

    async with traced(["done"], **options) as rt:
        assert (await (await rt.get_run(run.id)).result()).output == "done"
    resumed = spans.named("invoke_agent lead")[1]
    assert resumed.attributes["greenroom.resumed"]
    assert spans.lineage(resumed) == ["request", "invoke_agent lead"]


async def test_dropped_signals_leave_no_span_open(spans):
    together = asyncio.Barrier(15)  # Starts are paced, so it is the ends that flood the queue.

    async def reply(request):
        await together.wait()
        return "done"

    async with Runtime(model=ScriptedModel(reply), definitions=TEAM) as rt:
        tracing = instrument(rt, tracer_provider=spans.provider, max_queue=20)
        await asyncio.gather(*(rt.run("lead", "Go.") for _ in range(15)))
        await wait_until_idle()
        assert tracing.dropped
        assert "untraced" in spans.statuses()
        assert spans.started == len(spans.ended)


async def test_closing_ends_open_spans_and_the_subscription(spans):
    async with Runtime(model=ScriptedModel([stall()]), definitions=TEAM) as rt:
        before = rt.statistics().subscriptions
        tracing = instrument(rt, tracer_provider=spans.provider)
        await rt.start("lead", "Go.")
        await wait_until_idle()
        tracing.close()
        assert [span.name for span in spans.ended] == ["chat", "invoke_agent lead"]
        assert rt.statistics().subscriptions == before


async def test_tracing_does_not_make_requests_stream(spans):
    async with (
        ScriptedServer(["done"]) as server,
        Runtime(model="scripted", base_url=server.base_url, definitions=TEAM) as rt,
    ):
        instrument(rt, tracer_provider=spans.provider)
        await rt.run("lead", "Go.")
    assert not server.bodies[0].get("stream")
    assert spans.named("chat")[0].attributes["gen_ai.response.model"] == "scripted"


async def test_a_request_for_the_endpoints_own_model_names_it_even_if_it_fails(spans):
    async with (
        ScriptedServer([fail(401)]) as server,
        Runtime(model="own", base_url=server.base_url, definitions=TEAM) as rt,
    ):
        instrument(rt, tracer_provider=spans.provider)
        await rt.run("lead", "Go.")
    assert spans.named("chat")[0].attributes["gen_ai.request.model"] == "own"


async def test_several_patterns_share_one_queue_and_so_keep_their_order():
    async with Runtime(model=ScriptedModel([])) as rt:
        heard = []
        rt.bus.subscribe(["order.*", "refund.*"], lambda signal: heard.append(signal.type))
        for type in ("order.paid", "refund.made", "other.thing", "order.closed"):
            rt.bus.publish(type)
    assert heard == ["order.paid", "refund.made", "order.closed"]
