"""This module keeps the tools inside a workspace. Every path that a model names passes here."""

import os
from dataclasses import dataclass
from pathlib import Path

from greenroom.base.clock import Clock
from greenroom.tools.tool import ToolError

MAX_PATH_LENGTH = 4096


@dataclass(frozen=True, slots=True)
class WorkspaceView:
    """A WorkspaceView is the workspace as its tools see it. They get it as their `deps`."""

    root: Path
    clock: Clock

    def locate(self, path: str | Path) -> Path:
        """Where a path really leads, whether or not anything is there yet."""
        if "\0" in str(path) or len(str(path)) > MAX_PATH_LENGTH:
            raise ToolError(f"A path has at most {MAX_PATH_LENGTH} characters, and no NUL.")
        real = os.path.realpath(self.root / path)
        # At a loop of links realpath gives up, and leaves the links after it unresolved.
        if os.path.realpath(real) != real or not Path(real).is_relative_to(self.root):
            raise ToolError(f"{path} is outside the workspace. Give a path relative to its root.")
        return Path(real)

    def show(self, path: Path) -> str:
        """A path as the model reads it. A name that is not UTF-8 could not be sent as JSON."""
        return os.fsencode(path.relative_to(self.root)).decode(errors="replace")
