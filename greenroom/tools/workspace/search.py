"""This module has the Glob and Grep tools."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from greenroom.base.frozen import freeze
from greenroom.tools.context import ToolContext
from greenroom.tools.patterns import Matcher, compile_pattern
from greenroom.tools.permissions.scoped import permits
from greenroom.tools.tool import ToolError, tool
from greenroom.tools.workspace.globs import find_files
from greenroom.tools.workspace.regex import Marked, mark_across_lines, with_context
from greenroom.tools.workspace.text import lines_of, open_text, page, shorten
from greenroom.tools.workspace.view import WorkspaceView

MAX_GLOB_RESULTS = 200
MAX_MULTILINE_BYTES = 1_000_000

# As in `*.py,*.md` or `*.py !test_*`. A comma in braces, or a space in a name, is no such place.
_BETWEEN_GLOBS = re.compile(r"(?:, *| +(?=[*!]))(?![^{]*\})")

_SUFFIXES_OF_TYPE = freeze(
    {
        "c": "c h",
        "cpp": "cpp cc cxx hpp hh h",
        "csharp": "cs",
        "elixir": "ex exs",
        "js": "js jsx mjs cjs",
        "kotlin": "kt kts",
        "markdown": "md mdx",
        "py": "py pyi",
        "python": "py pyi",
        "ruby": "rb",
        "rust": "rs",
        "ts": "ts tsx mts cts",
        "typescript": "ts tsx mts cts",
        "yaml": "yaml yml",
    }
)
"""Any other type is its own suffix."""

Pattern = Annotated[str, Field(min_length=1, max_length=1000)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
Lines = Annotated[int, Field(ge=0, le=200)]


@tool(name="Glob", idempotent=True)
def glob(
    call: ToolContext[WorkspaceView], pattern: Pattern, path: str = ".", offset: Offset = 0
) -> str:
    """List the files under `path` that match a pattern such as `src/**/*.{ts,tsx}`."""
    view = call.deps
    folder = view.locate(path)
    if not folder.is_dir():
        raise ToolError(f"{path} is not a folder.")
    files, note = _permitted(find_files(view, folder, pattern, call.cancelled))
    text = page(map(view.show, files[offset:]), MAX_GLOB_RESULTS, offset)
    return (text or "No files found.") + note


@tool(name="Grep", idempotent=True)
def grep(
    call: ToolContext[WorkspaceView],
    pattern: Pattern,
    path: str = ".",
    glob: Annotated[str, Field(max_length=1000, description="Such as *.{ts,tsx}")] = "",
    type: Annotated[str, Field(description="Such as py or rust")] = "",
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches",
    ignore_case: Annotated[bool, Field(alias="-i", description="Ignore case")] = False,
    numbered: Annotated[bool, Field(alias="-n", description="Show line numbers")] = True,
    after: Annotated[Lines, Field(alias="-A", description="Lines after a match")] = 0,
    before: Annotated[Lines, Field(alias="-B", description="Lines before a match")] = 0,
    around: Annotated[Lines, Field(alias="-C", description="Lines around a match")] = 0,
    context: Annotated[Lines, Field(description="The same as -C")] = 0,
    multiline: bool = False,
    head_limit: Annotated[int, Field(ge=0)] = 250,
    offset: Offset = 0,
) -> str:
    """Search the text of files for a regular expression, in ripgrep's syntax."""
    view = call.deps
    matches = compile_pattern(pattern, ignore_case=ignore_case, multiline=multiline)
    target = view.locate(path)
    around = around or context

    def report(file: Path) -> Iterator[str]:
        name, marked = view.show(file), _marked_lines(call, file, matches, multiline)
        if output_mode == "content":
            for number, line, is_match in with_context(marked, before or around, after or around):
                fields = (name, str(number)) if numbered else (name,)
                yield (":" if is_match else "-").join((*fields, shorten(line)))
        elif output_mode == "count":
            if count := sum(is_match for _, is_match in marked):
                yield f"{name}:{count}"
        elif any(is_match for _, is_match in marked):
            yield name

    def report_all(files: list[Path]) -> Iterator[str]:
        for file in files:
            try:
                yield from report(file)
            except _TooLarge as error:
                yield f"[{error}]"
            except (ToolError, OSError):  # A binary or unreadable file, which ripgrep skips too.
                if call.cancelled.is_set():
                    raise

    is_folder = target.is_dir()
    files, note = _permitted(_files_to_search(call, target, glob, type) if is_folder else [target])
    entries = report(target) if files and not is_folder else report_all(files)
    text = page(islice(entries, offset, None), head_limit or None, offset)
    return (text or "No matches found.") + note


class _TooLarge(ToolError):
    """A text file was passed over, which the model must hear of."""


def _permitted(files: list[Path]) -> tuple[list[Path], str]:
    """Return the files that the rules let this call see, and a note if there were others."""
    kept = list(filter(permits.get(), files))
    count = len(files) - len(kept)
    return kept, f"\n[Permission rules kept {count} of the files from this search.]" * bool(count)


def _files_to_search(
    call: ToolContext[WorkspaceView], folder: Path, glob: str, type: str
) -> list[Path]:
    def matching(pattern: str) -> list[Path]:
        anywhere = pattern if "/" in pattern else f"**/{pattern}"
        return find_files(call.deps, folder, anywhere, call.cancelled)

    patterns = _BETWEEN_GLOBS.split(glob)
    wanted = [pattern for pattern in patterns if pattern and not pattern.startswith("!")]
    found = {file for pattern in wanted or ["*"] for file in matching(pattern)}
    unwanted = (matching(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    files = sorted(found.difference(*unwanted))
    suffixes = _SUFFIXES_OF_TYPE.get(type, type).split()
    return [file for file in files if not suffixes or file.suffix[1:] in suffixes]


def _marked_lines(
    call: ToolContext[WorkspaceView], path: Path, matches: Matcher, multiline: bool
) -> Marked:
    with open_text(call.deps.locate(path) if path.is_symlink() else path) as file:
        lines = lines_of(file, call.cancelled)
        if not multiline:
            yield from ((line, matches(line)) for line in lines)
        elif path.stat().st_size <= MAX_MULTILINE_BYTES:
            yield from mark_across_lines(list(lines), matches, call.cancelled)
        else:
            raise _TooLarge(
                f"{call.deps.show(path)} was not searched: "
                f"multiline handles files of up to {MAX_MULTILINE_BYTES:,} bytes."
            )
