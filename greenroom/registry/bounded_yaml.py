"""This module loads YAML as JSON values, within limits on nesting and on alias expansion."""

import re
from typing import Any, ClassVar

import yaml

from greenroom.base.errors import LimitReached

MAX_DEPTH = 20
MAX_EXPANDED = 256 * 1024
"""Characters and values, counting each alias as a copy of what it refers to."""

_TAG = "tag:yaml.org,2002:"
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):  # type: ignore[misc]
    """This loader keeps keys, `on`, `no`, `12:30` and dates as text, as YAML 1.2 does."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        None: [
            (_TAG + "null", re.compile(r"(~|null|Null|NULL|)\Z")),
            (_TAG + "bool", re.compile(r"(true|True|TRUE|false|False|FALSE)\Z")),
            (_TAG + "int", re.compile(r"[-+]?(0|[1-9][0-9]{0,17})\Z")),
            (_TAG + "float", re.compile(r"[-+]?[0-9]{0,18}\.[0-9]+([eE][-+]?[0-9]{1,2})?\Z")),
            (_TAG + "merge", re.compile(r"<<\Z")),
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                key.tag = _TAG + "str"
        return super().construct_mapping(node, deep)


def load(text: str) -> Any:
    """Raises `yaml.YAMLError`, or `LimitReached` before anything large has been built."""
    _measure(text)
    return yaml.load(text, _Loader)


def _measure(text: str) -> None:
    size = 0
    opened: list[tuple[str | None, int]] = []
    deepest = [0]
    anchors: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _Loader):
        if getattr(event, "tag", None) not in (None, _TAG + "str"):
            mark: Any = event.start_mark
            raise yaml.MarkedYAMLError(problem="tags are not read", problem_mark=mark)
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
            anchors[event.anchor] = (len(event.value) + 1, 0)
        elif isinstance(event, yaml.AliasEvent):
            copied, height = anchors.get(event.anchor, (0, 0))
            size += copied
            deepest[-1] = max(deepest[-1], len(opened) + height)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = (MAX_EXPANDED, 0)  # An alias inside itself never ends.
            opened.append((event.anchor, size))
            deepest.append(len(opened))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            anchors[anchor] = (size - before, depth - len(opened))
            deepest[-1] = max(deepest[-1], depth)
        if deepest[-1] > MAX_DEPTH:
            raise LimitReached(f"the YAML nests deeper than the limit of {MAX_DEPTH} levels")
        if size > MAX_EXPANDED:
            raise LimitReached(f"YAML aliases expand past the limit of {MAX_EXPANDED:,} characters")
