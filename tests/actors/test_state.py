import pickle

import pytest
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from greenroom.actors.state import State


class Basket(State):
    items: list[str] = Field(default_factory=list)
    prices: dict[str, list[int]] = Field(default_factory=dict)
    tags: set[str] = Field(default_factory=set)
    count: int = Field(default=0, ge=0)


def test_evolve_returns_a_changed_copy():
    before = Basket(items=["tea"])
    after = before.evolve(count="2")
    assert (before.count, after.count) == (0, 2)
    assert after.items is before.items


@pytest.mark.parametrize("change", [{"count": -1}, {"count": "many"}, {"colour": "red"}])
def test_a_change_is_validated(change):
    with pytest.raises(ValidationError, match=next(iter(change))):
        Basket().evolve(**change)


def test_an_error_does_not_repeat_the_value():
    with pytest.raises(ValidationError) as caught:
        Basket().evolve(count="sk-" + "private")
    assert "sk-private" not in str(caught.value)


@pytest.mark.parametrize("make", [Basket, Basket().evolve])
def test_nothing_in_a_state_can_be_changed_in_place(make):
    state = make(items=["tea"], prices={"tea": [1]}, tags={"hot"})
    with pytest.raises(ValidationError, match="frozen"):
        state.count = 1
    for change in (state.items.clear, state.prices.clear, state.prices["tea"].clear):
        with pytest.raises(TypeError, match="evolve"):
            change()
    with pytest.raises(TypeError, match="frozen"):
        state.tags.add("cold")


def test_a_list_made_by_a_validator_is_frozen_too():
    class Sorted(State):
        items: list[int]

        @field_validator("items")
        @classmethod
        def in_order(cls, items):
            return sorted(items)

    with pytest.raises(TypeError, match="frozen"):
        Sorted(items=[]).evolve(items=[2, 1]).items.append(0)


def test_a_rule_over_two_fields_sees_both_new_values():
    class Span(State):
        low: int = 0
        high: int = 1

        @model_validator(mode="after")
        def ordered(self):
            assert self.low <= self.high
            return self

    assert Span().evolve(low=5, high=6) == Span(low=5, high=6)
    with pytest.raises(ValidationError):
        Span().evolve(low=5)


def test_a_model_that_can_change_is_refused():
    class Loose(BaseModel):
        n: int = 0

    class Holder(State):
        loose: Loose

    with pytest.raises(ValidationError, match="derive it from State"):
        Holder(loose=Loose())


def test_a_nested_state_may_be_given_as_a_mapping():
    class Shop(State):
        first: Basket = Basket()
        second: Basket = Basket()

    shop = Shop().evolve(first={"count": 1}, second={"items": ["tea"]})
    assert shop == Shop(first=Basket(count=1), second=Basket(items=["tea"]))


@pytest.mark.filterwarnings("error")
def test_a_state_survives_json_and_pickle():
    state = Basket(items=["tea"], prices={"tea": [1]}, tags={"hot"})
    assert Basket.model_validate_json(state.model_dump_json()) == state
    assert pickle.loads(pickle.dumps(state)) == state
