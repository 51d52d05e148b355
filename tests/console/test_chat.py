from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from greenroom.teams.bi import ArtifactStore
from greenroom.testing import call, fail, stall
from tests.console.server import ORG
from tests.console.steps import REFUSED, button, csv, message_box, open_chat, reply_of, say

pytestmark = pytest.mark.slow


def test_a_group_is_picked_by_search_and_answers_when_mentioned(page, site):
    site.add_agent("Devil's Advocate", can_call_built_in_agents=True)
    site.script("people-expert", "**Ann** is overloaded.")
    site.script("devils-advocate", call("task", subagent_type="finance-expert", prompt="?"), "No.")
    finance = site.gate("finance-expert", "It costs a lot.")
    page.goto("/chat")
    expect(page.get_by_text("No conversations yet")).to_be_visible()

    button(page, "New conversation").click()
    picker = page.get_by_role("dialog")
    search = picker.get_by_label("Search agents")
    search.fill("nobody")
    expect(picker.get_by_text("No agent matches")).to_be_visible()
    search.fill("HIRING")
    expect(picker.get_by_role("checkbox")).to_have_count(1)
    search.press("Enter")
    search.fill("devil")
    picker.get_by_role("group", name="Custom").get_by_role("checkbox").check()
    button(picker, "Start conversation").click()
    expect(page.get_by_text("Say something")).to_be_visible()

    page.keyboard.type("ann@")
    expect(page.get_by_role("option")).to_have_count(0)
    page.keyboard.type(" @")
    expect(page.get_by_role("option")).to_have_count(2)
    page.keyboard.type("people e\n@")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    expect(message_box(page)).to_have_value("ann@ @People Expert @Devil's Advocate ")
    page.keyboard.press("Enter")

    expert, advocate = reply_of(page, "People Expert"), reply_of(page, "Devil's Advocate")
    expect(expert.locator("strong")).to_have_text("Ann")
    expect(expert.locator("header")).to_contain_text("Built-in")
    expect(advocate.locator("header")).to_contain_text("Custom")
    expect(advocate).to_contain_text("ConsultingFinance Expert")
    finance.open()
    expect(advocate).to_contain_text("ConsultedFinance ExpertNo.")
    expect(page.get_by_role("region", name="Conversations")).to_contain_text("ann@ @People")

    page.reload()
    expect(advocate).to_contain_text("ConsultedFinance ExpertNo.")


def test_a_reply_streams_until_it_is_stopped_and_the_next_message_is_answered(page, site):
    site.script("people-expert", stall("Let me **think** about"), "Done.")
    open_chat(page, site.add_conversation("People Expert"))
    say(page, "Well?")
    reply = reply_of(page, "People Expert")
    expect(reply).to_contain_text("Let me think about")
    page.reload()
    expect(reply.locator(".markdown")).to_have_text("Let me think about")

    message_box(page).fill("And now?")
    page.locator("#room-thread [type=file]").set_input_files(csv("sales.csv", "a\n1\n"))
    message_box(page).press("Enter")
    expect(page.get_by_text("or stop it, before you send files.")).to_be_visible()
    button(page, "Remove sales.csv").click()
    button(page, "Stop").click()
    expect(reply).to_contain_text("Stopped")
    assert [run.status for run in site.do(site.runtime.list_runs())] == ["cancelled"]

    button(page, "Send").click()
    expect(reply).to_contain_text("Done.")


def test_questions_and_approvals_are_answered_in_place(page, site):
    asks = call("ask_user_question", question="Which month?")
    site.script("assistant", [asks, call("refund", order=7), call("refund", order=8)], "Settled.")
    open_chat(page, site.add_conversation())
    say(page, "Refund them")
    approvals = page.get_by_role("form", name="wants to run refund")
    question = page.get_by_role("form", name="Assistant asks")
    expect(question).to_contain_text("Which month?")
    message_box(page).fill("March")
    message_box(page).press("Enter")
    expect(page.get_by_text("Answer in the form above")).to_be_visible()

    question.get_by_label("Your answer").fill("March")  # Which must outlast the other answers.
    button(approvals.filter(has_text="7"), "Approve").click()
    expect(approvals.filter(has_text="7")).to_have_count(0)
    approvals.get_by_label("Reason").fill("Too late.")
    approvals.get_by_label("Reason").press("Enter")  # Which must not approve.
    button(approvals, "Deny").click()
    expect(approvals).to_have_count(0)
    question.get_by_label("Your answer").press("Enter")

    expect(reply_of(page, "Assistant")).to_contain_text("Settled.")
    results = " ".join(message.text for message in site.model.requests[-1].messages[-3:])
    assert site.refunds == [7]
    assert "March" in results
    assert "Too late." in results


def test_an_approval_shows_every_digit_of_what_it_approves(page, site):
    order = 2**53 + 1
    site.script("assistant", call("refund", order=order))
    open_chat(page, site.add_conversation())
    say(page, "Refund it")
    approval = page.get_by_role("form", name="wants to run refund")
    expect(approval).to_contain_text(f'"order": {order}')
    page.reload()
    expect(approval).to_contain_text(f'"order": {order}')


def test_an_attachment_comes_back_as_an_exact_table_and_a_chart(page, site):
    sql = "select region, sum(amount) total, 9007199254740993 id from sales group by 1 order by 1"
    draw = call("draw_chart", handle="result-1", kind="bar", x="region", y="total", title="Sales")
    site.script("assistant", call("task", subagent_type="bi-lead", prompt="Chart it"), "Here.")
    site.script("bi-lead", call("task", subagent_type="excel-analyst", prompt="Sum"), draw)
    site.script("excel-analyst", call("artifact_reader", sql=sql))
    sales = "region,amount\nNorth,1000.25\nNorth,250.25\n<b>South</b>,800\n"
    open_chat(page, site.add_conversation())

    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files([csv("sales.csv", sales), csv("wrong.csv", "a\n1\n")])
    button(page, "Remove wrong.csv").click()
    say(page, "Chart this")

    reply = reply_of(page, "Assistant")
    expect(reply).to_have_attribute("data-status", "completed", timeout=60_000)
    expect(reply.get_by_role("cell")).to_have_text(
        ["<b>South</b>", "800.00", "9007199254740993", "North", "1250.50", "9007199254740993"]
    )
    expect(reply.get_by_role("img", name="Chart: sales")).not_to_have_js_property("naturalWidth", 0)
    expect(page.get_by_text("wrong.csv")).to_have_count(0)
    in_a_year = SimpleNamespace(now=lambda: site.runtime.clock.now() + 365 * 86_400)
    ArtifactStore(site.folder / "artifacts", clock=in_a_year).prune()
    with page.expect_download() as download:
        page.get_by_role("link", name="sales.csv").click()
    assert Path(download.value.path()).read_text() == sales


def test_failures_are_shown_and_an_unsent_message_is_kept(page, site, expected_errors):
    expected_errors.append(REFUSED.format(400))
    consults = [
        call("task", subagent_type=f"{k}-expert", prompt="?") for k in ("people", "finance")
    ]
    site.script("assistant", consults, "Half of it.", fail(401))
    site.script("finance-expert", fail(500))
    open_chat(page, site.add_conversation())
    reply = reply_of(page, "Assistant")

    say(page, "Tell me")
    expect(reply).to_contain_text("Finance Expert(failed)")
    expect(reply).to_contain_text("This answer is partial")
    say(page, "Again")
    expect(reply.get_by_role("alert")).to_contain_text("No answer")

    say(page, "x" * 32_001)
    expect(page.locator(".composer").get_by_role("alert")).to_contain_text("32,000")
    expect(message_box(page)).to_have_value("x" * 32_001)


def test_a_thread_says_who_will_not_answer_and_that_a_reply_was_empty(page, site):
    site.add_agent("Ann")
    site.script("ann", " ")
    open_chat(page, site.add_conversation("Ann", "People Expert", max_agent_turns=1))
    page.locator("#room-thread [type=file]").set_input_files(csv("sales.csv", "a\n1\n"))
    say(page, "@Finance Expert and @all: well?")
    for _ in range(2):
        expect(page.get_by_role("log").locator(".notice")).to_contain_text(
            [
                "Finance Expert is not in this conversation",
                "Ann can read only images and PDFs",
                "No answer. The model's reply was empty.",
                "People Expert did not get to speak",
            ]
        )
        page.reload()


def test_a_file_that_cannot_be_read_is_named(page, site):
    open_chat(page, site.add_conversation())
    page.locator("#room-thread [type=file]").set_input_files(csv("sales.csv", "a\n1\n"))
    # Playwright's files are copies, which no later change on disk can spoil.
    page.evaluate("() => { Blob.prototype.arrayBuffer = () => Promise.reject(new Error()) }")
    say(page, "Read it")
    expect(page.get_by_role("alert")).to_contain_text("sales.csv is a folder, or has changed")


def test_conversations_keep_their_drafts_and_can_be_changed_and_deleted(page, site):
    site.add_conversation("Finance Expert", title="Money")
    staff = site.add_conversation("People Expert", title="Staff")
    open_chat(page, staff)
    message_box(page).fill("Half a thought")
    page.get_by_role("link", name="Money").click()
    expect(page.get_by_role("heading", name="Money")).to_be_visible()
    expect(message_box(page)).to_have_value("")
    page.go_back()
    expect(message_box(page)).to_have_value("Half a thought")

    button(page, "Participants").click()
    page.get_by_role("checkbox", name="Process Expert").check()
    site.do(site.orchestrator.chat.update(ORG, staff, {"title": "Staffing"}))
    button(page, "Save changes").click()
    expect(page.locator("#room-head")).to_contain_text("StaffingPeople Expert, Process Expert")

    button(page, "Delete conversation").click()
    button(page, "Delete").click()
    expect(page.get_by_role("link", name="Staff")).to_have_count(0)
    assert [each.title for each in site.do(site.orchestrator.chat.list(ORG)).items] == ["Money"]


def test_a_long_conversation_opens_at_its_end_and_hears_other_people(page, site):
    conversation = site.add_conversation("People Expert")
    for number in range(26):
        site.do(site.orchestrator.chat.send(ORG, conversation, f"Question {number}."))
    open_chat(page, conversation)
    log = page.get_by_role("log")
    expect(log.get_by_text("Question 25.")).to_be_in_viewport()

    site.do(site.orchestrator.chat.send(ORG, conversation, {"message": "Hi.", "senderName": "bo"}))
    expect(log.get_by_text("Hi.")).to_be_in_viewport()
    button(page, "Show earlier messages").click()
    expect(log.get_by_role("article")).to_have_count(54)
    expect(log.get_by_role("article").first).to_contain_text("Question 0.")


def test_the_assistant_follows_from_page_to_page(page, site):
    site.script("assistant", call("task", subagent_type="people-expert", prompt="?"), "It is Ann.")
    panel, opener = page.get_by_role("dialog", name="Assistant"), button(page, "Ask the assistant")
    page.goto("/agents")
    opener.click()
    page.keyboard.type("Who is busy?\n")
    expect(panel).to_contain_text("ConsultedPeople ExpertIt is Ann.")
    page.keyboard.press("Escape")
    expect(opener).to_be_focused()
    [talk] = site.do(site.orchestrator.chat.list(ORG)).items
    assert talk.owner == "local"

    for name in ("Chat", "Runs", "Runtime", "Data"):
        with page.expect_navigation():
            page.get_by_role("link", name=name, exact=True).click()
        opener.click()
        expect(panel).to_contain_text("It is Ann.")
    button(panel, "Start over").click()
    expect(panel).to_contain_text("Ask about your organization")


def test_the_assistant_completes_and_marks_a_mention_of_any_active_agent(page, site):
    site.add_agent("Penny", is_active=False)
    page.goto("/data")
    with page.expect_request_finished(lambda request: "ai-agents" in request.url):
        button(page, "Ask the assistant").click()
    page.keyboard.type("@finance-expert and @pe")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(
        ["People ExpertBuilt-in"]
    )
    page.keyboard.type("\n\n")
    expect(page.locator(".mention")).to_have_text(["@finance-expert", "@People Expert"])
    expect(reply_of(page, "People Expert")).to_contain_text("nothing to add")


def test_a_private_thread_keeps_its_questions_marks_what_is_forgotten_and_is_shared(page, site):
    chat = site.orchestrator.chat
    id = site.do(chat.create(ORG, owner="local")).id
    site.script("assistant", call("ask_user_question", question="Which year?"), "Up 4%.")
    turn = site.do(chat.send(ORG, id, "Sales?"))
    site.do(chat.answer(ORG, id, turn.messages[1].pauses[0].id, "2025", by="Ada"))
    site.do(chat.wait(ORG, id, turn.id))
    page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=2))
    page.goto(f"/chat?id={id}")
    expect(page.locator(".exchange")).to_contain_text("Which year?Ada answered: 2025")
    expect(page.get_by_text("no longer remember")).to_be_visible()
    expect(page.locator("#room-head")).to_contain_text("Private")
    button(page, "Share").click()
    button(page, "Share it").click()
    expect(page.locator("#room-head")).not_to_contain_text("Private")
    assert site.do(chat.get(ORG, id)).owner is None
