"""Arguments, results and typed answers that are not quite plain JSON."""

import json
import math
import sqlite3
from contextlib import closing
from decimal import Decimal
from typing import Any

import numpy as np
import pytest
from pydantic import BaseModel

from greenroom import File, Image, InvalidInput, Tool, ToolError, tool
from greenroom.llm.output import OutputType
from greenroom.tools.results import result_text, with_attachments_of

PNG = Image.from_bytes(bytes(100))


class Line(BaseModel):
    price: Decimal
    count: int = 1
    notes: Any = None


@tool
def order(
    lines: list[Line] = (),
    limit: int = 10,
    tag: str = None,  # noqa: RUF013
    note: str | None = "n",
    by: dict[str, int] | None = None,
): ...


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        ('{"lines": "[{\\"price\\": 2}]"}', "lines", [Line(price=2)]),
        ('{"lines": ["{\\"price\\": 2}"]}', "lines", [Line(price=2)]),
        ('{"lines": [{"price": 2, "count": null}]}', "lines", [Line(price=2)]),
        ('{"limit": null}', "limit", 10),
        ('{"tag": null}', "tag", None),
        ('{"note": null, "limit": null}', "note", None),
        ('{"note": "[1]", "limit": null}', "note", "[1]"),
    ],
)
def test_arguments_that_can_mean_only_one_thing_are_mended(arguments, name, value):
    assert order.parse(arguments)[name] == value


@pytest.mark.parametrize(
    "arguments",
    [
        '{"by": {"a": null}}',
        '{"lines": [{"price": null}]}',
        '{"lines": "1, 2"}',
        '{"by":' + "[" * 5000,
        '{"by":' + "[" * 150 + "]" * 150 + "}",
    ],
    ids=lambda text: text[:24],
)
def test_arguments_that_would_take_a_guess_are_refused(arguments):
    with pytest.raises(ToolError, match="Invalid arguments"):
        order.parse(arguments)


def test_a_tool_built_by_hand_is_mended_by_its_schema():
    schema = {"type": "object", "properties": {"ids": {"type": "array"}, "n": {"type": "integer"}}}
    made = Tool(name="raw", description="", parameters=schema, handler=None)
    assert made.parse('{"ids": "[1.50]", "n": null, "x": null}') == {"ids": [1.5], "x": None}


@pytest.mark.parametrize("digits", ["12345678901234567.89", "19.90", "0.1"])
def test_a_decimal_keeps_every_digit_in_arguments_and_stored_answers(digits):
    text, typed = f'{{"price": {digits}, "notes": 1.50}}', OutputType(Line)
    answer = typed.convert(json.loads(json.dumps(typed.read(text))))
    for line in (answer, order.parse(f'{{"lines": [{text}]}}')["lines"][0]):
        assert (str(line.price), line.notes) == (digits, 1.5)


def test_a_default_that_json_cannot_hold_stays_out_of_the_schema_and_still_applies():
    class Range(BaseModel):
        top: float = math.inf
        edges: list[float] = [math.nan]

    @tool
    def search(span: Range, most: float = math.inf): ...

    json.dumps([search.parameters, OutputType(Range).schema], allow_nan=False)
    assert search.parse('{"span": {}}')["most"] == math.inf


@pytest.mark.parametrize(
    "reply",
    [
        '<think>Is it {"price": 9}?</think>\n{"price": 1}',
        'Maybe {"price": 9}.</think>{"price": 1}',
        'Here it is:\n```json\n{"price": 1}\n```\nAnything else?',
        'As {asked} in [1], the answer is {"price": 1}.',
        '```py\nf()\n```\n```json\n{"price": 1}\n```',
    ],
)
def test_a_typed_answer_is_found_in_thinking_and_prose(reply):
    assert OutputType(Line).read(reply) == {"price": 1}


@pytest.mark.parametrize(
    "reply",
    ['Either {"price": 1} or {"price": 2}', '<think>{"price": 1}', '{"notes": {"price": 1},', ""],
)
def test_a_typed_answer_is_not_guessed(reply):
    with pytest.raises(InvalidInput):
        OutputType(Line).read(reply)


def test_the_values_of_data_libraries_become_json():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("select 1 as id").fetchall()
    result = {
        np.int64(1): np.arange(2),
        "day": np.datetime64("2026-01-02T00:00:00", "ns"),
        "rows": rows,
        "line": Line(price=1, notes=np.float32(0.5)),
        "keys": {"a": 1}.keys(),
    }
    assert json.loads(result_text(result)) == {
        "1": [0, 1],
        "day": "2026-01-02T00:00:00.000000000",
        "rows": [{"id": 1}],
        "line": {"price": "1", "count": 1, "notes": 0.5},
        "keys": ["a"],
    }


def test_a_result_with_no_json_form_names_the_type_at_fault():
    with pytest.raises(TypeError, match="object"):
        result_text({"fine": 1, "not": [object()]})


@pytest.mark.parametrize("result", [PNG, ["See:", PNG], {"page": [PNG]}, Line(price=1, notes=PNG)])
def test_an_attachment_anywhere_in_a_result_is_named_and_not_written_out(result):
    text = result_text(result)
    assert (with_attachments_of(text, f"<{text}>").attachments, "base64" in text) == ((PNG,), False)


def test_a_file_needs_bytes_and_a_type(tmp_path):
    (path := tmp_path / "a.pdf").write_bytes(b"%PDF")
    assert File.from_path(path) == File.from_bytes(b"%PDF", "Application/PDF", name="a.pdf")
    for data, media_type in [("text", "text/plain"), (b"", "pdf")]:
        with pytest.raises(InvalidInput):
            File.from_bytes(data, media_type)
