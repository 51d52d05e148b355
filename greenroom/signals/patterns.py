"""A pattern matches signal types.

A type is dotted, and `/` is read as `.`. In a pattern, `*` is one segment and `**` is any number.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from greenroom.base.errors import InvalidInput

MAX_SEGMENTS = 32
MAX_LENGTH = 255


def normal_pattern(text: str) -> str:
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InvalidInput(
            f"a signal type is text of at most {MAX_LENGTH} characters: {text!r:.60}"
        )
    segments = text.replace("/", ".").split(".")
    if len(segments) > MAX_SEGMENTS:
        raise InvalidInput(f"{text!r} has {len(segments)} segments; the limit is {MAX_SEGMENTS}")
    for segment in segments:
        if not segment or not segment.isprintable() or " " in segment:
            raise InvalidInput(f"{text!r} has a blank segment or a space; write it as 'order.paid'")
        if "*" in segment and segment not in ("*", "**"):
            raise InvalidInput(f"in {text!r}, a wildcard must be a whole segment, as in 'order.*'")
    return ".".join(segments)


def normal_type(text: str) -> str:
    dotted = normal_pattern(text)
    if "*" in dotted:
        raise InvalidInput(f"{text!r} is a pattern; a signal's type has no wildcards")
    return dotted


def matches(pattern: str, signal_type: str) -> bool:
    index = PatternIndex()
    index.add(normal_pattern(pattern))
    return bool(index.matching(normal_type(signal_type)))


@dataclass(slots=True, eq=False)
class _Node:
    """This is one segment of the patterns that share a prefix."""

    repeats: bool = False
    pattern: str | None = None
    children: dict[str, "_Node"] = field(default_factory=dict)

    def and_skippable(self) -> Iterator["_Node"]:
        """This node, and those reached by letting `**` match nothing."""
        node: _Node | None = self
        while node is not None:
            yield node
            node = node.children.get("**")


class PatternIndex:
    """This index is a trie, so patterns that do not match a type add nothing to its matching."""

    def __init__(self) -> None:
        self._root = _Node()

    def add(self, pattern: str) -> None:
        node = self._root
        for segment in pattern.split("."):
            node = node.children.setdefault(segment, _Node(repeats=segment == "**"))
        node.pattern = pattern

    def remove(self, pattern: str) -> None:
        segments = pattern.split(".")
        trail = [self._root]
        for segment in segments:
            trail.append(trail[-1].children[segment])
        trail[-1].pattern = None
        while segments and trail[-1].pattern is None and not trail[-1].children:
            trail.pop()
            del trail[-1].children[segments.pop()]

    def matching(self, signal_type: str) -> tuple[str, ...]:
        nodes = dict.fromkeys(self._root.and_skippable())
        for segment in signal_type.split("."):
            reached = [node for node in nodes if node.repeats]
            reached += [
                n.children[key] for n in nodes for key in (segment, "*") if key in n.children
            ]
            nodes = dict.fromkeys(node for each in reached for node in each.and_skippable())
        return tuple(node.pattern for node in nodes if node.pattern is not None)
