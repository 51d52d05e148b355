import asyncio
import gc
import threading
import weakref
from contextvars import ContextVar
from dataclasses import replace

import pytest
import structlog
from pydantic import BaseModel

from greenroom import (
    Agent,
    Definition,
    Image,
    InvalidInput,
    Message,
    Middleware,
    ModelError,
    ModelSettings,
    NotFound,
    Refused,
    RunAgent,
    RunFailed,
    RunResult,
    Runtime,
    State,
    ToolCall,
    ToolContext,
    ToolError,
    Usage,
    tool,
)
from greenroom.llm.conversation import AskModel, CallTool, Conversation, ConversationState, pending
from greenroom.llm.facts import ModelReplied, ToolStarted
from greenroom.models.model import ModelReply
from greenroom.testing import SignalRecorder, call, fail, wait_until_idle
from tests.runs.cast import Gate, echo, lookup, results


def test_a_conversation_is_pure_and_says_what_is_pending():
    state = ConversationState.opening([], Message.user("hi"))
    assert pending(state) == [AskModel([Message.user("hi")])]
    wanted = ToolCall("a", "lookup")
    reply = ModelReplied(Message("assistant", "", (wanted,)), "m", Usage(1))
    replied, _ = Conversation().cmd(state, reply)
    started, directives = Conversation().cmd(replied, ToolStarted("a", "lookup", {}))
    assert directives == [CallTool(wanted)]
    assert pending(started) == [CallTool(wanted, again=True)]
    assert pending(state) == [AskModel([Message.user("hi")])]


async def test_a_run_calls_a_tool_and_answers(stage):
    rt, model = await stage({"clerk": [call("lookup", q="7"), echo]}, tools=[lookup])
    result = await rt.run("clerk", "Where is order 7?")
    assert (result.status, result.unwrap()) == ("completed", "order 7 has shipped")
    assert result.usage.requests == result.usage.by_model["scripted"].requests == 2
    assert [m.role for m in model.requests[1].messages] == ["system", "user", "assistant", "tool"]
    assert result.to_json()["usage"]["requests"] == 2


async def test_calls_of_one_reply_run_at_once_and_their_results_keep_their_order(stage):
    second_ran = asyncio.Event()

    @tool
    async def first() -> str:
        await second_ran.wait()
        return "one"

    @tool
    async def second() -> str:
        second_ran.set()
        return "two"

    rt, _ = await stage([[call("first"), call("second")], echo], tools=[first, second])
    assert (await rt.run("clerk", "go")).output == "one | two"


async def test_a_sync_tool_runs_off_the_loop_with_its_context(stage):
    @tool
    def who(context: ToolContext[str]) -> list:
        off_loop = threading.current_thread() is not threading.main_thread()
        return [off_loop, context.tenant, context.session, context.deps, context.metadata["user"]]

    async def deps(scope):
        return f"db of {scope.tenant}"

    rt, _ = await stage([call("who"), echo], tools=[who], deps=deps)
    result = await rt.run("clerk", "go", tenant="acme", session="s", metadata={"user": 7})
    assert result.output == '[true,"acme","s","db of acme",7]'


@pytest.mark.parametrize(
    ("error", "seen"),
    [
        (ToolError("no such order"), "Error: no such order"),
        (KeyError("sk-secret"), "Error: broken raised KeyError."),
        (TimeoutError("sk-secret"), "Error: broken raised TimeoutError."),
        (asyncio.CancelledError(), "Error: it raised RuntimeError."),
    ],
)
async def test_the_model_sees_only_a_tool_errors_text(stage, error, seen):
    @tool
    async def broken() -> str:
        raise error

    rt, _ = await stage([call("broken"), echo], tools=[broken])
    assert (await rt.run("clerk", "go")).output == seen


async def test_an_unknown_tool_or_bad_arguments_run_nothing_and_the_run_goes_on(stage):
    rt, model = await stage([[call("lokup"), call("lookup", order=1)], "sorry"], tools=[lookup])
    assert (await rt.run("clerk", "go")).output == "sorry"
    unknown, invalid = results(model.requests[1])
    assert "no tool named 'lokup'. Your tools: lookup, task" in unknown
    assert "Invalid arguments" in invalid


async def test_blank_and_repeated_call_ids_become_unique(stage):
    def calling(*ids):
        return Message("assistant", "", tuple(ToolCall(id, "lookup", '{"q":"1"}') for id in ids))

    rt, model = await stage([calling("", "a", "a"), calling("a"), "ok"], tools=[lookup])
    await rt.run("clerk", "go")
    history = model.requests[-1].messages
    ids = [each.id for message in history for each in message.tool_calls]
    assert len(set(ids)) == 4
    assert [message.call_id for message in history if message.role == "tool"] == ids


async def test_an_oversized_result_is_cut_with_a_note(stage):
    rt, _ = await stage([call("lookup", q="7"), echo], tools=[lookup], max_result_length=5)
    output = (await rt.run("clerk", "go")).output
    assert output == "order\n[Cut: these are the first 5 of 19 characters.]"


async def test_a_failure_is_typed_and_never_passes_for_an_answer(stage):
    cut_short = ModelReply(Message.assistant("The total is 1"), "m", Usage(1), "length")
    rt, _ = await stage([fail(401), cut_short])
    refused, truncated = await rt.run("clerk", "go"), await rt.run("clerk", "go")
    assert (refused.status, refused.output, refused.error.kind) == ("failed", None, "unauthorized")
    assert (truncated.output, truncated.error.kind) == (None, "truncated")
    with pytest.raises(RunFailed, match="unauthorized"):
        refused.unwrap()


async def test_without_an_endpoint_the_error_names_the_variables():
    async with Runtime() as rt:
        result = await rt.run(Definition(name="clerk"), "hi")
    assert "OPENAI_BASE_URL" in result.error.message


async def test_prompts_may_have_images_and_a_history(stage):
    rt, model = await stage(["a cat"])
    history = [Message.user("hello"), Message.assistant("hi")]
    await rt.run("clerk", ["what is it?", Image.from_bytes(b"png")], history=history)
    *_, earlier, reply, prompt = model.requests[0].messages
    assert [earlier, reply] == history
    assert prompt.content[1].url == "data:image/png;base64,cG5n"


async def test_a_runs_settings_beat_a_definitions_which_beat_the_runtimes(stage):
    warm = Definition(name="warm", model="sonnet", temperature=0.9, settings=ModelSettings(seed=1))
    defaults = ModelSettings(temperature=0.1, top_p=0.5, extra_body={"a": 1})
    rt, model = await stage(["ok"], warm, settings=defaults, model_aliases={"sonnet": "big"})
    await rt.run("warm", "go", settings=ModelSettings(seed=2, extra_body={"b": 2}))
    assert model.requests[0].model == "big"
    assert model.requests[0].settings == ModelSettings(
        temperature=0.9, top_p=0.5, seed=2, extra_body={"a": 1, "b": 2}
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tenat": "acme"}, "'tenat' is not an option"),
        ({"tenant": ""}, "tenant must be text"),
        ({"session": 7}, "session must be text"),
        ({"budget": 5}, "budget must be a Budget"),
        ({"endpoints": "main"}, "endpoints must be a list"),
        ({"metadata": {"db": object()}}, "metadata must be JSON"),
        ({"history": [{"role": "user"}]}, "must be a Message"),
        ({"history": [Message("tool", "x", call_id="a")]}, "answers no open call"),
        ({"history": [Message("assistant", "", (ToolCall("a", "t"),))]}, "has no result"),
        ({"output_type": threading.Event}, "has no JSON schema"),
    ],
)
async def test_a_bad_request_is_refused_before_anything_is_recorded(stage, options, cause):
    rt, _ = await stage([])
    with pytest.raises(InvalidInput, match=cause):
        await rt.run("clerk", "go", **options)
    assert await rt.list_runs() == []


async def test_an_unknown_agent_gets_a_suggestion_and_a_closed_runtime_refuses(stage):
    rt, _ = await stage([])
    with pytest.raises(NotFound, match="did you mean 'clerk'"):
        await rt.run("clerc", "go")
    await rt.close()
    with pytest.raises(Refused, match="shut down"):
        await rt.run("clerk", "go")


class Order(BaseModel):
    number: int


async def test_a_typed_answer_is_repaired_a_bounded_number_of_times(stage):
    rt, model = await stage(['{"number": "x"}', '```json\n{"number": 7}\n```', "no", "no", "no"])
    assert (await rt.run("clerk", "go", output_type=Order)).output == Order(number=7)
    assert "number" in model.requests[1].messages[-1].text
    assert (await rt.run("clerk", "go", output_type=Order)).error.kind == "invalid_output"


async def test_a_type_that_is_not_an_object_is_wrapped_for_the_provider(stage):
    rt, model = await stage([{"result": [{"number": 1}]}])
    result = await rt.run("clerk", "go", output_type=list[Order])
    assert model.requests[0].output_schema["type"] == "object"
    assert result.output == [Order(number=1)]
    assert await (await rt.get_run(result.run_id)).result() == result


async def test_middleware_wraps_requests_and_calls_with_the_first_outermost(stage):
    class Tag(Middleware):
        def __init__(self, name):
            self.name = name

        async def around_model(self, request, proceed):
            if request.messages[-1].text == "forbidden":
                raise ModelError("blocked", "not allowed")
            return await proceed(request)

        async def around_tool(self, request, proceed):
            changed = replace(request, arguments={"q": request.arguments["q"] + self.name})
            return f"{self.name}({await proceed(changed)})"

    layers = [Tag("a"), Tag("b")]
    rt, _ = await stage([call("lookup", q="7"), echo], tools=[lookup], middleware=layers)
    assert (await rt.run("clerk", "go")).output == "a(b(order 7ab has shipped))"
    assert (await rt.run("clerk", "forbidden")).error.kind == "blocked"


async def test_tools_and_logs_see_the_callers_variables_and_the_runs_labels(stage):
    request_id = ContextVar("request_id")

    @tool
    def labels() -> dict:
        return {"request": request_id.get(), **structlog.contextvars.get_contextvars()}

    rt, _ = await stage([call("labels"), echo] * 2, tools=[labels])
    request_id.set("A")
    clerk = await rt.spawn("clerk", tenant="acme")
    await clerk.ask("go")
    request_id.set("B")
    result = (await clerk.ask("go")).result
    for expected in ('"request":"B"', '"tenant":"acme"', '"agent":"clerk"', result.run_id):
        assert expected in result.output


async def test_an_agent_in_code_asks_an_llm_agent_for_its_own_tenant(stage):
    class Heard(State):
        answer: str = ""

    class Asker(Agent[Heard, str | RunResult]):
        def cmd(self, state, action):
            if isinstance(action, str):
                return state, [RunAgent("clerk", action)]
            return state.evolve(answer=action.output), []

    rt, _ = await stage([lambda request: request.scope.tenant])
    changes = SignalRecorder(rt.bus, "agent.state_changed")
    await rt.execute(Asker, "who?", tenant="acme")
    assert (await changes.wait_for("**")).data.state.answer == "acme"


async def test_a_conversation_that_crashes_restarts_without_repeating_its_tool(stage, clock):
    gate = Gate()
    rt, _ = await stage([call("slow"), echo], tools=[gate.tool])
    run = await rt.start("clerk", "go")
    await gate.entered.wait()
    rt._system.agents["default", f"{run.id}/clerk"].crash(RuntimeError("a bug"))
    await clock.advance(1)
    gate.opened.set()
    assert (await run.result()).output == "done"
    assert "agent.restarted" in [signal.type async for signal in run.signals()]


async def test_a_finished_run_leaves_nothing_alive(stage):
    seen = []

    def peek(request):
        seen.extend(map(weakref.ref, rt._system.agents.values()))
        seen.extend(weakref.ref(driver.tree) for driver in rt._runs.drivers.values())
        return "ok"

    rt, _ = await stage([peek])
    baseline = rt.statistics()
    run = await rt.start("clerk", "go")
    await run.result()
    await wait_until_idle()
    gc.collect()
    assert [each() for each in seen] == [None, None]
    assert rt.statistics() == baseline
