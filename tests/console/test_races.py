"""Double clicks, slow answers, and what other people do meanwhile."""

import pytest
from playwright.sync_api import expect

from greenroom import Approve
from greenroom.testing import call, stall
from tests.console.server import ORG
from tests.console.steps import REFUSED, button, message_box, open_chat, reply_of, say

pytestmark = pytest.mark.slow


def click_again(page, target):
    """The second half of a double click, on what has come under the pointer since the first."""
    target.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_never_presses_the_button_that_takes_the_place_of_the_first(page, site):
    first = site.gate("assistant", [call("refund", order=7), call("refund", order=8)])
    open_chat(page, site.add_conversation())
    say(page, "Refund them")
    click_again(page, button(page, "Stop"))
    first.open()

    button(page, "Approve").first.click()
    expect(button(page, "Approve")).to_have_count(1)
    click_again(page, button(page, "Approve"))
    button(page, "Deny").click()
    expect(reply_of(page, "Assistant")).to_have_attribute("data-status", "completed")
    assert site.refunds == [7]


def test_a_slow_save_is_sent_once_and_leaves_the_next_dialog_alone(page, site, expected_errors):
    expected_errors.append(REFUSED.format(409))
    site.add_agent("Critic")
    page.goto("/agents")
    dialog, held = page.get_by_role("dialog"), []
    name = dialog.get_by_label("Name", exact=True)
    page.route("**/ai-agents/*", lambda route: held.append(route))
    for new_name in ("People Expert", "Cynic"):
        button(page, "Edit Critic").click()
        name.fill(new_name)
        button(dialog, "Save changes").dblclick()
        page.keyboard.press("Escape")
    button(page, "Add agent").click()
    name.fill("Half a na")

    refused, saved = held
    refused.continue_()
    expect(page.locator("#toast")).to_contain_text("already an agent named")
    saved.continue_()
    expect(page.locator("#toast")).to_have_text("Saved Cynic.")
    expect(name).to_have_value("Half a na")
    expect(dialog.get_by_role("alert")).to_have_count(0)


def test_a_form_goes_once_somebody_else_has_answered_it(page, site):
    site.script("assistant", call("refund", order=7), stall("Paid"))
    chat, conversation = site.orchestrator.chat, site.add_conversation()
    [pause] = site.do(chat.send(ORG, conversation, "Refund it")).messages[1].pauses
    open_chat(page, conversation)
    expect(button(page, "Approve")).to_be_visible()
    site.do(chat.answer(ORG, conversation, pause.id, Approve()))
    expect(reply_of(page, "Assistant")).to_contain_text("Paid")
    expect(button(page, "Approve")).to_have_count(0)


def test_what_somebody_else_has_deleted_is_no_longer_offered(page, site, expected_errors):
    expected_errors.append(REFUSED.format(404))
    critic = site.add_agent("Critic")
    conversation = site.add_conversation("Critic", "People Expert")
    page.route("**/conversations?*", lambda route: None)  # The list would bring the news early.
    open_chat(page, conversation)
    site.do(site.orchestrator.agents.delete(ORG, critic.id))
    button(page, "Participants").click()
    expect(page.get_by_text("1 agent chosen.")).to_be_visible()
    button(page, "Save changes").click()
    expect(page.locator("#room-head p")).to_have_text("People Expert")

    site.do(site.orchestrator.chat.delete(ORG, conversation))
    expect(page.get_by_role("alert")).to_contain_text("Not found")
    expect(message_box(page)).to_be_hidden()
    expect(button(page, "Participants")).to_have_count(0)
