import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenroom import InvalidInput
from greenroom.signals.patterns import PatternIndex, matches, normal_pattern


@pytest.mark.parametrize(
    ("pattern", "matched", "missed"),
    [
        ("order.paid", ["order.paid", "order/paid"], ["order", "order.paid.late", "Order.paid"]),
        ("order/*", ["order.paid"], ["order", "order.paid.late"]),
        ("*.paid", ["bill.paid"], ["paid", "a.b.paid"]),
        ("order.**", ["order", "order.paid", "order.paid.late"], ["orders"]),
        ("a.**.z", ["a.z", "a.b.c.z"], ["a.z.b"]),
        ("**", ["a", "a.b.c"], []),
    ],
)
def test_one_star_is_a_segment_and_two_are_any_number(pattern, matched, missed):
    assert [each for each in matched + missed if matches(pattern, each)] == matched


@pytest.mark.parametrize(
    "pattern", ["", "a..b", "a.", "a b", "a\n", "ord*", "***", "a." * 32 + "a", "a" * 256, None]
)
def test_a_malformed_pattern_is_refused(pattern):
    with pytest.raises(InvalidInput):
        normal_pattern(pattern)


def test_many_wildcards_do_not_backtrack():
    assert not matches("**.a." * 15 + "b", "a." * 31 + "a")


def dotted(*segments):
    return st.lists(st.sampled_from(segments), min_size=1, max_size=4).map(".".join)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(dotted("a", "b", "*", "**"), unique=True), dotted("a", "b"))
def test_the_index_agrees_with_a_regular_expression_after_removals(patterns, signal_type):
    index = PatternIndex()
    for pattern in patterns:
        index.add(pattern)
    for pattern in patterns[::2]:
        index.remove(pattern)

    def agrees(pattern):
        parts = [{"*": ".", "**": ".*"}.get(part, part) for part in pattern.split(".")]
        return re.fullmatch("".join(parts), signal_type.replace(".", ""))

    assert sorted(index.matching(signal_type)) == sorted(filter(agrees, patterns[1::2]))
