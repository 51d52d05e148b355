"""A recording is a finished run, kept as a regression test that needs no model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, Unpack

from pydantic import TypeAdapter, ValidationError

from greenroom.base.errors import InvalidInput, explain
from greenroom.base.results import RunResult
from greenroom.base.scope import Scope
from greenroom.llm import facts
from greenroom.llm.answers import Answer, Approve, Deny
from greenroom.runs.handle import Run
from greenroom.runtime.options import RuntimeOptions
from greenroom.runtime.runtime import Runtime
from greenroom.testing.player import Exchange, Player, exchanges_in


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A recording holds a run's prompts, replies and tool results. Read it before you commit it.

    (await Recording.of(run)).save("refund.json")
    await Recording.load("refund.json").replay(definitions=[desk], tools=[refund])
    """

    request: facts.RunStarted
    scope: Scope
    exchanges: tuple[Exchange, ...]
    results: tuple[tuple[str, facts.ToolFinished], ...]
    answers: tuple[tuple[str, str, facts.PauseAnswered], ...]
    """By agent path and call id."""
    result: RunResult[Any]

    @classmethod
    async def of(cls, run: Run[Any]) -> Self:
        info, entries = await run.info(), await run.entries()
        if info.result is None or info.status == "cancelled":
            raise InvalidInput(f"run {run.id} is {info.status}, so it cannot be replayed")
        request = entries[0].fact
        assert isinstance(request, facts.RunStarted)
        told = [(str(entry.agent_path), entry.fact) for entry in entries]
        if info.session is not None and any(isinstance(f, facts.HistoryCompacted) for _, f in told):
            raise InvalidInput(f"run {run.id} compacted its session, which is not recorded with it")
        if any(_was_compacted_early(fact) for _, fact in told):
            raise InvalidInput(f"run {run.id} summarised or cleared history, so cannot be replayed")
        if any(isinstance(f, facts.MessageReceived | facts.ToolDetached) for _, f in told):
            raise InvalidInput(
                f"run {run.id} had messages or background work, whose timing is not recorded"
            )
        calls = {f.pause.id: f.call_id for _, f in told if isinstance(f, facts.PauseOpened)}
        return cls(
            request=request,
            scope=Scope(info.tenant, info.session, metadata=info.metadata),
            exchanges=tuple(exchanges_in(request, told)),
            results=tuple((path, f) for path, f in told if isinstance(f, facts.ToolFinished)),
            answers=tuple(
                (path, calls[f.pause_id], f)
                for path, f in told
                if isinstance(f, facts.PauseAnswered)
            ),
            result=info.result,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            return TypeAdapter(cls).validate_json(Path(path).read_text("utf-8-sig"))
        except ValidationError as error:
            raise InvalidInput(f"{path} is not a recording: {explain(error)}") from None

    def save(self, path: str | os.PathLike[str]) -> None:
        adapter = TypeAdapter(type(self))
        Path(path).write_bytes(adapter.dump_json(self, indent=1, exclude_defaults=True))

    async def replay(
        self, *, run_tools: bool = False, output_type: Any = None, **options: Unpack[RuntimeOptions]
    ) -> RunResult[Any]:
        """Repeat the run on a runtime with these options, and fail at the first difference.

        Tools give their recorded results, unless `run_tools` is set.
        """
        player = Player(self.exchanges, self.results)
        options["model"] = player
        if not run_tools:
            options["middleware"] = [*options.get("middleware", ()), player]
        asked, scope = self.request, self.scope
        async with Runtime(**options) as rt:
            run = await rt.start(
                asked.agent,
                asked.prompt.content,
                tenant=scope.tenant,
                session=scope.session,
                metadata=scope.metadata,
                history=asked.history,
                budget=asked.budget,
                tools=asked.tools,
                output_type=output_type,
                definitions=[each for each in asked.definitions if each.name not in rt.registry],
            )
            while await self._answer_a_pause(run):
                pass
            result, ended = await run.result(), (await run.info()).result
        player.check()
        assert ended is not None
        if (ended.status, ended.output) != (self.result.status, self.result.output):
            raise AssertionError(f"the run ended as {ended}, and was recorded as {self.result}")
        return result

    async def _answer_a_pause(self, run: Run[Any]) -> bool:
        open_ids = {pause.id for pause in (await run.result()).pauses}
        answers = {(path, call_id): answer for path, call_id, answer in self.answers}
        for entry in await run.entries():
            fact = entry.fact
            if not (isinstance(fact, facts.PauseOpened) and fact.pause.id in open_ids):
                continue
            if answer := answers.get((fact.pause.agent_path, fact.call_id)):
                await run.answer(fact.pause.id, _as_given(answer), by=answer.by)
                return True
        return False


def _as_given(answer: facts.PauseAnswered) -> Answer:
    if answer.decision == "answered":
        return answer.text
    return Approve(answer.arguments) if answer.decision == "approved" else Deny(answer.text)


def _was_compacted_early(fact: facts.Fact) -> bool:
    is_cleared = isinstance(fact, facts.HistoryCompacted) and fact.cleared > 0
    return is_cleared or isinstance(fact, facts.HistorySummarised)
