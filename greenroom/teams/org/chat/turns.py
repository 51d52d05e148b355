"""`TurnDriver` takes a turn from reply to reply.

All of a turn's state is in the store, and each step may be repeated, by any process: a reply's run
has an idempotency key, and a reply changes only from the revision that was read.
"""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_json

from greenroom import (
    Conflict,
    InvalidInput,
    LimitReached,
    NotFound,
    Refused,
    Run,
    Runtime,
    Scope,
    log_error,
)
from greenroom.teams.org.agents import Agents
from greenroom.teams.org.chat.models import AgentFailure, ChatMessage, NewMessage, Report, Turn
from greenroom.teams.org.chat.state import ChatKey, ChatState
from greenroom.teams.org.chat.store import ChatStore
from greenroom.teams.org.definitions import DefinitionBuilder
from greenroom.teams.org.files import Files, describe
from greenroom.teams.org.memory import REMEMBERED_MESSAGES, recall
from greenroom.teams.org.reports import read_report


@dataclass(eq=False)
class TurnDriver:
    """The driver starts a run for each reply of a turn, and records what the run gives."""

    runtime: Runtime
    agents: Agents
    store: ChatStore
    definitions: DefinitionBuilder
    files: Files
    memory: float
    is_open: bool = False
    _tasks: set[asyncio.Task[None]] = field(default_factory=set)
    _followed: set[str] = field(default_factory=set)

    async def close(self) -> None:
        self.is_open = False
        self.store.changes.notify_all()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def check_open(self) -> None:
        if not self.is_open:
            raise Refused("the orchestrator is not open; use `async with Orchestrator(rt)`")

    async def begin(self, key: ChatKey, new: NewMessage, *, to_assistant: bool = False) -> str:
        await self.advance(key)  # The last turn may have ended elsewhere.
        try:
            attached = tuple([describe(await self.files.get(*key, n)) for n in new.attachments])
        except NotFound as error:
            raise InvalidInput(f"attachments: {error}") from None
        everyone = None if to_assistant else await self.agents.list(key.organization)
        turn_id = _id_of(key, new)
        await self.store.begin_turn(
            key,
            turn_id,
            lambda r: r.begin(turn_id, new, attached, everyone, self.definitions.reads_files),
        )
        # The message is safe, so neither a caller that leaves nor an error may end its turn.
        await asyncio.wait([self.advance_soon(key)])
        return turn_id

    async def steer(self, key: ChatKey, new: NewMessage) -> str:
        """Give a message to the reply that is being written, or else begin a turn with it."""
        id, refused_by = _id_of(key, new), None
        while True:
            await self.advance(key)
            state = await self.store.state(key)
            for each in await self.store.latest(key, REMEMBERED_MESSAGES):
                if id in (each.id, *(follow_up.id for follow_up in each.follow_ups)):
                    return each.turn_id
            if (reply := state.reply) is None:
                return await self.begin(key, new)
            state.check_follow_up(new, await self.agents.list(key.organization))
            if (run := await self._find_run(key, state)) is None:
                continue  # It was opened just now.
            try:
                await run.send(new.message, by=new.sender_name, message_id=id)
                return reply.turn_id
            except Conflict:  # The run has just ended, unless somebody is still cancelling it.
                if refused_by == run.id:
                    raise
                refused_by = run.id

    async def retry(self, key: ChatKey) -> str:
        await self.advance(key)
        if not (last := await self.store.latest(key, 1)):
            raise Conflict("this conversation has no reply to retry")
        await self.store.change(key, lambda state: state.retry(last[0]))
        await asyncio.wait([self.advance_soon(key)])
        return last[0].turn_id

    async def wait(self, key: ChatKey, turn_id: str) -> Turn:
        await self.advance(key)
        while True:
            changed = self.store.watch(key)
            if (turn := await self.store.turn(key, turn_id)).status != "working":
                return turn
            self.check_open()
            await changed()
            self.check_open()

    async def stop(self, key: ChatKey) -> None:
        self.check_open()
        if (await self.store.state(key)).reply is not None:
            await self.store.change(key, ChatState.stop)
            await self.advance(key)

    async def advance(self, key: ChatKey, *, follow: bool = True) -> None:
        """Bring a conversation up to date with its runs. To `follow` is to do so again later."""
        self.check_open()
        while (reply := (state := await self.store.state(key)).reply) is not None:
            try:
                run = await self._find_run(key, state)
                if run is None and not state.is_stopping:
                    run, follow = await self._start_run(key, state, reply), True
            except (Conflict, InvalidInput, LimitReached, NotFound) as refusal:
                who, why = str(reply.sender_name), str(refusal)
                error = AgentFailure(agent=who, kind="unavailable", message=why)
                failed = state.continued(Report(status="failed", error=error))
                await self._record(key, reply, failed)
                continue
            if run is None:
                await self._record(key, reply, state.continued(Report(status="cancelled")))
                continue
            report = await self._report(key, run, state, reply)
            if all(getattr(reply, name) == value for name, value in report) and reply.is_open:
                if follow and report.status == "writing" and run.id not in self._followed:
                    self._followed.add(run.id)
                    self.advance_soon(key, after=run)
                return
            is_open = await self._record(key, reply, report)
            if not is_open and report.status in ("writing", "waiting"):
                await run.cancel()  # The turn was stopped while this run was being started.

    async def try_advance(
        self, key: ChatKey, *, follow: bool = True, after: Run[Any] | None = None
    ) -> None:
        """Advance where nobody could be told of an error, once the run `after` has settled."""
        try:
            if after is not None:
                await self._settled(after)
            await self.advance(key, follow=follow)
        except Refused:
            pass  # The conversation is gone, or this process is shutting down.
        except Exception as error:
            log_error("a turn is delayed", error, tenant=key.organization)

    def advance_soon(self, key: ChatKey, after: Run[Any] | None = None) -> asyncio.Task[None]:
        task = asyncio.create_task(self.try_advance(key, after=after))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _settled(self, run: Run[Any]) -> None:
        try:
            await run.result()
        finally:
            self._followed.discard(run.id)

    async def _record(self, key: ChatKey, reply: ChatMessage, report: Report) -> bool:
        """Returns whether the reply is still open."""
        everyone = await self.agents.list(key.organization)
        with suppress(NotFound):
            state = await self.store.change(
                key, lambda state: state.record(reply, report, everyone)
            )
            return state.reply is not None and state.reply.id == reply.id
        return False

    async def _report(
        self, key: ChatKey, run: Run[Any], state: ChatState, reply: ChatMessage
    ) -> Report:
        if state.is_stopping:
            await run.cancel()
        if (result := (await run.info()).result) is None:
            kept = {name: getattr(reply, name) for name in ("answered", "follow_ups", "reasoning")}
            return Report(status="writing", run_id=run.id, **kept)
        made = await self.files.of_run(Scope(*key, run.id))
        report = await read_report(run, result)
        return state.continued(report.model_copy(update={"artifacts": made}))

    async def _find_run(self, key: ChatKey, state: ChatState) -> Run[Any] | None:
        assert state.reply is not None
        tenant, run_id = key.organization, state.reply.run_id
        if run_id is None:  # A process may have started one, and died before it could say so.
            recent = await self.runtime.list_runs(tenant=tenant, session=key.conversation, limit=3)
            keys = {state.run_key, f"retry:{state.retried and state.retried.run_id}"}
            run_id = next((r.id for r in recent if r.idempotency_key in keys), None)
        return None if run_id is None else await self.runtime.get_run(run_id, tenant=tenant)

    async def _start_run(self, key: ChatKey, state: ChatState, reply: ChatMessage) -> Run[Any]:
        everyone = await self.agents.list(key.organization)
        agent = next((a for a in everyone if a.id == reply.agent_id and a.is_active), None)
        if agent is None and reply.agent_id is not None:
            raise Conflict(f"{reply.sender_name} has been disabled or deleted")
        earlier = await self.store.latest(key, REMEMBERED_MESSAGES, str(reply.position))
        names = [f.name for each in earlier if each.sender_type == "user" for f in each.artifacts]
        files = await self.files.viewable(*key, names) if names else {}
        earlier += filter(None, [state.retried])  # For its follow-ups.
        history, prompt = recall(earlier, reply, self.memory, files)
        others = [other for other in state.present(everyone) if other is not agent]
        question = next(each for each in earlier if each.id == reply.turn_id).message
        lead, options = await self.definitions.build(
            key.organization, agent, everyone, others=others, question=question
        )
        if state.retried and (continued := await self._continue_run(key, state.retried, options)):
            return continued
        # The session's own history would show one agent the data that another had looked up.
        options.update(session=key.conversation, remember=False, history=history)
        options.update(idempotency_key=state.run_key)
        return await self.runtime.start(lead, prompt, **options)

    async def _continue_run(
        self, key: ChatKey, failed: Report, options: Mapping[str, Any]
    ) -> Run[Any] | None:
        """Retry a run that has work to keep, unless its agents or their access have changed."""
        if failed.run_id is not None and failed.tool_calls:
            with suppress(Conflict, NotFound):  # It gave an empty reply, or has been deleted.
                run = await self.runtime.get_run(failed.run_id, tenant=key.organization)
                if to_json((await run.info()).metadata) == to_json(options["metadata"]):
                    return await run.retry()
        return None


def _id_of(key: ChatKey, new: NewMessage) -> str:
    # With the sender, or one of two people who chose the same key would lose a message.
    name = new.idempotency_key and repr((*key, new.sender_name, new.idempotency_key))
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name) if name else uuid.uuid4())
