"""An analyst's turn is driven by code wherever it must not depend on a model's habits."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from greenroom import Message, Middleware, ModelReply, ModelRequest, ToolCall, Usage
from greenroom.teams.bi.names import QUERY_TOOLS, SQL_ANALYST
from greenroom.teams.bi.rows import NO_SUCH_VALUE, handle_in
from greenroom.teams.written_calls import Proceed, calling, turn_start, written_call

MAX_FAILED_QUERIES = 4
NO_QUERY = "(No query ran, so no figure above was computed from the data.)"

_REPEATS = 3
_FROM_REPLY = "sql_in_reply_"
_CORRECT_IT = "Reply with only the corrected query, in a ```sql block."
_QUERY = r"(?:\s*--[^\n]*\n)*[\s(]*(?:SELECT\b|WITH\s+\S+(?:\s+\S+)?\s*(?:AS\b|\())"
_FENCED = re.compile(r"```([^\n`]*\n)?(.*?)(?:```|\Z)", re.DOTALL)
_BARE = re.compile(rf"(?m)^(?={_QUERY})(?:[^\n;]|\n(?!\n))+")


@dataclass(frozen=True, slots=True)
class _Attempt:
    """This is a query of the current turn, and what came back."""

    call: ToolCall
    sql: str
    result: str

    @property
    def has_run(self) -> bool:
        return not self.result.startswith("Error:")

    @property
    def is_sound(self) -> bool:
        return self.has_run and f"\n{NO_SUCH_VALUE}" not in self.result


class Analysis(Middleware):
    """This middleware runs the SQL in an analyst's reply, and tells the lead what really ran.

    It keeps no state: all that it decides follows from the messages, so a resumed run agrees.
    """

    async def around_model(self, request: ModelRequest, proceed: Proceed) -> ModelReply:
        tool = QUERY_TOOLS.get(request.agent)
        if tool is None or request.is_summary or all(spec.name != tool for spec in request.tools):
            return await proceed(request)
        attempts, is_delegated = _attempts(request.messages, tool), "/" in request.agent_path
        if request.output_schema is None and (text := _settled(request, attempts, is_delegated)):
            return ModelReply(Message.assistant(text), "", Usage())
        reply = await proceed(replace(request, messages=tuple(map(_reminding, request.messages))))
        if reply.message.tool_calls or reply.finish_reason != "stop" or request.output_schema:
            return reply
        written, number = written_call(request, reply), len(request.messages)
        name, arguments = written or (tool, {"sql": sql_in(reply.message.text) or ""})
        sql = str(arguments.get("sql", ""))
        if name == tool and sql and _same(sql) not in {_same(each.sql) for each in attempts}:
            if not _FENCED.sub("", reply.message.text, count=1).strip():
                # Shown its query twice, a model would write the next one twice.
                reply = replace(reply, message=replace(reply.message, content=""))
            return calling(reply, f"{_FROM_REPLY}{number}", tool, arguments)
        if is_delegated and (note := _note_for_the_lead(reply.message.text, attempts)):
            message = replace(reply.message, content=f"{reply.message.text}\n\n{note}")
            return replace(reply, message=message)
        return reply


def sql_in(text: str) -> str | None:
    """Return the last query that a reply has in a code block, or else on lines of its own."""
    blocks = [
        first + rest if re.match(_QUERY, first, re.IGNORECASE) else re.sub(r"(?i)^sql\s", "", rest)
        for first, rest in _FENCED.findall(text)
    ]
    queries = [block for block in blocks if re.match(_QUERY, block, re.IGNORECASE)]
    found = queries or _BARE.findall(text)
    return found[-1].strip() if found else None


def _reminding(message: Message) -> Message:
    """Ask again for a bare query after a failed one, or a small model explains at length first."""
    if (message.call_id or "").startswith(_FROM_REPLY) and message.text.startswith("Error:"):
        return replace(message, content=f"{message.text}\n\n{_CORRECT_IT}")
    return message


def _attempts(messages: Sequence[Message], tool: str) -> list[_Attempt]:
    start = turn_start(messages)
    results = {message.call_id: message.text for message in messages[start:]}
    return [
        _Attempt(call, sql, results.get(call.id, "Error:"))
        for message in messages[start:]
        for call in message.tool_calls
        if call.name == tool and isinstance(sql := json.loads(call.arguments).get("sql"), str)
        if sql.strip()
    ]


def _settled(request: ModelRequest, attempts: Sequence[_Attempt], is_delegated: bool) -> str | None:
    """Return the analyst's answer where it takes no request to know it."""
    if not attempts or (last := attempts[-1]).call.id != request.messages[-1].call_id:
        return None
    # Calls of one reply are one try, since none was written with another's error in view.
    ids = {attempt.call.id: attempt.has_run for attempt in attempts}
    tries = [[ids[c.id] for c in m.tool_calls if c.id in ids] for m in request.messages]
    recent = [any(ran) for ran in tries if ran][-MAX_FAILED_QUERIES:]
    if len(recent) == MAX_FAILED_QUERIES and not any(recent):
        return f"I gave up after {MAX_FAILED_QUERIES} queries in a row failed. {last.result}"
    is_stuck = len(recent) >= _REPEATS and len({_same(a.sql) for a in attempts[-_REPEATS:]}) == 1
    if is_stuck and last.has_run and request.agent == SQL_ANALYST:  # The other one turns pages.
        return last.result
    # A spreadsheet's result may come with a doubt that the analyst has to put to the user.
    is_final = last.call.id.startswith(_FROM_REPLY) and request.agent == SQL_ANALYST
    if is_final and is_delegated and last.is_sound:
        # What it wrote before it had seen any rows would be a guess.
        has_findings = any(attempt.is_sound for attempt in attempts[:-1])
        return f"{request.messages[-2].text}\n\n{last.result}" if has_findings else last.result
    return None


def _note_for_the_lead(text: str, attempts: Sequence[_Attempt]) -> str | None:
    if not attempts:
        return NO_QUERY
    if not (last := attempts[-1]).has_run:
        failure = "" if last.result in text else f" {last.result}"
        ran_before = any(attempt.has_run for attempt in attempts)
        return f"The last query failed.{failure}" + ("" if ran_before else f"\n{NO_QUERY}")
    handle = handle_in(last.result)
    return f"(Its handle is {handle}.)" if handle and handle not in text else None


def _same(sql: str) -> str:
    return "".join(sql.split()).rstrip(";")
