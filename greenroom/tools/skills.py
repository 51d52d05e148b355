"""This module has the Skill tool, and the text by which a prompt lists or includes skills."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from greenroom.registry.document import ParseError
from greenroom.registry.reader import text_of
from greenroom.registry.skills import Skill
from greenroom.registry.sources import NOT_SEARCHED
from greenroom.tools.permissions.scoped import ScopedTool, permits
from greenroom.tools.tool import Tool, ToolError, tool

MAX_LISTING = 8_000
"""Characters of a prompt that the list of skills may take."""
MAX_MATCHES = 10
MAX_LISTED_FILES = 100

_MAX_SUBSTITUTIONS = 100
_DESCRIPTION_LENGTHS = (1024, 300, 100)


def skill_tool(find: Callable[[], list[Skill]], root: Path | None) -> Tool:
    """Make the tool. `find` gives the skills as they are now, and `root` is the workspace's."""

    @tool(name="Skill", idempotent=True)
    def load(
        skill: Annotated[str, Field(max_length=500, description="A name, or words to search for")],
        args: Annotated[str, Field(max_length=10_000, description="What to apply it to")] = "",
        file: Annotated[str, Field(max_length=1000, description="One of the skill's files")] = "",
    ) -> str:
        """Load a skill: instructions for one kind of task, which you then follow."""
        may_reach = permits.get()
        offered = [each for each in find() if each.is_offered]
        if (found := named(skill, offered)) is None:
            matches = (
                e for e in _search(skill, offered) if may_reach(e.name) and may_reach(e.path)
            )
            lines = "\n".join(_line(each, 300) for each in islice(matches, MAX_MATCHES))
            advice = f"Call Skill again with one of these:\n{lines}" if lines else "None is close."
            raise ToolError(f"No skill is named {skill!r:.80}. {advice}")
        if not (may_reach(found.name) and may_reach(found.path)):
            raise ToolError(f"Not permitted: the rules keep you from the skill {found.name!r}.")
        try:
            return _file(found, file, may_reach) if file else instructions(found, may_reach, args)
        except ParseError as error:
            raise ToolError(f"{file or found.path.name}: {error}.") from None

    return ScopedTool.of(load, root=root)


def named(name: str, skills: Sequence[Skill]) -> Skill | None:
    """Find a skill by its name, or else by its folder's."""
    wanted = name.strip().removeprefix("/").casefold()
    by_name = (each for each in skills if each.name.casefold() == wanted)
    by_folder = (each for each in skills if each.path.parent.name.casefold() == wanted)
    return next(by_name, None) or next(by_folder, None)


def listing(skills: Sequence[Skill], task: str) -> str:
    """List skills within `MAX_LISTING`. If they cannot all fit, list those nearest the task."""
    head = "If a skill below fits your task, first load it with the Skill tool, then follow it."
    for length in _DESCRIPTION_LENGTHS:
        lines = [_line(each, length) for each in skills]
        if sum(map(len, lines)) + len(lines) <= MAX_LISTING:
            return "\n".join((head, *lines))
    lines = [_line(each, 300) for each in _search(task, skills)[: 2 * MAX_MATCHES]]
    more = len(skills) - len(lines)
    return "\n".join((head, *lines, f"To search {more:,} more, call Skill with a few keywords."))


def instructions(skill: Skill, may_read: Callable[[Path], bool], arguments: str = "") -> str:
    """Return a skill's body, with the names of its other files."""
    folder = skill.path.parent
    body = skill.body().replace("${CLAUDE_SKILL_DIR}", str(folder))
    if 0 < body.count("$ARGUMENTS") <= _MAX_SUBSTITUTIONS:
        body = body.replace("$ARGUMENTS", arguments)
    elif arguments:
        body += f"\n\nArguments: {arguments}"
    files = list(islice(filter(may_read, _files(skill)), MAX_LISTED_FILES + 1))
    names = [str(file.relative_to(folder)) for file in files[:MAX_LISTED_FILES]]
    text = f"# Skill: {skill.name}\n\n{body}"
    if names:
        how = f'To read one, call Skill with skill="{skill.name}" and its name as `file`'
        more = ", and more" if len(files) > MAX_LISTED_FILES else ""
        text += f"\n\n[This skill's files, in {folder}: {', '.join(names)}{more}. {how}.]"
    return text


def _files(skill: Skill) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(skill.path.parent):
        subfolders[:] = sorted(set(subfolders) - NOT_SEARCHED)
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if file != skill.path)


def _file(skill: Skill, name: str, may_read: Callable[[Path], bool]) -> str:
    folder = skill.path.parent
    if "\0" in name or not Path(os.path.realpath(folder / name)).is_relative_to(folder.resolve()):
        raise ToolError(f"{name} is outside the skill's folder.")
    if not may_read(folder / name):
        raise ToolError(f"Not permitted: the rules keep you from {name}.")
    if not (folder / name).exists():
        raise ToolError(f"The skill has no file {name}. Load the skill to see those that it has.")
    return text_of(folder / name) or "[The file is empty.]"


def _line(skill: Skill, length: int) -> str:
    text = skill.description
    return f"- {skill.name}: {text if len(text) <= length else text[: length - 1] + '…'}"


def _search(query: str, skills: Sequence[Skill]) -> list[Skill]:
    """Rank the skills that share words with the query. A rare word counts for more."""
    wanted = _stems(query[:4000])
    shared = [(each, wanted & _stems(f"{each.name} {each.description}")) for each in skills]
    uses = Counter(stem for _, stems in shared for stem in stems)
    shared.sort(key=lambda pair: -sum(1 / uses[stem] for stem in pair[1]))
    return [skill for skill, stems in shared if stems]


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in re.findall(r"[^\W_]+", text.casefold())}
