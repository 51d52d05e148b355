"""This module decides which of a run's tools and agents each of its agents gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from greenroom.base.frozen import EMPTY
from greenroom.llm.answers import ASK_USER, question_tool
from greenroom.llm.toolbox import ToolSnapshot
from greenroom.registry.definition import Definition
from greenroom.registry.grants import grant
from greenroom.registry.lookup import describe
from greenroom.registry.sources import Notice
from greenroom.registry.tool_names import TASK, TODO_WRITE, matching
from greenroom.tools.environment import Environment
from greenroom.tools.permissions.policy import Policy
from greenroom.tools.permissions.scoped import ScopedTool
from greenroom.tools.tool import Tool, ToolSpec

MAX_PINNED = 16
HANDOFF = "handoff"
TASK_CONTROL = ToolSpec(
    name="task_control",
    description="Wait for, send a message to, or stop a sub-agent that works in the background.",
    parameters={
        "type": "object",
        "properties": {
            "agent": {"type": "string", "description": "Its path"},
            "action": {"type": "string", "enum": ["wait", "message", "stop"]},
            "message": {"type": "string"},
        },
        "required": ["agent", "action"],
    },
)


@dataclass(frozen=True)
class AgentToolset:
    """These are the tools and delegates that one agent works with."""

    definition: Definition
    tools: Mapping[str, Tool]
    """All but those of delegation.py, which each conversation makes for itself."""
    specs: tuple[ToolSpec, ...]
    delegates: Mapping[str, Definition]
    policy: Policy
    """It has guarded `tools`, and must guard any tool that is made later."""
    missing: tuple[str, ...] = ()
    notices: tuple[Notice, ...] = ()
    instructions: Callable[[str, bool], str] | None = None
    """Reads what folders add to the prompt, given the task and whether to list the skills."""
    handoffs: Mapping[str, Definition] = EMPTY

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(spec.name for spec in self.specs)

    def offered(self, *, with_task_control: bool) -> tuple[ToolSpec, ...]:
        """`task_control` costs no tokens until there is a sub-agent to use it on."""
        is_wanted = with_task_control and TASK in self.names and TASK_CONTROL.name not in self.tools
        return (*self.specs, TASK_CONTROL) if is_wanted else self.specs

    def may_repeat(self, tool: str) -> bool:
        """Whether a call that was cut short can simply be made again."""
        return tool not in self.tools or self.tools[tool].idempotent

    def limited_to(self, names: Sequence[str], agents: Sequence[str] | None) -> "AgentToolset":
        """Keep only these tools and, unless `agents` is `None`, only these delegates."""
        if names == self.names and agents is None:
            return self
        tools = {name: tool for name, tool in self.tools.items() if name in names}
        delegates = {
            name: other
            for name, other in self.delegates.items()
            if TASK in names and (agents is None or name in agents)
        }
        handoffs = self.handoffs if HANDOFF in names else EMPTY
        specs = _specs(tools, delegates, handoffs)
        return replace(self, tools=tools, specs=specs, delegates=delegates, handoffs=handoffs)


class ToolResolver:
    """This gives each definition its toolset, from the agents and tools within a run's reach.

    It never changes, so runs that see the same agents and tools share one, and its caches.
    """

    def __init__(
        self,
        definitions: Mapping[str, Definition],
        snapshot: ToolSnapshot,
        ceiling: Sequence[str] | None,
        environment: Environment,
    ) -> None:
        self.definitions = definitions
        self.snapshot = snapshot
        self.ceiling = ceiling
        self.environment = environment
        tools = self._tools = dict(snapshot.tools)
        if environment.skill_tool is not None:
            tools.setdefault("Skill", environment.skill_tool)
        aliases = {a: t for a, t in environment.aliases.items() if t in tools and a not in tools}
        tools.update((alias, replace(tools[name], name=alias)) for alias, name in aliases.items())
        built_in = [name for name in (TODO_WRITE, ASK_USER) if name not in tools]
        self._scoped = [name for name, tool in tools.items() if isinstance(tool, ScopedTool)]
        names = [*tools, *built_in, TASK]
        if ceiling is not None:
            allowed = {name for entry in ceiling for name in matching(entry, names)}
            names = [name for name in names if name in allowed]
        self._names = names
        by_name_only = snapshot.by_name_only.union(built_in, aliases)
        self._by_name_only = [name for name in names if name in by_name_only]
        self._toolsets: dict[tuple[str, bool], AgentToolset] = {}
        self._reach: dict[str, tuple[AgentToolset, ...]] = {}

    def toolset(self, definition: Definition, *, is_child: bool) -> AgentToolset:
        key = (definition.name, is_child)
        cached = self._toolsets.get(key)
        if cached is None or not (
            cached.definition is definition or cached.definition == definition
        ):
            cached = self._toolsets[key] = self._resolve(definition, is_child)
        return cached

    def reach(self, name: str) -> tuple[AgentToolset, ...]:
        """An agent's toolset, then those of the nearest agents that its work may pass to."""
        if name not in self._reach:
            first = self.definitions[name]
            at_the_root = {name: first, **self.handoff_targets(first)}
            toolsets = [self.toolset(each, is_child=False) for each in at_the_root.values()]
            seen = set(at_the_root)
            for toolset in toolsets:
                for delegate in (*toolset.delegates.values(), *toolset.handoffs.values()):
                    if delegate.name not in seen and len(toolsets) <= MAX_PINNED:
                        seen.add(delegate.name)
                        toolsets.append(self.toolset(delegate, is_child=True))
            self._reach[name] = tuple(toolsets)
        return self._reach[name]

    def handoff_targets(self, definition: Definition) -> dict[str, Definition]:
        """The agents that a run of this one can come to by hand-offs."""
        found, reached = dict[str, Definition](), [definition]
        for each in reached:
            targets = self.toolset(each, is_child=False).handoffs
            reached += (target for name, target in targets.items() if name not in found)
            found.update(targets)
        return found

    def _handoffs(self, definition: Definition, policy: Policy) -> dict[str, Definition]:
        if self.ceiling is not None and not any(matching(e, [HANDOFF]) for e in self.ceiling):
            return {}
        allowed = filter(policy.may_delegate_to, definition.handoffs)
        return {name: self.definitions[name] for name in allowed if name in self.definitions}

    def _resolve(self, definition: Definition, is_child: bool) -> AgentToolset:
        exact = [entry for entry in definition.tools or () if not {"*", "?"} & set(entry)]
        named = {name for entry in exact for name in matching(entry, self._by_name_only)}
        named.update(definition.implied_tools)
        available = [n for n in self._names if n in named or n not in self._by_name_only]
        granted = grant(definition, available, is_child=is_child, enforced=self._scoped)
        environment = self.environment
        policy = Policy(
            environment.rules, environment.clock, definition, available, environment.aliases
        )
        # An agent is offered itself only when it asks for `task` by name.
        may_recurse = TASK in grant(definition, available, is_child=True).tools
        delegates = {
            name: other
            for name, other in self.definitions.items()
            if granted.may_delegate_to(name) and (may_recurse or name != definition.name)
            if policy.may_delegate_to(name)
        }
        guarded = {name: policy.guard(self._tool(name)) for name in granted.tools if name != TASK}
        for tool in (each for source in self.snapshot.sources for each in source(definition)):
            if self.ceiling is None or any(matching(entry, [tool.name]) for entry in self.ceiling):
                guarded[tool.name] = policy.guard(tool, is_implied=True)
        tools = {name: tool for name, tool in guarded.items() if tool is not None}
        if handoffs := self._handoffs(definition, policy):
            tools.pop(HANDOFF, None)
        instructions = partial(environment.instructions, definition, policy)
        return AgentToolset(
            definition,
            tools,
            _specs(tools, delegates, handoffs),
            delegates,
            policy,
            granted.missing,
            environment.notices(definition, policy),
            instructions if environment.has_instructions(definition) else None,
            handoffs,
        )

    def _tool(self, name: str) -> Tool:
        if name in self._tools:
            return self._tools[name]
        if name == ASK_USER:
            return question_tool()
        from greenroom.tools.todos import todo_write  # On use, since its schema is slow to build.

        return todo_write


def _task_spec(delegates: Mapping[str, Definition]) -> ToolSpec:
    return ToolSpec(
        name=TASK,
        description=(
            "Hand a task to a sub-agent and get its answer. It sees only your prompt. "
            f"Sub-agents:\n{describe(delegates)}"
        ),
        parameters={
            "type": "object",
            "properties": {
                "subagent_type": {"type": "string", "enum": list(delegates)},
                "prompt": {"type": "string", "description": "The task, with all that it needs"},
                "description": {"type": "string", "description": "The task in a few words"},
                "run_in_background": {
                    "type": "boolean",
                    "description": "Go on at once, and get its answer later",
                },
                "resume": {
                    "type": "string",
                    "description": "An earlier sub-agent's name or path, to ask it a follow-up",
                },
            },
            "required": ["subagent_type", "prompt"],
        },
    )


def _handoff_spec(targets: Mapping[str, Definition]) -> ToolSpec:
    return ToolSpec(
        name=HANDOFF,
        description=(
            "Give the conversation to another agent, who sees all of it and answers the user. "
            f"Agents:\n{describe(targets)}"
        ),
        parameters={
            "type": "object",
            "properties": {"agent": {"type": "string", "enum": list(targets)}},
            "required": ["agent"],
        },
    )


def _specs(
    tools: Mapping[str, Tool],
    delegates: Mapping[str, Definition],
    handoffs: Mapping[str, Definition],
) -> tuple[ToolSpec, ...]:
    task = [_task_spec(delegates)] if delegates else []
    return (*tools.values(), *task, *([_handoff_spec(handoffs)] if handoffs else []))
