import pytest
from playwright.sync_api import expect

from tests.console.server import ORG
from tests.console.steps import REFUSED, button

pytestmark = pytest.mark.slow


def test_a_built_in_agent_takes_instructions_and_a_switch_but_no_new_prompt(page, site):
    page.goto("/")
    built_in = page.get_by_role("region", name="Built-in")
    expect(built_in.get_by_role("article")).to_have_count(4)
    expect(built_in.get_by_role("button", name="Delete")).to_have_count(0)
    expect(page.get_by_text("No custom agents yet")).to_be_visible()

    button(page, "Edit People Expert").click()
    dialog = page.get_by_role("dialog", name="People Expert")
    expect(dialog.get_by_role("group", name="Data access")).to_contain_text("Functions")
    expect(dialog.get_by_label("Base prompt")).to_have_value(
        site.agents()["People Expert"].base_prompt
    )
    expect(dialog.get_by_label("Base prompt")).not_to_be_editable()
    dialog.get_by_label("Custom instructions").fill("Hiring is frozen.")
    dialog.get_by_role("switch", name="Active").uncheck()
    button(dialog, "Save changes").click()

    expect(page.get_by_role("article", name="People Expert")).to_contain_text("Inactive")
    saved = site.agents()["People Expert"]
    assert (saved.custom_instructions, saved.is_active) == ("Hiring is frozen.", False)


def test_a_custom_agent_is_created_edited_and_deleted(page, site, expected_errors):
    expected_errors.append(REFUSED.format(409))
    page.goto("/agents")
    button(page, "Add agent").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name", exact=True).fill("People Expert")
    dialog.get_by_label("Role", exact=True).fill("Money")
    dialog.get_by_label("Prompt", exact=True).fill("Count the cost.")
    dialog.get_by_role("switch", name="Can consult built-in agents").check()
    dialog.get_by_label("Reaction to others").select_option("Devil's advocate")
    dialog.get_by_label("Assertiveness").fill("80")
    expect(dialog.locator(".reading")).to_have_text(["80", "3"])
    dialog.get_by_label("Model", exact=True).fill("small-1")
    dialog.get_by_label("Temperature").fill("")
    button(dialog, "Create agent").click()
    expect(dialog.get_by_role("alert")).to_contain_text("already an agent named")

    dialog.get_by_label("Name", exact=True).fill("CFO Advisor")
    button(dialog, "Create agent").click()
    card = page.get_by_role("region", name="Custom").get_by_role("article", name="CFO Advisor")
    expect(card).to_contain_text("Consults built-ins")
    made = site.agents()["CFO Advisor"]
    assert (made.system_prompt, made.model_id, made.temperature) == (
        "Count the cost.",
        "small-1",
        None,
    )
    assert (made.reaction_tendency, made.assertiveness) == ("DevilsAdvocate", 80)

    button(page, "Edit CFO Advisor").click()
    site.do(site.orchestrator.agents.update(ORG, made.id, {"assertiveness": 10}))
    dialog.get_by_label("Role", exact=True).fill("Finance chief")
    button(dialog, "Save changes").click()
    expect(card).to_contain_text("Finance chief")
    assert site.agents()["CFO Advisor"].assertiveness == 10, "the other edit was overwritten"

    button(page, "Delete CFO Advisor").click()
    button(dialog, "Cancel").click()
    assert "CFO Advisor" in site.agents()
    button(page, "Delete CFO Advisor").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("No custom agents yet")).to_be_visible()
    assert "CFO Advisor" not in site.agents()


def test_the_keyboard_alone_edits_an_agent_and_never_loses_its_place(page, site):
    page.goto("/agents")
    edit = button(page, "Edit People Expert")
    expect(edit).to_be_visible()
    for key in ("Tab", "Enter", "Tab", "Tab"):  # Skip the navigation, and pass "Add agent".
        page.keyboard.press(key)
    expect(edit).to_be_focused()
    expect(edit).to_have_css("outline-style", "solid")

    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(edit).to_be_focused()

    page.keyboard.press("Enter")
    page.keyboard.type("Be brief.")
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(edit).to_be_focused()
    assert site.agents()["People Expert"].custom_instructions == "Be brief."
