"""Callers are told of a fault in the host without its text, which may name files or databases."""

import re

_KINDS = ("crashed", "internal", "store")
_IN_ITS_PLACE = "the server failed; its log has the cause"
_OF_A_CHILD = re.compile(rf"(?<= gave no answer )\(({'|'.join(_KINDS)})\): .*", re.DOTALL)


def shown_error(kind: str, message: str) -> str:
    return _IN_ITS_PLACE if kind in _KINDS else message


def shown_result(tool: str, outcome: str, text: str) -> str:
    """A failed `task` call quotes its agent's error."""
    is_quoted = tool == "task" and outcome != "ok"
    return _OF_A_CHILD.sub(rf"(\1): {_IN_ITS_PLACE}", text) if is_quoted else text
