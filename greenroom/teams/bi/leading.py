"""The lead's turn is completed by code where the model says what it will do, and does not do it."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from greenroom import Message, Middleware, ModelReply, ModelRequest, Usage
from greenroom.teams.bi.analysis import sql_in
from greenroom.teams.bi.names import EXCEL_ANALYST, LEAD, QUERY_TOOLS, SQL_ANALYST
from greenroom.teams.bi.rows import handle_in
from greenroom.teams.written_calls import Proceed, calling, delegates_in, turn_start, written_call

_CHART_BY_CODE = "chart_for_reply_"
_WORDS_LOST = 5
_MEANS_TO_ASK = re.compile(
    r"(?i)sql.analyst|excel.analyst|\btask\b\W{0,3}(tool|function|[:({])|subagent_type"
    r"|\b(I|we|let me|let's)\b[^.?]{0,40}\b(query|ask the (\w+ )?analyst)\b"
)
_WANTS_A_CHART = re.compile(r"(?i)(?<!org )(?<!no )\b(chart|plot|graph)\b(?! of accounts)")


class Leading(Middleware):
    """Middleware that makes the calls which the lead only wrote about, or forgot.

    A model that makes its own calls never meets it.
    """

    async def around_model(self, request: ModelRequest, proceed: Proceed) -> ModelReply:
        if request.agent != LEAD or request.output_schema is not None or request.is_summary:
            return await proceed(request)
        messages = request.messages
        if (messages[-1].call_id or "").startswith(_CHART_BY_CODE):
            text = f"{messages[-2].text}\n\n{messages[-1].text}"
            return ModelReply(Message.assistant(text), "", Usage())
        reply = await proceed(request)
        if reply.message.tool_calls:
            return _in_the_users_words(reply, messages) if messages[-1].role == "user" else reply
        if reply.finish_reason != "stop":
            return reply
        turn, number = messages[turn_start(messages) :], len(messages)
        if call := _intended_call(request, reply, turn):
            # With the words gone, the history shows the model how a call is made.
            wordless = replace(reply, message=replace(reply.message, content=""))
            return calling(wordless, f"call_in_reply_{number}", *call)
        if chart := _forgotten_chart(request, turn):
            return calling(reply, f"{_CHART_BY_CODE}{number}", "draw_chart", chart)
        return reply


def _intended_call(
    request: ModelRequest, reply: ModelReply, turn: Sequence[Message]
) -> tuple[str, dict[str, Any]] | None:
    made = [(c.name, json.loads(c.arguments)) for message in turn for c in message.tool_calls]
    if written := written_call(request, reply):
        return None if written in made else written
    text = reply.message.text
    analysts = [name for name in (SQL_ANALYST, EXCEL_ANALYST) if name in delegates_in(request)]
    if made or not analysts or not (_MEANS_TO_ASK.search(text) or sql_in(text)):
        return None
    analyst = analysts[-1] if re.search(r"(?i)excel|spreadsheet|attach", text) else analysts[0]
    return "task", {"subagent_type": analyst, "prompt": _question(request.messages)}


def _in_the_users_words(reply: ModelReply, messages: Sequence[Message]) -> ModelReply:
    """Mend a lone delegation that has lost the question.

    A lead has seen no columns, so SQL of its own is a guess, and it tends to drop the last
    sentence of a long question.
    """
    call, *others = reply.message.tool_calls
    arguments = json.loads(call.arguments)
    if others or call.name != "task" or str(arguments.get("subagent_type")) not in QUERY_TOOLS:
        return reply
    prompt, asked = str(arguments.get("prompt", "")), messages[-1].text
    words, passed_on = (set(re.findall(r"\w+", text.lower())) for text in (asked, prompt))
    if sql_in(prompt) and not sql_in(asked):
        prompt = _question(messages)
    elif len(words - passed_on) > _WORDS_LOST:
        prompt = f"{prompt}\n\nThe user's own words: {asked}"
    else:
        return reply
    call = replace(call, arguments=json.dumps({**arguments, "prompt": prompt}, ensure_ascii=False))
    return replace(reply, message=replace(reply.message, tool_calls=(call,)))


def _question(messages: Sequence[Message]) -> str:
    asked = [message.text for message in messages if message.role == "user"]
    before = f"The question before was: {asked[-2]:.1000}\nNow: " if len(asked) > 1 else ""
    return before + asked[-1]


def _forgotten_chart(request: ModelRequest, turn: Sequence[Message]) -> dict[str, Any] | None:
    """Plan the chart that was asked for, where one plain result leaves no doubt about it."""
    question, result = turn[0].text, turn[-1].text
    calls = [call for message in turn for call in message.tool_calls]
    is_untried = all(
        str(json.loads(call.arguments).get("subagent_type")) in QUERY_TOOLS for call in calls
    )
    can_draw = any(spec.name == "draw_chart" for spec in request.tools)
    if not (calls and is_untried and can_draw and _WANTS_A_CHART.search(question)):
        return None
    try:
        columns, first = map(json.loads, result.splitlines()[1:3])
        (x, y), (label, value) = columns, first
    except (ValueError, TypeError):
        return None
    if not (handle := handle_in(result)) or not isinstance(value, int | float):
        return None
    named = re.search(r"\b(pie|line|bar|area|scatter)\b", question.lower())
    kind = named[1] if named else "line" if re.match(r"\d{4}-\d\d", str(label)) else "bar"
    return {"handle": handle, "kind": kind, "x": x, "y": y}
