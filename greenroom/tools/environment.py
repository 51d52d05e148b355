"""This module gathers what a run's workspace and skill folders give to its agents."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput, LimitReached, NotFound
from greenroom.base.frozen import EMPTY
from greenroom.base.log import logger
from greenroom.registry.definition import Definition
from greenroom.registry.sources import Notice
from greenroom.registry.tool_names import BUILT_IN_TOOLS, MAX_TOOL_NAME, SCOPED_TOOLS, valid_name
from greenroom.tools.permissions.policy import Policy, WorkspaceRules
from greenroom.tools.tool import Tool
from greenroom.tools.workspace.workspace import Workspace, skill_folders, workspace_rules

if TYPE_CHECKING:
    from greenroom.registry.skills import Skill

_REMEMBERED_NOTICES = 20_000


@dataclass(frozen=True)
class Environment:
    """An Environment is a workspace's rules, the skills and the aliases, as a run found them."""

    clock: Clock
    workspace: Workspace | None = None
    host_skills: tuple[Path, ...] = ()
    workspace_skills: tuple[Path, ...] = ()
    rules: WorkspaceRules = WorkspaceRules()  # noqa: RUF009
    aliases: Mapping[str, str] = EMPTY
    warn: Callable[[Notice], object] = field(
        compare=False, default_factory=lambda: lru_cache(_REMEMBERED_NOTICES)(_log)
    )
    """Logs a notice, unless this runtime has logged it before."""

    @classmethod
    def of(
        cls,
        clock: Clock,
        workspace: Workspace | None,
        skills: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        aliases: Mapping[str, str],
    ) -> "Environment":
        """Check a runtime's options. The workspace's own files are read when a run starts."""
        given = [skills] if isinstance(skills, str | os.PathLike) else skills
        folders = tuple(Path(each).expanduser().resolve() for each in given)
        for folder in folders:
            if not folder.is_dir():
                raise NotFound(f"there is no folder of skills at {folder}")
        for alias, target in aliases.items():
            if alias != valid_name(alias) or not 0 < len(alias) <= MAX_TOOL_NAME:
                raise InvalidInput(f"tool_aliases: {alias!r:.80} is not a valid name for a tool")
            # Rules know these by name. WebFetch may be supplied, since it is not always there.
            for name in {alias} & set(BUILT_IN_TOOLS) | {target} & {*BUILT_IN_TOOLS, *SCOPED_TOOLS}:
                raise InvalidInput(f"tool_aliases: {name!r} is built in, and has only that name")
        return cls(clock, workspace, folders, aliases=dict(aliases))

    @property
    def has_restrictions(self) -> bool:
        return bool(self.rules.host or self.rules.settings.rules or self.rules.settings.hooks)

    def for_run(self, workspace: Workspace | None) -> "Environment":
        """Look at the run's workspace, or else the runtime's. No file is parsed twice."""
        if (workspace := workspace or self.workspace) is None:
            return self
        folders, rules = skill_folders(workspace), workspace_rules(workspace)
        return replace(self, workspace=workspace, workspace_skills=folders, rules=rules)

    @cached_property
    def skill_tool(self) -> Tool | None:
        if not (self.host_skills or self.workspace_skills):
            return None
        from greenroom.tools.skills import skill_tool  # On use, as is all that reads markdown.

        return skill_tool(self._skills, self.rules.root)

    def notices(self, definition: Definition, policy: Policy) -> tuple[Notice, ...]:
        """Return what the log should say about an agent's file and the settings, once it runs."""
        messages = [f"{tool} is withheld: {why}" for tool, why in policy.withheld.items()]
        if keys := definition.unused_keys:
            messages.append(f"no effect: {', '.join(f'`{key}`' for key in keys)}")
        own = (Notice(definition.path or definition.name, each) for each in messages)
        return (*own, *self.rules.settings.warnings, *self.rules.settings.errors)

    def has_instructions(self, definition: Definition) -> bool:
        wanted = self.workspace is not None and self.workspace.instructions
        return bool(wanted or self.skill_tool or definition.skills)

    def instructions(
        self, definition: Definition, policy: Policy, task: str, lists_skills: bool
    ) -> str:
        """Return what is added to an agent's prompt. It reads the disk, so it blocks."""
        from greenroom.tools import skills
        from greenroom.tools.workspace.instructions import read_instructions

        may_read, parts = policy.reader(), []
        if self.workspace is not None and self.workspace.instructions:
            parts.append(read_instructions(self.workspace.root, may_read))
        found = self._skills() if lists_skills or definition.skills else []
        found = [each for each in found if may_read(each.path)]
        loaded = []
        may_load = policy.skill_chooser(by_tool=False)
        for name in definition.skills:
            if (skill := skills.named(name, found)) and may_load(skill.name):
                loaded.append(skill)
            else:
                where = definition.path or definition.name
                self.warn(Notice(where, f"the skill {name!r:.80} is missing, or is not permitted"))
        parts += map(partial(skills.instructions, may_read=may_read), dict.fromkeys(loaded))
        may_choose = policy.skill_chooser(by_tool=True)
        offered = [e for e in found if e.is_offered and e not in loaded and may_choose(e.name)]
        if lists_skills and offered:
            parts.append(skills.listing(offered, task))
        return "\n\n".join(filter(None, parts))

    def _skills(self) -> "list[Skill]":
        from greenroom.registry.skills import find_skills

        try:
            found, errors = find_skills([*self.host_skills, *self.workspace_skills])
        except LimitReached as error:
            found, errors = [], [Notice("skills", str(error))]
        skills = []
        for skill in found:
            if self._leads_outside(skill.path):
                errors.append(Notice(str(skill.path), "it links out of an untrusted workspace"))
            else:
                skills.append(skill)
                errors += skill.warnings
        for notice in errors:
            self.warn(notice)
        return skills

    def _leads_outside(self, file: Path) -> bool:
        root = self.rules.root
        if root is None or self.rules.trusted or any(map(file.is_relative_to, self.host_skills)):
            return False
        return not all(each.resolve().is_relative_to(root) for each in (file, file.parent))


def _log(notice: Notice) -> None:
    logger().warning("part of an agent's setup is not used", problem=str(notice))
