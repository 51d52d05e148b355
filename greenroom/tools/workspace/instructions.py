"""This module reads a workspace's instructions for agents: its CLAUDE.md or AGENTS.md."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from greenroom.base.log import logger
from greenroom.base.text import cut
from greenroom.registry.document import ParseError
from greenroom.registry.reader import text_of

MAX_CHARACTERS = 40_000
MAX_FILES = 20

_CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_IMPORT = re.compile(r"(?<!\S)@([\w./-]{0,200}\w)")


def read_instructions(root: Path, may_read: Callable[[Path], bool]) -> str:
    """Return the files' text, then that of each file which they import as `@docs/style.md`."""
    files = [root / name for name in _CLAUDE_FILES if (root / name).is_file()]
    files = files or [root / "AGENTS.md"]
    sections: dict[Path, str] = {}
    for file in files:
        real = Path(os.path.realpath(file))
        if real in sections or len(sections) == MAX_FILES or not real.is_file():
            continue
        try:
            if not (real.is_relative_to(root) and may_read(file)):
                raise ParseError("it is outside the workspace, or a rule forbids reading it")
            text = text_of(real).strip()
        except ParseError as error:
            logger().warning("instructions were left out", path=str(file), cause=str(error))
            continue
        sections[real] = f"# The project's instructions, from {real.relative_to(root)}\n\n{text}"
        imports = _IMPORT.findall(_CODE.sub("", text[:MAX_CHARACTERS]))
        files += (real.parent / name for name in dict.fromkeys(imports))
    return cut("\n\n".join(sections.values()), MAX_CHARACTERS)
