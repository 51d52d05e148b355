"""This module parses Markdown into plain values, so that the page never parses HTML."""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

Node = str | dict[str, Any]
"""Text, or `{"tag", "children"}` with perhaps `href`, `start` or `align`."""

MAX_DEPTH = 40
MAX_CELLS_PER_CHARACTER = 2

_LINK_SCHEMES = ("http", "https", "mailto")


class Markdown:
    """The parser turns text into a tree of bounded depth and size."""

    def __init__(self) -> None:
        options = {"html": False, "breaks": True, "maxNesting": MAX_DEPTH}
        # Each use of a reference repeats its address, so a short text could make a vast tree.
        self._parser = MarkdownIt("js-default", options).disable("reference")
        self._without_tables = MarkdownIt("js-default", options).disable(["reference", "table"])

    def tree(self, text: str) -> list[Node]:
        # So could a wide table, whose short rows are all filled out with empty cells.
        lines = text.splitlines()
        most_cells = len(lines) * max((line.count("|") for line in lines), default=0)
        is_modest = most_cells <= MAX_CELLS_PER_CHARACTER * len(text)
        return _nest((self._parser if is_modest else self._without_tables).parse(text))


def _nest(tokens: list[Token]) -> list[Node]:
    top: list[Node] = []
    open_lists = [top]
    for token in tokens:
        if token.hidden:  # The paragraphs of a tight list.
            continue
        if token.nesting == 0:
            open_lists[-1] += _leaf(token)
        elif token.nesting < 0:
            open_lists.pop()
        elif len(open_lists) <= MAX_DEPTH and (element := _element(token)):
            open_lists[-1].append(element)
            open_lists.append(element["children"])
        else:  # Its content stays, without the element.
            open_lists.append(open_lists[-1])
    return top


def _element(token: Token) -> dict[str, Any] | None:
    element: dict[str, Any] = {"tag": token.tag, "children": []}
    if token.tag == "a":
        return _link(str(token.attrs["href"]), [])
    if "start" in token.attrs:
        element["start"] = token.attrs["start"]
    if "style" in token.attrs:
        element["align"] = str(token.attrs["style"]).removeprefix("text-align:")
    return element


def _leaf(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _nest(token.children or [])
        case "image":  # Fetching it would send whatever its address holds to a stranger.
            caption = f"[image: {token.content}]" if token.content else "[image]"
            return [_link(str(token.attrs["src"]), [caption]) or caption]
        case "fence" | "code_block":
            return [{"tag": "pre", "children": [token.content.removesuffix("\n")]}]
        case "code_inline":
            return [{"tag": "code", "children": [token.content]}]
        case "softbreak" | "hardbreak" | "hr":
            return [{"tag": token.tag, "children": []}]
    return [token.content] if token.content else []


def _link(address: str, children: list[Node]) -> dict[str, Any] | None:
    """Relative links are dropped too: they would point into the host's own site."""
    scheme, colon, _ = address.partition(":")
    if not colon or scheme.lower() not in _LINK_SCHEMES:
        return None
    return {"tag": "a", "href": address, "children": children}
