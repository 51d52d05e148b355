"""Typed work outlasts Esc, a reload and a sign-in, and never replaces another's unseen."""

import pytest
from playwright.sync_api import expect

from greenroom.testing import call
from tests.console.server import ORG
from tests.console.steps import REFUSED, button, message_box, open_chat, say, sign_in

pytestmark = pytest.mark.slow


def test_a_dialog_keeps_what_was_typed_until_it_is_saved_or_cancelled(page, site, expected_errors):
    expected_errors.append(REFUSED.format(401))
    (_, ada), (_, bo) = (site.add_key("admin", user) for user in ("ada", "bo"))
    dialog = page.get_by_role("dialog")
    instructions = dialog.get_by_label("Custom instructions")

    def edit(name):
        button(page, f"Edit {name} Expert").click()

    page.goto("/agents")
    sign_in(page, ada)
    edit("People")
    instructions.fill("Hiring is frozen.")
    page.keyboard.press("Escape")
    edit("Finance")
    expect(instructions).to_be_empty()
    instructions.fill("Never mind.")
    button(dialog, "Cancel").click()
    edit("Finance")
    expect(instructions).to_be_empty()
    page.keyboard.press("Escape")
    edit("People")
    expect(dialog).to_contain_text("What you had not saved is restored.")

    page.reload()
    expect(instructions).to_have_value("Hiring is frozen.")
    page.context.clear_cookies()
    button(dialog, "Save changes").click()
    sign_in(page, bo)
    edit("People")
    expect(instructions).to_be_empty()
    page.context.clear_cookies()
    page.reload()
    sign_in(page, ada)
    button(dialog, "Save changes").click()
    expect(dialog).to_have_count(0)
    assert site.agents()["People Expert"].custom_instructions == "Hiring is frozen."
    assert page.evaluate("sessionStorage.length") == 0

    edit("People")
    instructions.fill("A secret.")
    page.keyboard.press("Escape")
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_message_an_answer_and_ticks_outlast_a_reload_until_they_are_sent(page, site):
    site.script("assistant", call("ask_user_question", question="Which?"))
    first, second = site.add_conversation(), site.add_conversation("People Expert")
    open_chat(page, first)
    message_box(page).fill("Half a thought")
    page.get_by_role("link", name="People Expert").click()
    expect(message_box(page)).to_be_empty()
    message_box(page).press_sequentially("@Peo\n")
    open_chat(page, first)
    expect(message_box(page)).to_have_value("Half a thought")
    say(page, "A whole thought")
    page.get_by_label("Your answer").fill("The blue one")
    page.reload()
    expect(page.get_by_label("Your answer")).to_have_value("The blue one")
    expect(message_box(page)).to_be_empty()
    button(page, "Answer").click()
    expect(page.get_by_role("log")).to_contain_text("nothing to add")
    open_chat(page, second)
    expect(message_box(page)).to_have_value("@People Expert ")
    assert page.evaluate("sessionStorage.length") == 1

    button(page, "Participants").click()
    page.get_by_role("checkbox", name="Finance Expert").check()
    page.reload()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
    button(page, "Discard").click()
    expect(page.get_by_text("1 agent chosen.")).to_be_visible()


def test_an_edit_that_somebody_else_overtook_is_not_saved_until_both_were_seen(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(409))
    critic = site.add_agent("Critic", system_prompt="Doubt.\r\nAlways.")
    dialog = page.get_by_role("dialog")
    page.goto("/agents")
    button(page, "Edit Critic").click()
    for label in ("Role", "Prompt", "Expertise"):
        dialog.get_by_label(label, exact=True).fill(f"My {label}")
    theirs = {"role_title": "Their Role", "expertise_areas": "Their Expertise", "assertiveness": 9}
    site.do(site.orchestrator.agents.update(ORG, critic.id, theirs))
    page.reload()  # The page now has their version, but the edits began before it.
    button(dialog, "Save changes").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Somebody else has changed this")
    versions = dialog.get_by_role("group", name="Their version")
    expect(versions).to_contain_text(["Their Role", "Their Expertise"])
    assert site.agents()["Critic"].role_title == "Their Role"

    button(versions.first, "Use theirs").click()
    button(dialog, "Save changes").click()
    expect(dialog).to_have_count(0)
    saved = site.agents()["Critic"]
    assert (saved.role_title, saved.system_prompt, saved.expertise_areas, saved.assertiveness) == (
        "Their Role",
        "My Prompt",
        "My Expertise",
        9,
    )
