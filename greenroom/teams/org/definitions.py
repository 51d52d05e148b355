"""This module turns an organization's agents into the definitions of one run."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

from greenroom import Definition, InvalidInput, ModelSettings, Runtime, ToolContext, log_error
from greenroom.teams.org import prompts
from greenroom.teams.org.chat.speakers import experts, folded
from greenroom.teams.org.context import TOOL_NAMES, Briefing, ContextLoader
from greenroom.teams.org.models import DEFAULT_PROVIDER, OrgAgent
from greenroom.teams.org.monitoring.learning import LEARNING_TOOL_NAMES, Learning
from greenroom.teams.org.monitoring.store import Settings
from greenroom.teams.org.routing import ASSISTANT, METADATA_KEY, shows_pay
from greenroom.teams.org.specialists import Specialist

ASK_USER = "ask_user_question"
MAX_FALLBACK_AGENTS = 4

_EVERYDAY_WORDS = re.compile(r"(?i)\b(teams?|people|staff)\b")
_ABOUT_A_WORD = re.compile(r"(?i)\b(mean|stand for|in general|what(['\u2019]s| is) an?)\b")


class DefinitionBuilder:
    """This builds the definitions of a run: each agent's prompt, data, tools and delegates."""

    def __init__(
        self,
        runtime: Runtime,
        context: ContextLoader,
        specialists: Mapping[str, Specialist],
        settings: Settings,
        learning: Learning,
        *,
        tools: Sequence[str],
        delegates: Sequence[str],
        context_tokens: int,
        query_tools: bool,
        questions: bool,
        pool: str | None,
    ) -> None:
        if isinstance(tools, str) or isinstance(delegates, str):
            raise InvalidInput("tools and delegates are lists of names")
        self._registry = runtime.registry
        self._context = context
        self._specialists = specialists
        self._settings = settings
        self._learning = learning
        self._tools = tuple(tools)
        self._delegates = tuple(delegates)
        self._context_tokens = context_tokens
        self._pool = pool
        self._query_tools = (*TOOL_NAMES, *LEARNING_TOOL_NAMES) if query_tools else ()
        self._question_tools = (ASK_USER,) if questions else ()
        self._by_handle = {each.handle: each for each in specialists.values()}
        for each in specialists.values():
            context.resolve(each.context_scopes)

    def specialist_of(self, context: ToolContext[Any]) -> Specialist | None:
        """The calling specialist, told by a name that no custom agent can take."""
        return self._by_handle.get(context.agent_path.rpartition("/")[2].partition("#")[0])

    def scopes_of(self, context: ToolContext[Any]) -> Collection[str]:
        specialist = self.specialist_of(context)
        return specialist.context_scopes if specialist else ()

    def sees_pay(self, context: ToolContext[Any]) -> bool:
        return shows_pay(context.metadata)

    async def build(
        self,
        organization: str,
        lead: OrgAgent | None,
        everyone: Sequence[OrgAgent],
        *,
        others: Sequence[OrgAgent] | None = None,
        question: str = "",
        pay: bool | None = None,
    ) -> tuple[Definition, dict[str, Any]]:
        """The lead's definition, or with `None` the assistant's, and the options of its run.

        `others` are the rest of a conversation. Outside one, there is nobody to ask questions.
        `pay` is whether the agents see pay. By default they do if every member may.
        """
        active = [agent for agent in everyone if agent.is_active]
        first = [lead] if lead else [agent for agent in active if agent.can_be_orchestrated]
        consults = any(agent.can_call_built_in_agents for agent in first)
        built_in = [agent for agent in active if agent.is_system_provided and consults]
        involved = list({agent.id: agent for agent in (*first, *built_in)}.values())
        handles = self._handles(involved)
        if pay is None:
            pay = await self._settings.shows_pay(organization, as_admin=False)
        briefings = await self._briefings(organization, involved, pay=pay)

        consulting = self._task([handles[agent.id] for agent in built_in])
        definitions, roles = {}, {}
        for agent in involved:
            briefing, handle = briefings[agent.specialist_key], handles[agent.id]
            present = others if agent is lead else None
            definitions[handle] = self._define(agent, handle, briefing, consulting, present)
            roles[handle] = {
                "name": agent.name,
                "provider": agent.provider,
                "has_context": briefing is not None,
                "scopes": briefing.scopes_used if briefing and agent.is_system_provided else (),
            }
        options: dict[str, Any] = {"tenant": organization, "pool": self._pool}
        if lead is None:
            routes = self._task([handles[agent.id] for agent in first])
            tools = (*routes, *self._tools, *self._question_tools)
            root = Definition(name=ASSISTANT, prompt=prompts.ASSISTANT, tools=tools)
            roles[ASSISTANT] = {"name": prompts.ASSISTANT_NAME}
        else:
            root = definitions.pop(handles[lead.id])
            # Middleware does this too, but a process that continues the run may have none.
            options["endpoints"] = () if lead.provider == DEFAULT_PROVIDER else (lead.provider,)
        matched = [] if lead else self._experts(question, first)
        notes = {
            "agents": roles,
            "fallback": [handles[agent.id] for agent in matched],
            "pay": pay,
            # The assistant sees no data, so its own answer to such a question would be a guess.
            "needs_data": bool(matched and self._experts(_questions_in(question), matched)),
        }
        options.update(definitions=list(definitions.values()), metadata={METADATA_KEY: notes})
        return root, options

    def reads_files(self, agent: OrgAgent) -> bool:
        """Whether it can open an attachment, by itself or through the BI team."""
        key = agent.specialist_key
        tools = self._tools if key is None else self._specialists[key].tools
        return "artifact_reader" in tools or (
            agent.can_call_built_in_agents and bool(self._delegates)
        )

    def _define(
        self,
        agent: OrgAgent,
        handle: str,
        briefing: Briefing | None,
        consulting: Sequence[str],
        others: Sequence[OrgAgent] | None,
    ) -> Definition:
        context = briefing.text if briefing else ""
        # Without the spaces, a small model misreads the list and asks the wrong agent.
        areas = re.sub(r",\s*", ", ", agent.expertise_areas or "")
        if agent.specialist_key is not None:
            tools = [*self._query_tools, *self._specialists[agent.specialist_key].tools]
        else:
            tools = list(self._tools)
        if agent.can_call_built_in_agents:
            tools += consulting
            context += f"\n{prompts.CONSULTING}"
        return Definition(
            name=handle,
            description=": ".join(filter(None, (agent.role_title, areas))),
            prompt=prompts.system_prompt(agent, context, others=others or ()),
            model=agent.model_id and f"exact:{agent.model_id}",
            tools=tools if others is None else [*tools, *self._question_tools],
            settings=ModelSettings(
                temperature=agent.temperature, max_output_tokens=agent.max_tokens_per_response
            ),
        )

    def _experts(self, question: str, agents: Sequence[OrgAgent]) -> list[OrgAgent]:
        def with_keywords(agent: OrgAgent) -> OrgAgent:
            if agent.specialist_key is None:
                return agent
            areas = f"{agent.expertise_areas},{self._specialists[agent.specialist_key].keywords}"
            return agent.model_copy(update={"expertise_areas": areas})

        return experts(question, list(map(with_keywords, agents)))[:MAX_FALLBACK_AGENTS]

    def _task(self, handles: Sequence[str]) -> list[str]:
        return [f"task({name})" for name in (*handles, *self._delegates)]

    def _handles(self, involved: Sequence[OrgAgent]) -> dict[str, str]:
        """Each agent's name within the run, such as `cfo-advisor`."""
        handles: dict[str, str] = {}
        for agent in involved:
            if agent.specialist_key is not None:
                handles[agent.id] = self._specialists[agent.specialist_key].handle
                continue
            taken = {ASSISTANT, *self._by_handle, *handles.values()}
            slug = "-".join(re.findall(r"\w+", folded(agent.name).replace("'", "")))[:60] or "agent"
            names = chain([slug], (f"{slug}-{number}" for number in count(2)))
            handles[agent.id] = next(n for n in names if n not in taken and n not in self._registry)
        return handles

    async def _briefings(
        self, organization: str, involved: Sequence[OrgAgent], *, pay: bool
    ) -> dict[str | None, Briefing | None]:
        """By specialist key. Custom agents, which have none, share the summary."""
        keys = list({agent.specialist_key for agent in involved})
        loaded = await asyncio.gather(*(self._briefing(organization, key, pay=pay) for key in keys))
        return dict(zip(keys, loaded, strict=True))

    async def _briefing(self, organization: str, key: str | None, *, pay: bool) -> Briefing | None:
        context, budget = (
            self._context if pay else self._context.without_pay(),
            self._context_tokens,
        )
        try:
            if key is None:
                return await context.summary(organization)
            notes = await self._learning.briefing(
                organization, key, pay=pay, max_tokens=budget // 2
            )
            briefing = await context.briefing(
                organization,
                self._specialists[key].context_scopes,
                max_tokens=budget - context.count_tokens(notes),
            )
            return replace(briefing, text="\n".join(filter(None, (briefing.text, notes))))
        except Exception as error:  # It fails only the agents that need it, if they are asked.
            log_error("could not load an agent's context", error, tenant=organization)
            return None


def _questions_in(message: str) -> str:
    """Return a message's questions, less what says nothing about the organization's data."""
    sentences = re.findall(r"[^.!?\n]+[.!?\n]?", message)
    asked = (each for each in sentences if each.endswith("?") and not _ABOUT_A_WORD.search(each))
    return _EVERYDAY_WORDS.sub("", " ".join(asked))
