"""The keyboard keeps its place while a page changes under it."""

import pytest
from playwright.sync_api import expect

from greenroom import Definition
from greenroom.testing import call
from tests.console.steps import REFUSED, button, message_box, open_chat, reply_of

pytestmark = pytest.mark.slow


def test_the_focus_outlasts_each_change_of_a_reply(page, site):
    gates = [site.gate("people-expert", "Done.") for _ in range(2)]
    open_chat(page, site.add_conversation("People Expert"))
    reply, box = reply_of(page, "People Expert"), message_box(page)
    link = reply.get_by_role("link", name="View run")
    for gate, left_on, ends_on in zip(
        gates, (link, button(page, "Stop")), (link, box), strict=True
    ):
        box.fill("Well?")
        button(page, "Send").press("Enter")
        expect(reply).to_have_attribute("data-status", "writing")
        expect(box).to_be_focused()
        left_on.focus()
        gate.open()
        expect(reply).to_have_attribute("data-status", "completed")
        expect(ends_on).to_be_focused()


def test_the_focus_outlasts_a_refused_answer_and_the_end_of_a_tool_call(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(400))
    boss = Definition(name="boss", tools=["task(excel-analyst)"])
    site.script("boss", call("task", subagent_type="excel-analyst", prompt="Look"))
    site.script("excel-analyst", call("ask_user_question", question="Which?"))
    analyst = site.gate("excel-analyst", "Done.")
    page.goto(f"/run?id={site.do(site.runtime.start(boss, 'Go')).id}")
    answer = page.get_by_label("Your answer")
    answer.fill("  ")
    expect(answer).to_have_js_property("validity.valid", False)
    answer.fill("x" * 32_001)
    answer.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("32,000")
    expect(answer).to_be_focused()

    button(page, "Skip").press("Enter")
    expect(page.get_by_role("main")).to_be_focused()
    details = page.get_by_text("Arguments and result").first
    details.focus()
    analyst.open()
    expect(page.locator("#status")).to_have_text("Completed")
    expect(details).to_be_focused()


def test_a_refused_field_gets_the_focus_and_is_called_by_its_label(page, expected_errors):
    expected_errors.append(REFUSED.format(400))
    page.goto("/agents")
    button(page, "Add agent").click()
    for label, text in (("Name", "Critic"), ("Role", " "), ("Prompt", "Doubt.")):
        page.get_by_label(label, exact=True).fill(text)
    button(page, "Create agent").click()
    expect(page.get_by_role("alert")).to_contain_text("Role: it must have some text")
    expect(page.get_by_label("Role", exact=True)).to_be_focused()
