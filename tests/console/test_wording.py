"""The pages speak to people, in the words that they use themselves."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import greenroom
from greenroom.base.limiter import OverBudget
from tests.console.steps import REFUSED, button, csv

pytestmark = pytest.mark.slow

OWN_WORDS = {"budget", "cancelled", "declined", "remote", "replay_differs", "script_error"}
"""The kinds of error whose own message says more than a fixed sentence could."""


def worded(page, function, values):
    script = """async ([name, values]) => {
        const frame = document.querySelector("script[src$='frame.js']").src;
        return values.map((await import(new URL("lib/wording.js", frame)))[name]);
    }"""
    return page.evaluate(script, [function, values])


def test_a_wrong_address_leads_back_and_an_import_names_the_pages_own_options(
    page, expected_errors
):
    expected_errors += [REFUSED.format(404), REFUSED.format(400)]
    page.goto("/data/import")
    expect(page.get_by_role("heading")).to_have_text("Page not found")
    page.get_by_role("link", name="Go to the console").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Agents")

    page.goto("/data")
    latin = {**csv("roles.csv", ""), "buffer": "name\nCafé\n".encode("cp1252")}
    for file, advice in (
        (csv("goals.csv", "name,due date\nA,01/02/2031\n"), "month first under Dates"),
        (csv("resources.csv", "name\tcapacity hours\nA\t1.200\n"), "1.5 or 1,5 under Decimals"),
        (latin, "choose its encoding under Text"),
        (csv("export.csv", "name\nA\n"), "choose one under Contents"),
    ):
        page.get_by_label("Files to import").set_input_files(file)
        button(page, "Check only").click()
        expect(page.get_by_role("table", name="Problems")).to_contain_text(advice)


def test_every_kind_of_failure_and_every_agent_has_words_of_its_own(page):
    page.goto("/agents")
    source = "".join(file.read_text() for file in Path(greenroom.__file__).parent.rglob("*.py"))
    kinds = set(re.findall(r'\b(?:Failure|ModelError|RunError)\(\s*"(\w+)"', source)) - OWN_WORDS
    assert len(kinds) > 25
    errors = [{"kind": kind, "message": f"raw {kind}"} for kind in sorted(kinds)]
    assert [text for text in worded(page, "whyFailed", errors) if text.startswith("Raw")] == []

    spent = [OverBudget("tenant 'acme'", "cost", 2.5), OverBudget("agent 'a/b'", "tokens", 50_000)]
    assert worded(page, "whyFailed", [{"kind": "budget", "message": str(e)} for e in spent]) == [
        "The organization has reached its limit of $2.50.",
        "An agent has reached its limit of 50,000 tokens.",
    ]
    (advice,) = worded(page, "plainly", ["it gave no answer (connection_failed)"])
    assert advice.startswith("The model could not be reached.")
    names = ["assistant/bi-lead/sql-analyst#2", "People Expert", "R&D/ops"]
    assert worded(page, "agentName", names) == ["SQL Analyst", "People Expert", "R&D/ops"]
