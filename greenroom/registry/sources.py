"""This module finds and reads folders of agents, and says what became of each file."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from greenroom.base.errors import LimitReached, NotFound
from greenroom.registry.definition import Definition
from greenroom.registry.document import ParseError

MAX_FILES = 20_000
PRODUCT_FOLDERS = (".greenroom", ".jido_code", ".claude")
# The second is where Claude Code installs them: marketplace, plugin, version.
_PLUGIN_LAYOUTS = ("plugins/*/agents", "plugins/cache/*/*/*/agents")
NOT_SEARCHED = frozenset({".git", ".venv", "node_modules", "__pycache__", "__MACOSX"})


@dataclass(frozen=True, slots=True)
class Notice:
    """A Notice says why a file was skipped, what is wrong with it, or what in it was ignored."""

    path: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}{f':{self.line}' if self.line else ''}: {self.message}"


@dataclass(frozen=True, slots=True)
class LoadSummary:
    """A LoadSummary says what became of each file of a `load`, `discover` or `reload`."""

    loaded: tuple[Definition, ...] = ()
    skipped: tuple[Notice, ...] = ()
    errors: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    shadowed: tuple[Definition, ...] = ()
    """Sound definitions whose name was not free. `skipped` lists their files, and says why."""

    def __add__(self, other: "LoadSummary") -> "LoadSummary":
        return LoadSummary(
            self.loaded + other.loaded,
            self.skipped + other.skipped,
            self.errors + other.errors,
            self.warnings + other.warnings,
            self.shadowed + other.shadowed,
        )


@dataclass(frozen=True, slots=True)
class Source:
    """A Source is a file or a folder of agents, as it was last read."""

    root: Path
    trusted: bool
    summary: LoadSummary
    definitions: Mapping[str, Definition] = field(repr=False)
    """By path, nearest first. A file that has since broken keeps its last good version here."""
    folders: frozenset[Path] = field(repr=False)
    """Where a change to it would show."""


def read_source(root: Path, *, trusted: bool, last_good: Mapping[str, Definition]) -> Source:
    from greenroom.registry import reader  # On use: most hosts that define agents in code never do.

    loaded: list[Definition] = []
    skipped: list[Notice] = []
    errors: list[Notice] = []
    warnings: list[Notice] = []
    definitions: dict[str, Definition] = {}
    folders = {root.parent}
    for file in _markdown_files(root, errors, folders):
        path = str(file)
        if file.is_symlink():
            folders.add(Path(os.path.realpath(file)).parent)
        try:
            parsed = reader.read_file(file, trusted=trusted)
        except reader.Disabled as error:
            skipped.append(Notice(path, str(error)))
        except (reader.NotAnAgent, ParseError) as error:
            if path in last_good:  # An editor may have emptied it on the way to saving it.
                definitions[path] = last_good[path]
            line = getattr(error, "line", None)
            (errors if line or path in last_good else skipped).append(
                Notice(path, str(error), line)
            )
        else:
            loaded.append(parsed.definition)
            definitions[path] = parsed.definition
            warnings += [Notice(path, message, line) for line, message in parsed.warnings]
    summary = LoadSummary(tuple(loaded), tuple(skipped), tuple(errors), tuple(warnings))
    return Source(root, trusted, summary, definitions, frozenset(folders))


def agent_folders(project: Path, home: Path) -> list[Path]:
    """Nearest first: the project and its parents in the same repository, the user, then plugins."""
    bases = [*_up_to_repository(project.resolve()), home.resolve()]
    products = [base / name for base in bases for name in PRODUCT_FOLDERS]
    folders = [product / "agents" for product in products]
    for product in products:
        for layout in _PLUGIN_LAYOUTS:
            folders += sorted(product.glob(layout), key=lambda folder: -folder.stat().st_mtime)
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _up_to_repository(project: Path) -> list[Path]:
    """Outside a repository the parents may be anyone's, as /tmp is, so they are left out."""
    chain = [project, *project.parents]
    for count, folder in enumerate(chain, 1):
        if (folder / ".git").exists():
            return chain[:count]
    return [project]


def existing(path: str | os.PathLike[str]) -> Path:
    root = Path(path).expanduser()
    if not root.exists():
        raise NotFound(f"there is no file or folder of agents at {root.absolute()}")
    return root


def _markdown_files(root: Path, errors: list[Notice], folders: set[Path]) -> list[Path]:
    if not root.is_dir():
        return [root] if root.exists() else []
    files = list(islice(_walk(root, errors, folders), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise LimitReached(f"{root} holds more than the limit of {MAX_FILES:,} markdown files")
    return sorted(files, key=lambda file: len(file.parts))


def _walk(root: Path, errors: list[Notice], folders: set[Path]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        errors.append(Notice(str(error.filename), f"it cannot be read: {error.strerror}"))

    # Collections are often linked into place, so links are followed, each folder once.
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(root, onerror=report, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        folders.add(Path(folder))
        subfolders[:] = sorted(set(subfolders) - NOT_SEARCHED)
        for name in sorted(names):
            if name.lower().endswith((".md", ".markdown")) and not name.startswith((".", "~$")):
                yield Path(folder, name)
