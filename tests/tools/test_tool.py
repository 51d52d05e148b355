from __future__ import annotations

import contextvars
import functools
import json
import threading
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal, Optional

import pytest
from pydantic import BaseModel, Field

from greenroom.base.errors import InvalidInput
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError, tool
from tests.tools.calling import call

if TYPE_CHECKING:
    from sqlite3 import Connection


class Line(BaseModel):
    sku: str
    count: int = 1


class Shop:
    """Answers about stock."""

    def __init__(self, stock=3):
        self.stock = stock

    def count(self, sku: str) -> int:
        """Count an item."""
        return self.stock

    async def __call__(self, line: Line) -> bool:
        return line.count <= self.stock


def fetch(region: str, order: int, api_key: str = "") -> str:
    """Fetch an order."""
    return f"{region} {order} {api_key}"


def test_the_schema_comes_from_the_signature_and_the_description_from_the_docstring():
    @tool
    def find(q: Annotated[str, Field(description="Words")], kind: Literal["a", "b"] = "a"):
        """Find things."""

    assert (find.name, find.description) == ("find", "Find things.")
    assert find.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["q"],
        "properties": {
            "q": {"type": "string", "description": "Words"},
            "kind": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }


async def test_arguments_arrive_as_their_declared_types():
    @tool
    async def order(lines: list[Line], day: date):
        return [type(lines[0]).__name__, lines[0].count, day.year]

    assert await call(order, lines=[{"sku": "x"}], day="2026-01-02") == '["Line",1,2026]'


async def test_parameters_may_have_any_name_or_alias():
    @tool
    def odd(schema: str, _x: int, start: Annotated[int, Field(alias="from")], n: int = Field(2)):
        return [schema, _x, start, n]

    assert list(odd.parameters["properties"]) == ["schema", "_x", "from", "n"]
    assert await call(odd, {"schema": "s", "_x": 0, "from": 1}) == '["s",0,1,2]'


async def test_a_bound_method_is_a_tool():
    count = tool(Shop(7).count)
    assert (count.name, count.description) == ("count", "Count an item.")
    assert await call(count, sku="x") == "7"


async def test_a_callable_object_is_a_tool():
    shop = tool(Shop())
    assert (shop.name, shop.description) == ("Shop", "Answers about stock.")
    assert await call(shop, line={"sku": "x", "count": 4}) == "false"


async def test_what_a_partial_binds_is_hidden_from_the_model_and_cannot_be_changed():
    bound = tool(functools.partial(fetch, "eu", api_key="hush"))
    assert (bound.name, bound.description) == ("fetch", "Fetch an order.")
    assert "hush" not in json.dumps(bound.parameters)
    assert await call(bound, order=7) == "eu 7 hush"
    with pytest.raises(ToolError, match="api_key"):
        await call(bound, order=7, api_key="mine")


async def test_a_decorated_function_keeps_its_signature_and_is_awaited():
    async def inner(line: Line):
        return line.sku

    wrapped = functools.wraps(inner)(lambda **arguments: inner(**arguments))
    assert await call(tool(wrapped), line={"sku": "x"}) == "x"


def plain(context: ToolContext): ...
def generic(context: ToolContext[int]): ...
def union(context: ToolContext[int] | None = None): ...
def optional(context: Optional[ToolContext] = None): ...  # noqa: UP045
def annotated(context: Annotated[ToolContext, "note"]): ...
def unimported(context: ToolContext[Connection]) -> Connection: ...


@pytest.mark.parametrize("shape", [plain, generic, union, optional, annotated, unimported])
async def test_the_context_is_filled_in_and_hidden_however_it_is_annotated(shape):
    made = tool(functools.wraps(shape)(lambda context: context.deps))
    assert made.parameters["properties"] == {}
    assert await call(made, context=ToolContext(deps=5)) == "5"


async def test_a_plain_function_runs_in_a_thread_with_the_callers_context_variables():
    request = contextvars.ContextVar("request")
    request.set("r1")

    @tool
    def where():
        return [threading.current_thread() is threading.main_thread(), request.get()]

    assert await call(where) == '[false,"r1"]'


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (None, "null"),
        ("é", "é"),
        ("bad \udcff name", "bad ? name"),
        (Line(sku="x"), '{"sku":"x","count":1}'),
        ({"at": date(2026, 1, 2), "sum": Decimal("0.10")}, '{"at":"2026-01-02","sum":"0.10"}'),
        (b"\x00\x01", '"AAE="'),
        ([float("nan")], '["NaN"]'),
    ],
    ids=ascii,
)
async def test_a_result_becomes_valid_text(result, text):
    assert await call(giving(result)) == text


async def test_a_result_that_is_not_json_says_that_the_tool_ran():
    circle = []
    circle.append(circle)
    for result in (Shop(), {"nested": Shop()}, circle):
        with pytest.raises(ToolError, match="give ran, but its result"):
            await call(giving(result))


def giving(result):
    return tool(lambda: result, name="give")


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"sku": 1}', "sku"), ("{}", "required"), ('{"sku": "a', "JSON"), ("[]", "object")],
)
def test_bad_arguments_are_explained_to_the_model(text, cause):
    with pytest.raises(ToolError, match=cause):
        tool(Shop().count).parse(text)


def test_a_tool_built_by_hand_takes_only_a_json_object():
    made = Tool(name="raw", description="", parameters={}, handler=None)
    assert made.parse('{"a": 1}') == {"a": 1}
    for text in ("[1]", '{"a":', '{"a": NaN}'):
        with pytest.raises(ToolError, match="Invalid arguments"):
            made.parse(text)


def untyped(q): ...
def starred(*words: str): ...
def opaque(shop: Shop): ...
def missing(database: Connection): ...
def streaming():
    yield


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (untyped, "give 'q' a type"),
        (starred, "by name"),
        (opaque, r"ToolContext\.deps.*Shop"),
        (missing, "'database'.*Connection"),
        (streaming, "return it"),
        (Shop.count, "from an instance"),
        (lambda: None, r"name=\.\.\."),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_with_advice(function, advice):
    with pytest.raises(InvalidInput, match=advice):
        tool(function)


def test_approval_may_depend_on_the_arguments():
    guarded = tool(approval=lambda arguments: arguments["order"] > 100)(fetch)
    assert guarded.needs_approval({"order": 101})
    assert not guarded.needs_approval({"order": 1})
