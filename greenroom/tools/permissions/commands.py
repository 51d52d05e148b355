"""This module finds the commands in a line of bash, and compares them with a rule's scope.

Only what is certain before the line runs is accepted: words, quotes, pipelines, lists and
redirections. A test checks the result against what bash itself runs.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from itertools import pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LENGTH = 20_000
MAX_WORDS = 200
MAX_PIPES = 300
"""The parser takes quadratic time over a long pipeline."""

_GROUPS = frozenset({"program", "list", "pipeline", "subshell"})
_PARTS_OF_A_WORD = frozenset(
    {"word", "number", "string", "string_content", "raw_string", "concatenation"}
    | {"command_name", "variable_assignment", "variable_name"}
)
_OPERATORS = frozenset({"&&", "||", "|", "|&", ";", "&", "(", ")"})
# The parser takes these for spaces, or for part of a word, where bash does not.
_MISREAD = re.compile(r"[^\S \t\n]|[\x00-\x08\x0e-\x1f\ufeff]|(?<![ \t])\\\n|\\[ \t]\\\n")
_BETWEEN_WORDS = re.compile(rb"[ \t](?:[ \t]|\\\n)*+")
_BETWEEN_COMMANDS = re.compile(rb"(?:[ \t\n]|\\\n)*+")
_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:[^"\\$`]|\\.|\$(?=[\s"]))*+\"""", re.DOTALL)
_EXPANDED = re.compile(r"""[\s$`"';&|<>()]|\{[^{}]*(,|\.\.|\{)|\}[^{}]*+\}""")
_HARMLESS_REDIRECTION = re.compile(r"\d?[<>]&[\d-]|(\d|&)?(<|>|>>) *+/dev/null")
_WRAPPERS = frozenset(
    {"builtin", "command", "coproc", "doas", "env", "exec", "find", "nice", "nohup", "setsid"}
    | {"stdbuf", "sudo", "time", "timeout", "watch", "xargs"}
)
_SHELLS = frozenset({"bash", "dash", "ksh", "sh", "zsh"})


class Unjudgeable(Exception):
    """What a line would run is not certain until it runs. The text says why."""


@dataclass(frozen=True, slots=True)
class Command:
    """A Command is one program and its arguments, without their quotes."""

    words: tuple[str, ...]
    assignments: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    """What it is redirected to or from."""

    def __str__(self) -> str:
        return " ".join((*self.assignments, *self.words))

    def is_within(self, scope: str) -> bool:
        """Say whether an allow rule covers it. None covers a redirection, which writes anywhere."""
        return not self.files and fits(str(self), scope)

    def may_be(self, scope: str) -> bool:
        """Say whether a deny or ask rule covers it, also as `sudo /bin/git -C .. push`."""
        return fits(str(self), scope) or any(
            _runs_text(words) or any(fits(text, scope) for text in _spellings(words))
            for words in _unwrapped(self.words)
        )


def fits(text: str, scope: str) -> bool:
    """Match as Claude Code does: `*` is any text, and `ls:*` is `ls` with any arguments."""
    pattern = scope[:-2] + " *" if scope.endswith(":*") else scope
    with suppress(ValueError):
        pattern = " ".join(shlex.split(pattern))
    pattern = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    return fnmatchcase(text, pattern) or (pattern[-2:] == " *" and fnmatchcase(text, pattern[:-2]))


def parse(line: str) -> list[Command]:
    """Return every command of a line, or raise `Unjudgeable`."""
    from tree_sitter import Parser

    if len(line) > MAX_LENGTH:
        raise Unjudgeable(f"it is over the limit of {MAX_LENGTH:,} characters")
    if line.count("|") > MAX_PIPES:
        raise Unjudgeable(f"it is over the limit of {MAX_PIPES} `|` signs")
    if _MISREAD.search(line):
        raise Unjudgeable("it has a control character, or a line that is continued inside a word")
    source = line.encode(errors="replace")
    program = Parser(_language()).parse(source).root_node
    if program.has_error:
        raise Unjudgeable("it is not valid bash")
    _check_gap(source[: program.start_byte] + source[program.end_byte :], _BETWEEN_COMMANDS)
    commands: list[Command] = []
    pending: list[tuple[Node, tuple[str, ...]]] = [(program, ())]
    while pending:  # Not by recursion, which a long list of commands would exhaust.
        node, files = pending.pop()
        if node.type == "command":
            commands.append(_command(node, files, source))
        elif node.type == "redirected_statement" and node.child_by_field_name("body"):
            body, *redirections = _children(node, source, _BETWEEN_WORDS)
            pending.append((body, (*files, *_files(redirections, source))))
        elif node.type in _GROUPS:
            parts = _children(node, source, _BETWEEN_COMMANDS)
            pending += ((part, files) for part in reversed(parts))
        elif node.type not in _OPERATORS and not _is_comment(node, source):
            raise _unsupported(node)
    if not commands:
        raise Unjudgeable("it has no command")
    return commands


@cache
def _language() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _command(node: "Node", files: tuple[str, ...], source: bytes) -> Command:
    parts = _children(node, source, _BETWEEN_WORDS)
    redirections = [part for part in parts if part.type == "file_redirect"]
    parts = [part for part in parts if part.type != "file_redirect"]
    if len(parts) > MAX_WORDS:
        raise Unjudgeable(f"a command is over the limit of {MAX_WORDS} words")
    count = sum(part.type == "variable_assignment" for part in parts)
    words = tuple(map(_word, parts))
    if len(words) == count or not re.fullmatch(r"[^\s*?\[\]{}!=]+", words[count]):
        raise Unjudgeable("the name of a program is not written out")
    return Command(words[count:], words[:count], (*files, *_files(redirections, source)))


def _files(redirections: Sequence["Node"], source: bytes) -> Iterator[str]:
    for node in redirections:
        if not _HARMLESS_REDIRECTION.fullmatch(_text(node)):
            targets = node.children_by_field_name("destination")
            if node.type != "file_redirect":
                raise _unsupported(node)
            if len(targets) != 1:  # The parser takes the arguments after it for more targets.
                raise Unjudgeable("a redirection is not at the end of its command")
            _children(node, source, re.compile(rb"[ \t]*"))
            yield _word(targets[0])


def _word(node: "Node") -> str:
    parts = [node]
    for part in parts:
        if part.type not in _PARTS_OF_A_WORD:
            raise _unsupported(part)
        parts += part.named_children
    if "\\\n" in (text := _text(node)):
        raise Unjudgeable("it has a line that is continued inside a word")
    with suppress(ValueError):
        if not _EXPANDED.search(_QUOTED.sub("_", text)) and len(words := shlex.split(text)) == 1:
            return words[0]
    raise Unjudgeable(f"the shell would expand {text!r:.60}")


def _children(node: "Node", source: bytes, between: re.Pattern[bytes]) -> list["Node"]:
    """Return a node's children, having checked that the parser skipped nothing between them."""
    for left, right in pairwise(node.children):
        gap = source[left.end_byte : right.start_byte]
        if gap or right.type != "file_redirect":
            _check_gap(gap, between)
    return node.children


def _check_gap(gap: bytes, between: re.Pattern[bytes]) -> None:
    if not between.fullmatch(gap):
        raise Unjudgeable("its words are not plainly separated")


def _is_comment(node: "Node", source: bytes) -> bool:
    return node.type == "comment" and source[: node.start_byte][-1:] in b" \t\n"


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _unsupported(node: "Node") -> Unjudgeable:
    return Unjudgeable(f"it uses {node.type.replace('_', ' ')} ({_text(node)!r:.60})")


def _unwrapped(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield the command, and each that it may run if it is a wrapper such as `timeout 5 ...`."""
    count = len(words) if PurePath(words[0]).name in _WRAPPERS else 1
    return (words[start:] for start in range(count))


def _runs_text(words: Sequence[str]) -> bool:
    """Say whether it hands a shell more commands, as `bash -c ...` and `... | sh` do."""
    program, first = PurePath(words[0]).name, "".join(words[1:2])
    return program in ("eval", "trap") or (program in _SHELLS and first[:1] in "-+")


def _spellings(words: Sequence[str]) -> Iterator[str]:
    """Yield its text by the program's bare name, also without the options before a subcommand."""
    program = PurePath(words[0]).name
    yield " ".join((program, *words[1:]))
    for at in range(1, len(words)):
        if not (words[at].startswith("-") or words[at - 1].startswith("-")):
            return
        yield " ".join((program, *words[at + 1 :]))
