"""This module finds and reads skills in the Agent Skills format: a folder with a SKILL.md."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from greenroom.base.errors import LimitReached
from greenroom.registry import front_matter
from greenroom.registry.document import Document, ParseError, split
from greenroom.registry.hooks import TOOL_EVENT_KEY
from greenroom.registry.keys import known_key
from greenroom.registry.reader import text_of
from greenroom.registry.sources import NOT_SEARCHED, Notice

SKILL_FILE = "SKILL.md"
MAX_FOLDERS = 20_000
MAX_DEPTH = 4
MAX_NAME = 64
MAX_DESCRIPTION = 1024

# The last three describe a skill to people, and ask nothing of whoever runs it.
_KEYS = (
    *("name", "description", "when_to_use", "disable-model-invocation"),
    *("license", "compatibility", "metadata"),
)


@dataclass(frozen=True, slots=True)
class Skill:
    """A Skill is the name and description of a SKILL.md, whose body is read when it is needed."""

    name: str
    description: str
    path: Path
    is_offered: bool = True
    """False if the file says that a model may not choose it."""
    warnings: tuple[Notice, ...] = ()

    def body(self) -> str:
        return _document(self.path).body


def find_skills(folders: Iterable[Path]) -> tuple[list[Skill], list[Notice]]:
    """Return the skills in order of name, and the files left out. An earlier folder wins a name."""
    skills: dict[str, Skill] = {}
    errors: list[Notice] = []
    for file in (file for folder in folders for file in _skill_files(folder)):
        try:
            status = file.stat()
            read = _read(file, (status.st_mtime_ns, status.st_size, status.st_ino))
        except OSError as error:
            read = Notice(str(file), f"it cannot be read: {error.strerror}")
        if isinstance(read, Notice):
            errors.append(read)
        else:
            skills.setdefault(read.name.casefold(), read)
    return [skills[name] for name in sorted(skills)], errors


def _skill_files(root: Path) -> Iterator[Path]:
    walk = os.walk(root, followlinks=True)  # Skills are often linked into place.
    for count, (folder, subfolders, names) in enumerate(walk):
        if count == MAX_FOLDERS:
            raise LimitReached(f"{root} holds more than the limit of {MAX_FOLDERS:,} folders")
        found = sorted(name for name in names if name.lower() == SKILL_FILE.lower())
        is_last = found or folder.count(os.sep) - str(root).count(os.sep) == MAX_DEPTH
        subfolders[:] = [] if is_last else sorted(set(subfolders) - NOT_SEARCHED)
        yield from (Path(folder, name) for name in found[:1])


@lru_cache(maxsize=MAX_FOLDERS)
def _read(file: Path, _version: object) -> Skill | Notice:
    try:
        document = _document(file)
        values, lines = front_matter.parse(document.front_matter, document.first_line)
    except ParseError as error:
        return Notice(str(file), str(error), error.line)
    restricts = any(known_key(key) == "disallowed_tools" for key in values)
    if restricts or TOOL_EVENT_KEY.search(document.front_matter):
        message = "a skill's `hooks` and `disallowed-tools` cannot be enforced, so it is left out"
        return Notice(str(file), message, document.first_line)
    name = unicodedata.normalize("NFC", str(values.get("name") or file.parent.name).strip())
    if len(name) > MAX_NAME or not name.isprintable():
        return Notice(
            str(file), f"a name is one line of up to {MAX_NAME} characters", lines.get("name")
        )
    description = values.get("description") or document.body.partition("\n\n")[0]
    description = " ".join(f"{description} {values.get('when_to_use') or ''}".split())
    is_offered = str(values.get("disable-model-invocation")).lower() not in ("true", "yes")
    unused = (key for key in values if key not in _KEYS)
    warnings = tuple(Notice(str(file), f"`{key}` has no effect", lines.get(key)) for key in unused)
    return Skill(name, description[:MAX_DESCRIPTION], file, is_offered, warnings)


def _document(file: Path) -> Document:
    text = text_of(file)
    return split(text) or Document("", 1, text.strip())
