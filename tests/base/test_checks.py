"""Arguments are checked strictly, and the refusal names the argument and what it must be."""

import math
from collections.abc import Sequence
from typing import Literal, TypedDict

import pytest
from pydantic import InstanceOf, SkipValidation

from greenroom import Budget, Definition, InvalidInput
from greenroom.base.checks import Count, Seconds, Timeout, check, check_options


@pytest.mark.parametrize(
    ("annotation", "value", "complaint"),
    [
        (Count, -1, "be 0 or more, not -1"),
        (Count, True, "be a whole number, not True"),
        (Seconds, math.inf, "be a finite number, not inf"),
        (Timeout, math.nan, "be 0 or more, not nan"),
        (Seconds | None, "sk-secret", "be a number, not a str"),
        (Budget | None, {}, "be a Budget, not a dict"),
        (InstanceOf[Definition], {"name": "a"}, "be a Definition, not a dict"),
        (Sequence[str], "sk-secret", "be a list, not a str"),
        (Sequence[str | Budget], ["a", 4], "hold text or a Budget in each place, not 4"),
        (Literal["a", "b"], "c", "be one of 'a' or 'b', not 'c'"),
    ],
)
def test_a_wrong_value_is_refused_by_name_without_showing_text(annotation, value, complaint):
    with pytest.raises(InvalidInput) as refusal:
        check(annotation, size=value)
    assert str(refusal.value) == f"size must {complaint}"


def test_options_are_checked_against_their_declaration():
    class Options(TypedDict, total=False):
        wait: Timeout
        extra: SkipValidation[int]

    check_options(Options, {"wait": math.inf, "extra": "anything"}, "a door")
    with pytest.raises(InvalidInput, match="wait must be 0 or more"):
        check_options(Options, {"wait": -1}, "a door")
    with pytest.raises(InvalidInput, match="'wiat' is not an option of a door; the options are w"):
        check_options(Options, {"wiat": 1}, "a door")
