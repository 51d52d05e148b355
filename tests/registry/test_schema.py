import pytest
from pydantic import ValidationError

from greenroom.registry.document import ParseError
from greenroom.registry.schema import state_type
from tests.registry.files import read


def state_of(field):
    return state_type(read(f"jido:\n  schema:\n    it: {field}").schema)()


@pytest.mark.parametrize(
    ("field", "default", "good", "bad"),
    [
        ("slack/ebb/flood", "slack", "flood", "storm"),
        ("{type: atom, values: [ebb, flood], default: flood}", "flood", "ebb", "storm"),
        ("{type: enum, values: [on, off]}", "on", "off", True),
        ("[north, south]", ["north", "south"], ["east"], [1]),
        ("{type: list, items: string, default: [a]}", ["a"], [], "a"),
        ("{type: list, item_type: integer}", [], [1], ["one"]),
        ("{type: list, items: a/b}", [], ["b"], ["c"]),
        ("string", None, "text", 3),
        ("{type: string, default: calm}", "calm", "rough", None),
        ("{type: integer, min: 0, max: 12}", None, 12, 13),
        ("{type: float, default: 1}", 1.0, 2.5, "deep"),
        ("{type: boolean, default: true}", True, False, "perhaps"),
        ("{type: map}", {}, {"a": [1]}, []),
        ("3", 3, 4, 4.5),
    ],
)
def test_a_field_has_its_default_and_takes_only_its_type(field, default, good, bad):
    state = state_of(field)

    assert state.it == default
    assert state.evolve(it=good).it == good
    with pytest.raises(ValidationError):
        state.evolve(it=bad)


def test_the_state_is_frozen_down_to_its_lists():
    state = state_of("[north]")

    with pytest.raises(ValidationError):
        state.it = []
    with pytest.raises(TypeError):
        state.it.append("south")


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("{it: {type: enum}}", "needs `values`"),
        ("{it: {type: enum, values: [a], default: b}}", "default 'b'"),
        ("{it: {type: colour}}", "schema.it.type"),
        ("{evolve: 1}", "cannot be named 'evolve'"),
    ],
)
def test_a_faulty_schema_is_refused_when_it_is_read(schema, cause):
    with pytest.raises(ParseError, match=cause):
        read(f"jido:\n  schema: {schema}")
