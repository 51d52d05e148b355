"""A report says what a run did. It is read from the journal, never from a model's words."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from greenroom import Pause, Run, RunError, RunResult, ToolCall, facts
from greenroom.teams.org.chat.models import (
    AgentFailure,
    AnsweredPause,
    AnswerSource,
    FollowUp,
    OpenPause,
    Report,
    ToolUse,
)
from greenroom.teams.org.faults import shown_error
from greenroom.teams.org.routing import BY_EXPERTISE, METADATA_KEY, TASK


async def read_report(run: Run[Any], result: RunResult[Any]) -> Report:
    info = await run.info()
    journal = _Journal(info.agent, info.metadata[METADATA_KEY]["agents"], await run.entries())
    failures = () if result.status == "cancelled" else journal.failures()
    (status, message), error = journal.outcome(result, failures), result.error
    if status == "completed" and not message.strip():
        status, message = "failed", ""
        error = RunError("empty_reply", "the model's reply was empty", True)
    return Report(
        message=message,
        status=status,
        run_id=run.id,
        agents_consulted=tuple(dict.fromkeys(map(journal.name, journal.children))),
        routed_by=journal.routed_by(),
        tool_calls=tuple(journal.tool_uses()),
        context_used=tuple(dict.fromkeys(journal.scopes_shown())),
        failures=failures,
        error=journal.failure(info.agent, error) if error else None,
        pauses=tuple(map(journal.pause, result.pauses)),
        answered=tuple(journal.answered()),
        follow_ups=journal.progress.follow_ups,
        reasoning=journal.progress.reasoning,
        sources=tuple(journal.sources()),
    )


class Progress:
    """This is what the agent that was addressed has thought and been told, as its run goes on."""

    def __init__(self) -> None:
        self.reasoning = ""
        self._follow_ups: dict[str, FollowUp] = {}
        self._said = ""

    @property
    def follow_ups(self) -> tuple[FollowUp, ...]:
        return tuple(self._follow_ups.values())

    def add(self, path: str | None, fact: object) -> bool:
        """Take in the run's next fact, and return whether anything changed."""
        if "/" in (path or ""):
            return False
        if type(fact) is facts.ModelReplied:
            self._said = "" if fact.message.tool_calls else fact.message.text
            self.reasoning = "\n\n".join(filter(None, (self.reasoning, fact.reasoning)))
            return bool(fact.reasoning)
        if isinstance(fact, facts.MessageReceived):
            text = fact.message.text
            self._follow_ups[fact.id] = FollowUp(id=fact.id, message=text, sender_name=fact.by)
        elif isinstance(fact, facts.MessagesRead):
            for id in filter(self._follow_ups.__contains__, fact.ids):
                read, self._said = {"is_read": True, "after": self._said}, ""
                self._follow_ups[id] = self._follow_ups[id].model_copy(update=read)
        return isinstance(fact, facts.MessageReceived | facts.MessagesRead)


class _Journal:
    """These are one run's facts, indexed by agent and by tool call."""

    def __init__(self, root: str, roles: Mapping[str, Any], entries: Sequence[facts.Entry]) -> None:
        self._root = root
        self._roles = roles
        self._started: dict[str, facts.ConversationStarted] = {}
        self._finished: dict[str, facts.ConversationFinished] = {}
        self._last_words: dict[str, str] = {}
        self._calls: list[tuple[str, ToolCall]] = []
        self._arguments: dict[tuple[str, str], Any] = {}
        self._results: dict[tuple[str, str], facts.ToolFinished] = {}
        self._sources: dict[str, Sequence[Any]] = {}
        self._pauses: dict[str, Pause] = {}
        self._pause_answers: list[facts.PauseAnswered] = []
        self.progress = Progress()
        for entry in entries:
            path = entry.agent_path or ""
            self.progress.add(path, entry.fact)
            match fact := entry.fact:
                case facts.ConversationStarted():
                    self._started[path] = fact
                case facts.ConversationFinished():
                    self._finished[path] = fact
                case facts.ModelReplied(message):
                    self._last_words[path], self._sources[path] = message.text, fact.sources
                    self._calls += [(path, call) for call in message.tool_calls]
                case facts.ToolStarted():  # A person may have changed them.
                    self._arguments[path, fact.call_id] = to_jsonable_python(fact.arguments)
                case facts.ToolFinished():
                    self._results[path, fact.call_id] = fact
                case facts.PauseOpened():
                    self._pauses[fact.pause.id] = fact.pause
                case facts.PauseAnswered():
                    self._pause_answers.append(fact)
        self.children = [path for path, started in self._started.items() if started.parent]

    def name(self, path: str) -> str:
        return str(self._role(path).get("name", self._handle(path)))

    def routed_by(self) -> Any:
        if not self.children:
            return None
        first = self._started[self.children[0]].call_id or ""
        return "expertise" if first.startswith(BY_EXPERTISE) else "model"

    def tool_uses(self) -> Iterator[ToolUse]:
        for path, call in self._calls:
            result = self._results.get((path, call.id))
            yield ToolUse(
                agent=self.name(path),
                agent_path=path,
                tool=call.name,
                arguments=self._arguments.get((path, call.id)) or json.loads(call.arguments),
                outcome=result.outcome if result else "pending",
            )

    def scopes_shown(self) -> Iterator[str]:
        for path in self._started:
            if path in self._last_words:  # Otherwise no model has read its briefing.
                yield from self._role(path).get("scopes", ())
        for use in self.tool_uses():
            if use.tool in ("org_query", "org_totals") and use.outcome == "ok":
                yield use.arguments["scope"]

    def failures(self) -> tuple[AgentFailure, ...]:
        """An agent that failed, and then answered the same prompt, is not among them."""
        failed: dict[tuple[str, str], AgentFailure] = {}
        children = {(s.parent, s.call_id): path for path, s in self._started.items()}
        for path, call in self._calls:
            result, asked = self._results.get((path, call.id)), json.loads(call.arguments)
            if call.name != TASK or result is None:
                continue
            handle, child = str(asked.get("subagent_type")), children.get((path, call.id))
            key = handle, str(asked.get("prompt"))
            if result.outcome == "ok":
                failed.pop(key, None)
            elif child in self._finished and (error := self._finished[child].error):
                failed[key] = self.failure(child, error)
            elif handle in self._roles and handle != self._root:
                failed[key] = self.failure(handle, RunError("not_started", result.text))
        return tuple({each.agent: each for each in failed.values()}.values())

    def outcome(self, result: RunResult[Any], failures: Sequence[AgentFailure]) -> tuple[Any, str]:
        """The status and the text. Code says what is missing, whether or not a model did."""
        if result.status in ("waiting", "cancelled"):
            return result.status, ""
        gaps = [f"{each.agent} gave no answer ({each.kind})" for each in failures]
        if result.error is None:
            text = str(result.output)
        elif result.error.kind == "truncated" and (text := self._last_words[self._root]):
            gaps.append("it was cut off at the limit of tokens")
        elif text := "\n\n".join(self._answers()):
            gaps.append(f"the answers could not be combined ({result.error.kind})")
        else:
            return "failed", ""
        if not gaps:
            return "completed", text
        return "partial", f"{text}\n\nThis answer is partial: {'; '.join(gaps)}.".lstrip()

    def failure(self, path: str, error: RunError) -> AgentFailure:
        return AgentFailure(
            agent=self.name(path),
            kind=error.kind,
            message=shown_error(error.kind, error.message),
            retryable=error.retryable,
        )

    def pause(self, pause: Pause) -> OpenPause:
        expiry = None if pause.expires_at is None else datetime.fromtimestamp(pause.expires_at, UTC)
        return OpenPause(
            id=pause.id,
            kind=pause.kind,
            agent=self.name(pause.agent_path),
            tool=pause.tool,
            arguments=to_jsonable_python(pause.arguments),
            expires_at=expiry,
        )

    def answered(self) -> Iterator[AnsweredPause]:
        for answer in self._pause_answers:
            pause = self._pauses[answer.pause_id]
            yield AnsweredPause(
                kind=pause.kind,
                agent=self.name(pause.agent_path),
                tool=pause.tool,
                arguments=to_jsonable_python(answer.arguments or pause.arguments),
                decision=answer.decision,
                text=answer.text,
                by=answer.by,
            )

    def sources(self) -> Iterator[AnswerSource]:
        """Those of each agent's last reply, since the one that was addressed may have none."""
        for source in dict.fromkeys(each for some in self._sources.values() for each in some):
            yield AnswerSource(query=source.query, handle=source.handle)

    def _answers(self) -> Iterator[str]:
        for path in self.children:
            end = self._finished.get(path)
            if self._started[path].parent == self._root and end and end.output:
                yield f"{self.name(path)}: {end.output}"

    def _handle(self, path: str) -> str:
        return self._started[path].definition.name if path in self._started else path

    def _role(self, path: str) -> Mapping[str, Any]:
        role: Mapping[str, Any] = self._roles.get(self._handle(path), {})
        return role
