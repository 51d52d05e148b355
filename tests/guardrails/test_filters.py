"""What a filter takes out is never recorded, signalled or streamed."""

import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom import (
    Definition,
    Image,
    Message,
    Middleware,
    ModelError,
    ModelReply,
    Refused,
    Scope,
    Usage,
)
from greenroom.llm.guardrails import OutputFilter
from greenroom.testing import call

CARD = "4111 1111 1111 1111"
REPLY = f"{'Let me see. ' * 20}Your card is {CARD}. {'Anything else? ' * 20}"


def redact(text):
    return re.sub(r"\d{4}( \d{4}){3}", "[card]", text)


class Cards(Middleware):
    async def filter_input(self, text, scope):
        if "forbidden" in text:
            raise Refused(f"{scope.tenant} does not discuss that")
        return redact(text)

    def filter_output(self, text, scope):
        return redact(text)


class Held(Middleware):
    hold_back = "all"

    async def around_model(self, request, proceed):
        reply = await proceed(request)
        return replace(reply, message=Message.assistant(redact(reply.message.text)))


async def test_prompts_history_and_answers_are_filtered_before_they_are_recorded(stage):
    asker = Definition(name="asker", tools=["ask_user_question"])
    script = [call("ask_user_question", question="Which card?"), "Thanks."]
    rt, model = await stage(script, asker, middleware=[Cards()])
    history = [Message.user(CARD), Message.assistant("Yes?")]
    run = await rt.start("asker", [f"Mine is {CARD}", Image("data:,")], history=history)
    await run.answer((await run.result()).pauses[0].id, f"It is {CARD}")
    await run.result()

    assert CARD not in repr(await run.entries())
    assert repr(model.requests[-1].messages).count("[card]") == 3


async def test_a_refused_prompt_leaves_no_run(stage):
    rt, _ = await stage([], middleware=[Cards()])
    with pytest.raises(Refused, match="acme does not discuss"):
        await rt.run("clerk", "The forbidden topic", tenant="acme")
    assert await rt.list_runs(tenant="acme") == []


@pytest.mark.parametrize(("middleware", "streams"), [(Cards(), True), (Held(), False)])
async def test_a_redacted_number_is_in_no_delta(stage, middleware, streams):
    rt, _ = await stage([REPLY], middleware=[middleware])
    pieces = []
    rt.bus.subscribe("model.delta", lambda signal: pieces.append(signal.data.text))
    run = await rt.start("clerk", "Hello.")
    signals = [signal async for signal in run.signals()]

    assert "4111" not in repr([signal.data for signal in signals])
    await rt.close()
    assert "".join(pieces) == (await run.result()).output == redact(REPLY)
    assert (len(pieces) > 1) == streams


async def test_a_filter_that_refuses_stops_the_stream_and_the_reply_is_still_charged(stage):
    class NoCards(Middleware):
        def filter_output(self, text, scope):
            if CARD in text:
                raise ModelError("blocked", "the reply held a card number")
            return text

    rt, _ = await stage([REPLY], middleware=[NoCards()])
    run = await rt.start("clerk", "Hello.")
    assert "4111" not in repr([signal.data async for signal in run.signals()])
    result = await run.result()
    assert (result.error.kind, result.usage.requests) == ("blocked", 1)


class Screen:
    def __init__(self):
        self.text = self.ever = ""

    def delta(self, text):
        self.text, self.ever = self.text + text, self.ever + text

    def reset(self):
        self.text = ""


@settings(derandomize=True, max_examples=50, deadline=None)
@given(cuts=st.lists(st.integers(0, len(REPLY)), max_size=30), retried_at=st.integers(0, 600))
def test_however_a_reply_is_split_or_retried_the_reader_ends_with_the_filtered_text(
    cuts, retried_at
):
    guard = OutputFilter([Cards()], Scope(), screen := Screen())
    guard.delta(REPLY[:retried_at])
    guard.reset()
    cuts = [0, *sorted(cuts), len(REPLY)]
    for start, end in pairwise(cuts):
        guard.delta(REPLY[start:end])
    guard.finish(ModelReply(Message.assistant(REPLY), "m", Usage()))
    assert screen.text == redact(REPLY)
    assert "1" not in screen.ever


def test_a_long_reply_is_not_filtered_once_for_each_delta():
    lengths = []

    class Counting(Middleware):
        def filter_output(self, text, scope):
            lengths.append(len(text))
            return text

    guard = OutputFilter([Counting()], Scope(), Screen())
    for _ in range(20_000):
        guard.delta("word ")
    assert sum(lengths) < 110 * 100_000
