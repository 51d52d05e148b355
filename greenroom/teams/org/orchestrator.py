"""The orchestrator is the entry point to an organization's agents, chat and data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from greenroom import Conflict, Definition, InvalidInput, NotFound, Runtime
from greenroom.base.checks import Timeout, check
from greenroom.schedules import Schedules
from greenroom.store import SqlStore
from greenroom.teams.org.agents import Agents
from greenroom.teams.org.chat.models import Answer, NewConversation, NewMessage, OpenPause, Report
from greenroom.teams.org.chat.recovery import TurnRecovery
from greenroom.teams.org.chat.service import Chat
from greenroom.teams.org.chat.speakers import folded
from greenroom.teams.org.chat.state import ChatKey
from greenroom.teams.org.chat.store import ChatStore
from greenroom.teams.org.chat.turns import TurnDriver
from greenroom.teams.org.context import ContextLoader
from greenroom.teams.org.data.sql import SqlOrgData
from greenroom.teams.org.definitions import DefinitionBuilder
from greenroom.teams.org.files import ArtifactSource, Files
from greenroom.teams.org.monitoring.advice import Advisor
from greenroom.teams.org.monitoring.alerts import Alerts
from greenroom.teams.org.monitoring.learning import Learning
from greenroom.teams.org.monitoring.monitor import Monitor
from greenroom.teams.org.monitoring.store import MonitorStore, Settings
from greenroom.teams.org.reports import read_report
from greenroom.teams.org.routing import ASSISTANT, Routing
from greenroom.teams.org.specialists import BUILT_IN_SPECIALISTS, Specialist
from greenroom.teams.org.tables import COMPONENT, organizations


class Orchestrator:
    """This serves each organization's specialists, agents, assistant and chat on one runtime.

    Use it as `async with Orchestrator(rt) as orchestrator:`, inside an open runtime's block.

    An organization is a tenant. `specialists` adds built-in agents, or replaces those of the same
    key. `tools` are for the assistant and custom agents, and `delegates` are registered agents
    that they may consult, where the runtime offers them. Every run takes its workers from the
    pool named `pool`.
    """

    def __init__(
        self,
        runtime: Runtime,
        *,
        context: ContextLoader | None = None,
        specialists: Iterable[Specialist] = (),
        artifacts: ArtifactSource = None,
        pool: str | None = None,
        tools: Sequence[str] = (),
        delegates: Sequence[str] = ("bi-lead",),
        context_tokens: int = 4000,
        query_tools: bool = True,
        questions: bool = True,
        memory: float = 86_400.0,
    ) -> None:
        if not isinstance(runtime.store, SqlStore):
            raise InvalidInput('an Orchestrator needs a store, as in Runtime(store="greenroom.db")')
        if not isinstance(pool, str | None):
            raise InvalidInput(f"pool is the name of a pool, not a {type(pool).__name__}")
        check(Timeout, memory=memory)
        self.runtime = runtime
        self.artifacts = artifacts
        self.pool = pool
        self.database = database = runtime.store.database
        self.context = context or ContextLoader(
            SqlOrgData(database, clock=runtime.clock), clock=runtime.clock
        )
        self.providers = runtime.endpoint_names
        """What `provider` may be, or `None` where a function finds endpoints."""
        by_key = {each.key: each for each in (*BUILT_IN_SPECIALISTS, *specialists)}
        if len({folded(each.name) for each in by_key.values()}) < len(by_key):
            raise InvalidInput("each specialist needs a name of its own")

        self._store = ChatStore(database, runtime.clock)
        self.schedules = Schedules(runtime)
        monitored = MonitorStore(database)
        self.settings = Settings(monitored)
        self.alerts = Alerts(monitored, self.context, runtime.clock)
        self.learning = Learning(runtime, monitored, self.context, by_key)
        self._definitions = builder = DefinitionBuilder(
            runtime,
            self.context,
            by_key,
            self.settings,
            self.learning,
            tools=tools,
            delegates=delegates,
            context_tokens=context_tokens,
            query_tools=query_tools,
            questions=questions,
            pool=pool,
        )
        self.agents = Agents(database, runtime.clock, by_key, self.providers)
        self.files = Files(artifacts, self._store)
        self._turns = TurnDriver(runtime, self.agents, self._store, builder, self.files, memory)
        self.chat = Chat(self._turns)
        self._recovery = TurnRecovery(self._turns)
        advisor = Advisor(runtime, monitored, self.context, self.agents, builder)
        self._monitor = Monitor(runtime, monitored, self.alerts, self.learning, advisor)

        # Before the tools, whose arrival lets the runtime continue interrupted runs.
        runtime.add_middleware(Routing())
        data_tools = self.context.tools(builder.scopes_of, sees_pay=builder.sees_pay)
        learning_tools = self.learning.tools(builder.specialist_of, builder.sees_pay)
        runtime.add_tools([*data_tools, *learning_tools], inherited=False)
        runtime.add_eraser(self.files.erase)
        runtime.sessions.add_eraser(self.files.erase)

    async def open(self) -> None:
        """Create the tables, take up unfinished turns, and start alerts and schedules."""
        await self.database.install(COMPONENT)
        await self._recovery.start()
        self._monitor.start()
        await self.schedules.open()

    async def close(self) -> None:
        """Leave open turns to the next process. Call it before closing the runtime."""
        await self.schedules.close()
        await self._monitor.stop()
        await self._recovery.stop()

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def organizations(self) -> Sequence[str]:
        """List the organizations that have agents, conversations, data or settings in the store."""
        await self.database.install(COMPONENT)
        return await self.database.read(organizations)

    async def context_for(self, organization: str, *, as_admin: bool = False) -> ContextLoader:
        """The loader for showing data to a person: without pay, unless they may see it."""
        shows_pay = await self.settings.shows_pay(organization, as_admin=as_admin)
        return self.context if shows_pay else self.context.without_pay()

    async def orchestrate(
        self,
        organization: str,
        message: str,
        *,
        conversation_id: str | None = None,
        sender_name: str | None = None,
    ) -> Answer:
        """Ask the assistant, which consults agents. An unknown id begins a conversation.

        A run that fails is an answer whose `status` says so, not an exception. One that waits has
        its question as the answer's text, and the conversation's next message answers it.
        """
        new = NewMessage.parse({"message": message, "sender_name": sender_name})
        if conversation_id is None:
            conversation_id = (await self.chat.create(organization)).id
        else:
            await self._store.create(ChatKey(organization, conversation_id), NewConversation())
        at = ChatKey(organization, conversation_id)
        reply = (await self._turns.wait(at, await self._answer_or_begin(at, new))).messages[1]
        return _answer(reply, conversation_id)

    async def consult(
        self,
        organization: str,
        specialist_key: str,
        query: str,
        *,
        metadata: Mapping[str, Any] | None = None,
        as_admin: bool = False,
    ) -> Answer:
        """Ask one specialist directly, outside any conversation. Cancelling this cancels the run.

        With `as_admin` it sees pay, whatever the organization lets members see.
        """
        if not isinstance(query, str) or not query.strip() or len(query) > 32_000:
            raise InvalidInput("query must be text of 1 to 32,000 characters")
        by_key = {a.specialist_key: a for a in await self.agents.list(organization, type="builtin")}
        if (agent := by_key.get(specialist_key)) is None:
            known = ", ".join(map(str, by_key))
            raise NotFound(f"there is no specialist {specialist_key!r:.60}; there are: {known}")
        if not agent.is_active:
            raise Conflict(f"{agent.name} is disabled")
        pay = await self.settings.shows_pay(organization, as_admin=as_admin)
        lead, options = await self._definitions.build(organization, agent, [agent], pay=pay)
        options["metadata"] = {**(metadata or {}), **options["metadata"]}
        result = await self.runtime.run(lead, query, **options)
        run = await self.runtime.get_run(result.run_id, tenant=organization)
        return _answer(await read_report(run, result))

    async def prepare_run(
        self, organization: str, agent: str, prompt: str, *, as_admin: bool = False
    ) -> tuple[Definition, dict[str, Any]]:
        """Return the definition and options with which `Runtime.start` runs an agent on `prompt`.

        `agent` is "assistant", a specialist's key or an agent's id. `as_admin` is as for `consult`.
        """
        everyone = await self.agents.list(organization)
        lead = next((each for each in everyone if agent in (each.id, each.specialist_key)), None)
        if lead is None and agent != ASSISTANT:
            raise NotFound(f"there is no agent {agent!r:.60}")
        if lead is not None and not lead.is_active:
            raise Conflict(f"{lead.name} is disabled")
        pay = await self.settings.shows_pay(organization, as_admin=as_admin)
        return await self._definitions.build(
            organization, lead, everyone, others=(), question=prompt, pay=pay
        )

    async def _answer_or_begin(self, at: ChatKey, new: NewMessage) -> str:
        """Returns the id of the turn that the message went to."""
        await self._turns.advance(at)  # The question may have expired, or been answered elsewhere.
        reply = (await self._store.state(at)).reply
        if reply and reply.sender_type == "assistant" and (question := _question(reply.pauses)):
            return (await self.chat.answer(*at, question.id, new.message, by=new.sender_name)).id
        return await self._turns.begin(at, new, to_assistant=True)


def _answer(report: Report, conversation_id: str | None = None) -> Answer:
    fields = {name: getattr(report, name) for name in Report.model_fields}
    if report.status == "waiting":
        fields["message"] = _waited_for(report.pauses)
    return Answer(**fields, conversation_id=conversation_id)


def _question(pauses: Sequence[OpenPause]) -> OpenPause | None:
    return next((pause for pause in pauses if pause.kind == "question"), None)


def _waited_for(pauses: Sequence[OpenPause]) -> str:
    if question := _question(pauses):
        return str(question.arguments["question"])
    return " ".join(f"{each.agent} waits for approval to call {each.tool}." for each in pauses)
