"""This module finds longest paths, for reporting lines and for the steps of a process."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple


class Path(NamedTuple):
    """This is the longest path to a node: its length, and the node before."""

    length: float
    previous: str | None


def longest_paths(nodes: Mapping[str, tuple[float, Sequence[str]]]) -> dict[str, Path]:
    """The longest path that ends at each node, given its weight and the nodes before it.

    A host's data may hold dangling references and cycles. Nodes behind a cycle are left out.
    """
    before = {node: [e for e in earlier if e in nodes] for node, (_, earlier) in nodes.items()}
    order = TopologicalSorter(before)
    with suppress(CycleError):
        order.prepare()
    paths: dict[str, Path] = {}
    while ready := order.get_ready():
        for node in ready:
            previous = max(before[node], key=lambda each: paths[each].length, default=None)
            start = 0 if previous is None else paths[previous].length
            paths[node] = Path(start + nodes[node][0], previous)
        order.done(*ready)
    return paths
