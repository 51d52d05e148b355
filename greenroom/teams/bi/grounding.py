"""Grounding names the queries that an answer rests on, and checks its figures against them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from greenroom import (
    Middleware,
    ModelReply,
    ModelRequest,
    Refused,
    Runtime,
    Scope,
    Source,
    facts,
)
from greenroom.teams.bi.artifacts import ArtifactStore
from greenroom.teams.bi.briefing import date_and_notes
from greenroom.teams.bi.calls import Lookup
from greenroom.teams.bi.figures import Figure, Numbers, figures_in, warning
from greenroom.teams.bi.names import LEAD, QUERY_TOOLS
from greenroom.teams.bi.rows import Rows, handle_in
from greenroom.teams.written_calls import Proceed, turn_start
from greenroom.tools import in_thread

_HANDLE = re.compile(r"\bresult-\d+\b")
_ECHOES = ("task", "write_report", "draw_chart")
"""These tools return what a model wrote, so they are no evidence for it."""


@dataclass(frozen=True, slots=True)
class _Query:
    """This is a query that ran, with the text that its agent was shown."""

    agent_path: str
    source: Source
    result: str


@dataclass(slots=True)
class _Evidence:
    """This is what an agent and its sub-agents read in a run, without what they wrote."""

    queries: list[_Query] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    handles_used: set[str] = field(default_factory=set)


class Grounding(Middleware):
    """This middleware gives the team's final answer its sources, and names unsupported figures.

    It reads the run's journal, and makes no request.
    """

    def __init__(self, runtime: Runtime, stores: Lookup[ArtifactStore]) -> None:
        self._runtime = runtime
        self._stores = stores

    async def around_model(self, request: ModelRequest, proceed: Proceed) -> ModelReply:
        reply = await proceed(request)
        answers_the_caller = request.agent == LEAD or request.agent_path in QUERY_TOOLS
        if not answers_the_caller or request.is_summary or reply.message.tool_calls:
            return reply
        scope, text = request.scope, reply.message.text
        run = await self._runtime.get_run(str(scope.run_id), tenant=scope.tenant)
        evidence = _evidence(await run.entries(), request.agent_path)
        start = turn_start(request.messages)
        # A follow-up may be answered from an earlier turn's results.
        earlier = [m.text for m in request.messages[: start + 1] if m.role != "assistant"]
        sources, missing = await in_thread(partial(self._check, scope, text, evidence, earlier))
        if missing and request.agent == LEAD and request.output_schema is None:
            message = replace(reply.message, content=f"{text}\n\n{warning(missing)}")
            reply = replace(reply, message=message)
        return replace(reply, sources=sources)

    async def given(self, scope: Scope) -> list[str]:
        """Return what a run has been told, other than results: the request, answers and notes."""
        run = await self._runtime.get_run(str(scope.run_id), tenant=scope.tenant)
        entries = await run.entries()
        starts = [entry for entry in entries if isinstance(entry.fact, facts.ConversationStarted)]
        [root, *_] = starts
        assert isinstance(root.fact, facts.ConversationStarted)
        return [root.fact.prompt.text, *_evidence(entries, root.agent_path or "").texts]

    def _check(
        self, scope: Scope, answer: str, evidence: _Evidence, earlier: Sequence[str]
    ) -> tuple[tuple[Source, ...], list[Figure]]:
        """Return the queries that the answer rests on, and its figures that nothing supports.

        It rests on each analyst's last query, on any whose handle was used, and on any other
        that alone holds one of its figures.
        """
        named = evidence.handles_used | set(_HANDLE.findall(answer))
        last = {query.agent_path: query for query in evidence.queries}.values()
        kept = {*last, *(query for query in evidence.queries if query.source.handle in named)}
        missing = figures_in(answer)
        latest_first = evidence.queries[::-1]
        for query in sorted(latest_first, key=lambda query: query not in kept):
            if len(left := _not_in([query.result], missing)) < len(missing):
                kept.add(query)
            missing = left
        # A constant in a query, such as a year or a LIMIT, says what was counted.
        asked = [query.source.query for query in evidence.queries if query in kept]
        missing = _not_in([*earlier, *evidence.texts, *asked], missing)
        for query in evidence.queries:
            if missing and len(left := self._not_stored(scope, query, missing)) < len(missing):
                kept.add(query)
                missing = left
        return tuple(query.source for query in evidence.queries if query in kept), missing

    def _not_stored(self, scope: Scope, query: _Query, figures: list[Figure]) -> list[Figure]:
        """Look in the whole result, of which the model was shown only the first rows."""
        if query.source.handle and (store := self._stores(scope)):
            with suppress(Refused):  # It has expired, or been erased.
                rows = Rows.load(store, scope, query.source.handle).rows
                return _not_in([str(cell) for row in rows for cell in row], figures)
        return figures


def _not_in(texts: Sequence[str], figures: list[Figure]) -> list[Figure]:
    numbers = Numbers(texts if figures else ())
    return [figure for figure in figures if figure not in numbers]


def _evidence(entries: Sequence[facts.Entry], path: str) -> _Evidence:
    evidence, sql_of = _Evidence(), dict[tuple[str, str], object]()
    for entry in entries:
        fact, agent = entry.fact, entry.agent_path or ""
        if not f"{agent}/".startswith(f"{path}/"):
            continue
        if isinstance(fact, facts.ToolStarted):
            sql_of[agent, fact.call_id] = fact.arguments.get("sql")
            evidence.handles_used.update(_HANDLE.findall(str(fact.arguments)))
        elif (
            isinstance(fact, facts.ToolFinished)
            and fact.outcome == "ok"
            and fact.tool not in _ECHOES
        ):
            sql = sql_of.get((agent, fact.call_id))
            if fact.tool in QUERY_TOOLS.values() and isinstance(sql, str) and sql.strip():
                source = Source(sql.strip(), handle_in(fact.text))
                evidence.queries.append(_Query(agent, source, fact.text))
            else:
                evidence.texts.append(fact.text)
        elif isinstance(fact, facts.ConversationStarted) and agent != path:
            evidence.texts.append(date_and_notes(fact.instructions))  # An answer may quote these.
    return evidence
