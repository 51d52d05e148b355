"""This module splits a markdown file into its front matter and its body."""

import re
import textwrap
from dataclasses import dataclass

from greenroom.base.errors import InvalidInput

MAX_FRONT_MATTER = 64 * 1024

_DASHES = r"(?:-{3,}+|[—–]-?)[^\S\n]*+$"  # noqa: RUF001
# Above the opening fence there may be blank lines, comments, or a code fence around the whole file.
_OPENING = re.compile(
    r"(?:[\s\ufeff\u200b]*?\n|[^\S\n]*+<!--(?s:.*?)-->)*+(?P<wrapper>`{3,}+)?(?(wrapper)\w*+\s*\n)"
    rf"[\ufeff\u200b]*+(?P<indent>[^\S\n]*+){_DASHES}\n?",
    re.MULTILINE,
)
_LATE_TOOLS = re.compile(r"^(?:tools|disallowedTools):.*+\n(?:(?:[\w-]++:|[ -]).*+\n)*+\Z", re.M)


class ParseError(InvalidInput):
    """Something is wrong at one line of an agent's file."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True, slots=True)
class Document:
    """A Document is a markdown file, split into front matter and body."""

    front_matter: str
    first_line: int
    body: str


def split(text: str) -> Document | None:
    """`None` when the text does not begin with front matter."""
    opening = _OPENING.match(text)
    if opening is None:
        return None
    start = opening.end()
    first_line = text.count("\n", 0, start) + 1
    # A fence that is indented further belongs to a block of text.
    indent = len(opening["indent"]) + 1
    fences = re.compile(
        rf"^(?:[^\S\n]{{0,{indent}}}{_DASHES}|\.\.\.$(?!(?s:.){{0,2000}}^---))", re.M
    )
    closing = fences.search(text, start)
    if closing is None:
        raise ParseError("the front matter is never closed; end it with `---`", first_line - 1)
    if closing.start() - start > MAX_FRONT_MATTER:
        raise ParseError(f"the front matter is over the limit of {MAX_FRONT_MATTER:,} characters")
    front_matter, body = text[start : closing.start()], text[closing.end() :]
    if "tools" not in front_matter and (later := fences.search(body, 0, MAX_FRONT_MATTER)):
        _refuse_late_tools(body[: later.start()], first_line + front_matter.count("\n"))
    if opening["wrapper"]:
        body = body.rstrip().removesuffix(opening["wrapper"])
    if front_matter[:1].isspace():
        front_matter = textwrap.dedent(front_matter)
    return Document(front_matter, first_line, body.strip())


def _refuse_late_tools(section: str, line: int) -> None:
    """Read as part of the prompt, a list of tools would restrict nothing."""
    if "```" not in section and _LATE_TOOLS.search(section[-4000:]):
        raise ParseError("this `---` ends the front matter before its `tools`; remove it", line)
