"""This module stores each organization's built-in and custom agents."""

import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

from pydantic.alias_generators import to_camel
from sqlalchemy import Connection, select

from greenroom import Clock, Conflict, InvalidInput, LimitReached, NotFound, check_name
from greenroom.store import Database
from greenroom.teams.org.chat.speakers import EVERYONE, folded
from greenroom.teams.org.models import AgentChanges, LockedFields, NewAgent, OrgAgent, now
from greenroom.teams.org.specialists import Specialist
from greenroom.teams.org.tables import agents, read, upsert, write

T = TypeVar("T")

MAX_CUSTOM_AGENTS = 200

_EDITABLE_IF_BUILT_IN = frozenset({"custom_instructions", "is_active"})
_EDITABLE_IF_CUSTOM = frozenset(NewAgent.model_fields) - {"agent_type"}


class Agents:
    """This is `orchestrator.agents`, by organization. Built-in agents appear at first use."""

    def __init__(
        self,
        database: Database,
        clock: Clock,
        specialists: Mapping[str, Specialist],
        providers: Collection[str] | None,
    ) -> None:
        self._database = database
        self._clock = clock
        self._specialists = specialists
        self._providers = providers
        for specialist in specialists.values():
            self._check_provider(specialist.provider)

    async def list(
        self, organization: str, *, type: Literal["builtin", "custom"] | None = None
    ) -> Sequence[OrgAgent]:
        """Built-in agents first, then by `sort_order` and name."""
        if type not in (None, "builtin", "custom"):
            raise InvalidInput(f"type must be 'builtin' or 'custom', not {type!r:.60}")
        found = await read(self._database, organization, partial(self._read, organization))
        if sum(each.is_system_provided for each in found) < len(self._specialists):
            found = await self._write(organization, lambda _, seeded: seeded)
        return [each for each in found if type in (None, each.agent_type.lower())]

    async def get(self, organization: str, agent_id: str) -> OrgAgent:
        return find(await self.list(organization), agent_id)

    async def create(self, organization: str, agent: NewAgent | Mapping[str, Any]) -> OrgAgent:
        check_name("an organization", organization)
        made = self._new(organization, dict(NewAgent.parse(agent)))
        self._check_provider(made.provider)

        def add(connection: Connection, others: Sequence[OrgAgent]) -> OrgAgent:
            if len(others) - len(self._specialists) >= MAX_CUSTOM_AGENTS:
                raise LimitReached(f"an organization may have {MAX_CUSTOM_AGENTS} custom agents")
            _check_free(made, others)
            return self._save(connection, made)

        return await self._write(organization, add)

    async def update(
        self,
        organization: str,
        agent_id: str,
        changes: AgentChanges | Mapping[str, Any],
        *,
        expected: AgentChanges | Mapping[str, Any] | None = None,
    ) -> OrgAgent:
        """Change the fields that are given, or raise and change nothing.

        A new value for a locked field raises `LockedFields`. `expected` has fields as the caller
        read them, and one that somebody has since changed to a third value raises `Conflict`.
        """
        given, seen = AgentChanges.parse(changes), AgentChanges.parse(expected or {})

        def change(connection: Connection, everyone: Sequence[OrgAgent]) -> OrgAgent:
            old = find(everyone, agent_id)
            new = _changed(old, given).model_copy(update={"updated_at": now(self._clock)})
            _check_unchanged(old, seen, given)
            if new.name != old.name:
                _check_free(new, everyone)
            if new.provider != old.provider:
                self._check_provider(new.provider)
            return self._save(connection, new)

        return await self._write(organization, change)

    async def delete(self, organization: str, agent_id: str) -> None:
        """Hide a custom agent and free its name. What it said stays in each history."""

        def hide(connection: Connection, everyone: Sequence[OrgAgent]) -> None:
            agent = find(everyone, agent_id)
            if agent.is_system_provided:
                raise InvalidInput(
                    f"{agent.name} is built in and cannot be deleted; set isActive to false"
                )
            self._save(connection, agent, deleted_at=self._clock.now())

        await self._write(organization, hide)

    async def seed(self, organization: str, *, reset: bool = False) -> Sequence[OrgAgent]:
        """Add missing built-in agents. `reset` also enables all and clears their instructions."""

        def restore(connection: Connection, everyone: Sequence[OrgAgent]) -> None:
            fresh = {"is_active": True, "custom_instructions": None, "updated_at": now(self._clock)}
            for agent in everyone:
                if agent.is_system_provided:
                    self._save(connection, agent.model_copy(update=fresh))

        if reset:
            await self._write(organization, restore)
        return await self.list(organization, type="builtin")

    async def _write(
        self, organization: str, change: Callable[[Connection, Sequence[OrgAgent]], T]
    ) -> T:
        def work(connection: Connection) -> T:
            present = {each.specialist_key for each in self._read(organization, connection)}
            for key in self._specialists.keys() - present:
                fields = self._specialists[key].agent_fields()
                self._save(connection, self._new(organization, fields))
            return change(connection, self._read(organization, connection))

        return await write(self._database, agents, (organization,), work)

    def _read(self, organization: str, connection: Connection) -> Sequence[OrgAgent]:
        live = select(agents.c.json).where(
            agents.c.tenant == organization, agents.c.deleted_at.is_(None)
        )
        stored = [OrgAgent.model_validate_json(each) for each in connection.scalars(live)]
        by_key = {each.specialist_key: each for each in stored}
        built_in = [
            by_key[key].model_copy(update={**specialist.agent_fields(), "sort_order": order})
            for order, (key, specialist) in enumerate(self._specialists.items())
            if key in by_key
        ]
        custom = (each for each in stored if not each.is_system_provided)
        return built_in + sorted(custom, key=lambda each: (each.sort_order, folded(each.name)))

    def _save(
        self, connection: Connection, agent: OrgAgent, deleted_at: float | None = None
    ) -> OrgAgent:
        row = {"id": agent.id, "json": agent.model_dump_json(), "deleted_at": deleted_at}
        upsert(self._database, connection, agents, tenant=agent.organization_id, **row)
        return agent

    def _new(self, organization: str, fields: Mapping[str, Any]) -> OrgAgent:
        id, at = str(uuid.uuid4()), now(self._clock)
        return OrgAgent(id=id, organization_id=organization, created_at=at, updated_at=at, **fields)

    def _check_provider(self, provider: str) -> None:
        if self._providers is not None and provider not in self._providers:
            known = ", ".join(self._providers)
            raise InvalidInput(f"provider: no endpoint is named {provider!r}; there are: {known}")


def find(everyone: Sequence[OrgAgent], agent_id: str) -> OrgAgent:
    for agent in everyone:
        if agent.id == agent_id:
            return agent
    raise NotFound(f"there is no agent {agent_id!r:.60}")


def _changed(agent: OrgAgent, given: AgentChanges) -> OrgAgent:
    sent = given.model_fields_set - {"updated_at"}
    changes = {name: new for name, new in given if name in sent and new != getattr(agent, name)}
    editable, why = _EDITABLE_IF_CUSTOM, "Greenroom sets that"
    if agent.is_system_provided:
        editable = _EDITABLE_IF_BUILT_IN
        why = "a built-in agent takes only customInstructions, isActive"
    if locked := [to_camel(name) for name in changes if name not in editable]:
        raise LockedFields(locked, why)
    return OrgAgent.parse({**agent.model_dump(), **{to_camel(k): v for k, v in changes.items()}})


def _check_unchanged(agent: OrgAgent, seen: AgentChanges, given: AgentChanges) -> None:
    """A field that already has its new value is no conflict, so a retry is safe."""
    wanted = {name: getattr(given, name) for name in given.model_fields_set}
    overtaken = [
        to_camel(name)
        for name, was in seen
        if name in seen.model_fields_set
        and getattr(agent, name) not in (was, wanted.get(name, was))
    ]
    if overtaken:
        raise Conflict(f"somebody has changed {', '.join(overtaken)} since you read {agent.name}")


def _check_free(agent: OrgAgent, everyone: Sequence[OrgAgent]) -> None:
    name = folded(agent.name)
    if name in EVERYONE or "@" in name:
        raise InvalidInput(f"name: {agent.name!r} could not be mentioned; choose another")
    if any(folded(other.name) == name and other.id != agent.id for other in everyone):
        raise Conflict(f"name: there is already an agent named {agent.name!r}")
