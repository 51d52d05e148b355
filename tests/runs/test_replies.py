"""Replies and results that are more, or less, than text."""

import pytest
from pydantic import BaseModel

from greenroom import (
    Definition,
    File,
    Image,
    Message,
    Middleware,
    ModelReply,
    Runtime,
    Usage,
    Workspace,
    tool,
)
from greenroom.testing import ScriptedModel, call, fail

PNG = Image.from_bytes(b"\x89PNG\r\n\x1a\n")
CLERK = Definition(name="clerk", description="Looks.", tools=["look", "Read"])
LEAD = Definition(name="lead", tools=["task"])


@tool
async def look() -> list:
    return ["The secret page:", PNG]


async def run(script, agent="clerk", output_type=None, **options):
    model = ScriptedModel(script)
    async with Runtime(model=model, definitions=[LEAD, CLERK], tools=[look], **options) as rt:
        result = await rt.run(agent, "Go", output_type=output_type)
    return result, model.requests[-1].messages[-1]


class Editing(Middleware):
    def __init__(self, edit):
        self.edit = edit

    async def around_tool(self, request, proceed):
        return self.edit(await proceed(request))


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        (lambda text: text, (PNG,)),
        (lambda text: text.replace("secret", "*"), (PNG,)),
        (lambda _: "Withheld.", ()),
    ],
)
async def test_a_tools_image_reaches_the_model_while_the_text_names_it(edit, shown):
    _, result = await run([call("look"), "A cat."], middleware=[Editing(edit)])
    assert (result.role, result.attachments, len(result.text) < 100) == ("tool", shown, True)


async def test_read_shows_an_image_or_pdf_by_its_first_bytes(tmp_path):
    (tmp_path / "scan.png").write_bytes(b"%PDF-1.7")
    _, result = await run(
        [call("Read", file_path="scan.png"), "Ok."], workspace=Workspace(tmp_path)
    )
    assert result.attachments == (File.from_bytes(b"%PDF-1.7", "application/pdf", "scan.png"),)


async def test_an_attachment_that_does_not_fit_the_context_is_removed_with_a_note():
    ended, result = await run([call("look"), fail("context_overflow"), "Too big."])
    assert (ended.output, result.attachments) == ("Too big.", ())
    assert "attachments were removed" in result.text


@pytest.mark.parametrize(
    ("said", "heard"),
    [([["There are 42.", call("look")], " "], "There are 42."), ([""], "empty_reply")],
)
async def test_a_parent_gets_the_findings_of_a_child_whose_last_reply_is_empty(said, heard):
    asking = call("task", subagent_type="clerk", prompt="Count")
    _, result = await run({"lead": [asking, "Done."], "clerk": said}, "lead")
    assert heard in result.text


@pytest.mark.parametrize(("reason", "role"), [("paused", "assistant"), ("malformed_call", "user")])
async def test_a_reply_that_is_not_the_end_of_the_turn_is_followed_by_a_request(reason, role):
    begun = ModelReply(Message.assistant("Searching."), "m", Usage(1), reason)
    ended, last = await run([begun, "Found."])
    assert (ended.output, ended.usage.requests, last.role) == ("Found.", 2, role)


async def test_a_repair_shows_the_schema():
    class Verdict(BaseModel):
        shipping_state: str

    ended, repair = await run(["It has shipped.", {"shipping_state": "x"}], output_type=Verdict)
    assert (ended.status, '"shipping_state"' in repair.text) == ("completed", True)
