"""What the pages of runs and usage show, with a priced model behind a real socket."""

import re

import pytest
from playwright.sync_api import expect

from greenroom import Definition
from greenroom.models import Price, Retry
from greenroom.testing import ScriptedServer, call, fail, think
from tests.console.server import ORG, Site
from tests.console.steps import button, csv, figure, message_box, open_chat, reply_of, say

pytestmark = pytest.mark.slow

DESK = [
    Definition(name="desk", handoffs=["billing"], tools=[]),
    Definition(name="billing", tools=["task", "TodoWrite", "refund"]),
    Definition(name="clerk", tools=[]),
]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    with ScriptedServer(site.model) as server:
        site.options = {
            "model": "scripted",
            "base_url": server.base_url,
            "prices": {"scripted": Price(input=1000, output=1000)},
            "retry": Retry(first_delay=0),
            "definitions": DESK,
        }
        yield site.start()
        site.stop()


def open_new_run(page, agent):
    page.goto("/runs")
    button(page, "New run").click()
    page.get_by_role("dialog").get_by_label("Agent").select_option(agent)
    page.get_by_label("Prompt").fill("Where is order 7?")
    button(page, "Start").click()


def test_the_tree_shows_hand_offs_background_work_and_to_dos_and_takes_a_message(page, site):
    look = {"subagent_type": "clerk", "prompt": "Look.", "description": "Find the order"}
    todos = [{"content": "Read", "status": "in_progress"}, {"content": "Mend <b>it</b>"}]
    site.script("desk", [think("Money, so billing."), call("handoff", agent="billing")])
    site.script("billing", call("task", **look, run_in_background=True))
    site.script("billing", call("TodoWrite", todos=todos), "One moment.")
    clerk = site.gate("clerk", "Order 7 shipped.")
    site.script("clerk", "So did order 8.")
    site.script("billing", call("TodoWrite", todos=[{**todos[0], "status": "completed"}]), "Both.")
    open_new_run(page, "desk")

    lanes, timeline = page.locator("#tree .lane"), page.locator("#timeline")
    items = page.locator("#tree").get_by_role("list", name="To-do list of Billing").locator("li")
    expect(lanes).to_contain_text(["DeskHanded off", "Took over from Desk", "ClerkRunning"])
    expect(lanes.last).to_contain_text("In the background · Find the order")
    expect(items).to_have_text(["DoingRead", "To doMend <b>it</b>"])
    expect(timeline).to_contain_text("One moment.")
    lanes.last.click()
    page.get_by_label("A message to Clerk").fill("And order 8?")
    button(page.locator("#send"), "Send").click()
    expect(timeline).to_contain_text("got a message from localNot read yetAnd order 8?")
    clerk.open()

    expect(page.locator("#status")).to_have_text("Completed")
    expect(items).to_have_text(["DoneRead"])
    expect(timeline).not_to_contain_text("Not read")
    page.goto("about:blank")
    site.stop()  # So that only what was recorded is left.
    site.start()
    [run] = site.do(site.runtime.list_runs())
    page.goto(f"/run?id={run.id}")
    timeline.get_by_text("Thinking").first.click()
    expect(timeline.get_by_text("Money, so billing.")).to_be_visible()

    cost = f"${run.result.usage.cost:.2f}"
    expect(figure(page, "Cost")).to_have_text(cost)
    page.get_by_role("link", name="All runs").click()
    expect(page.locator("tbody td").last).to_have_text(cost)
    page.get_by_role("link", name="Usage").click()
    expect(figure(page, "Cost")).to_have_text(cost)
    for by, names in (("model", ["scripted"]), ("agent", ["Billing", "Desk", "Clerk"])):
        cells = page.get_by_role("table", name=f"Usage by {by}").locator("td:first-child")
        assert sorted(cells.all_inner_texts()) == sorted(names)
    expect(page.get_by_role("table", name="Usage by day").locator("td").last).to_have_text(cost)


def test_a_price_that_is_not_known_never_reads_as_free(page, site):
    site.stop()
    del site.options["prices"]
    site.start().do(site.runtime.run("clerk", "Hi"))
    page.goto("/usage")
    expect(figure(page, "Cost")).to_have_text("Unknown")
    expect(page.get_by_text("No price is known for scripted.")).to_be_visible()


def test_a_run_is_queued_then_slowed_down_then_fails_and_is_retried(page, site):
    names = site.do(site.pool.allocate("s", "w", 12))
    site.script("billing", call("refund", order=7), fail(429, retry_after=0.01), fail(401), "Paid.")
    open_new_run(page, "billing")
    status, timeline = page.locator("#status"), page.locator("#timeline")
    expect(status).to_have_text("Queued")
    site.do(site.pool.force_release(names[0]))
    button(page, "Approve").click()
    expect(status).to_have_text("Queued")  # Its first worker is resting.
    site.do(site.pool.force_release(names[0]))

    expect(page.get_by_role("alert")).to_contain_text("did not accept this server's key")
    expect(timeline).to_contain_text(re.compile("will ask the model in.*provider is busy"))
    button(page, "Retry").click()
    site.do(site.pool.force_release(names[1]))
    expect(status).to_have_text("Completed")
    expect(timeline.get_by_role("link", name="a run that failed")).to_be_visible()
    assert site.refunds == [7]


def test_a_denied_call_shows_its_arguments(page, site):
    site.script("billing", [call("refund", order=7), call("TodoWrite", todos=[])])
    open_new_run(page, "billing")
    expect(page.locator("#status")).to_have_text("Waiting")
    expect(page.locator("#tree .lane")).to_contain_text("Waiting")
    button(page, "Deny").click()
    denied = page.locator("#timeline li").filter(has_text="calledrefundDenied")
    denied.get_by_text("Arguments and result").click()
    expect(denied.get_by_text('"order": 7')).to_be_visible()


def test_the_list_comes_back_at_its_place_beyond_the_first_page(page, site):
    async def run_many():
        for number in range(60):
            await site.runtime.run("clerk", f"Question {number}.")

    site.stop()
    site.options = {"model": site.model, "definitions": DESK}
    site.start().do(run_many())
    page.goto("/runs")
    button(page, "Show more").click()
    row = page.get_by_role("row").filter(has_text="Question 2.")
    row.get_by_role("link").click()
    expect(page.locator("#timeline")).to_contain_text("Question 2.")
    page.go_back()
    expect(row).to_be_in_viewport()
    page.reload()
    expect(row).to_be_in_viewport()


def test_a_reply_takes_a_follow_up_shows_its_thinking_and_is_retried(page, site):
    first = site.gate("people-expert", [think("Count the hours."), "Ann is."])
    site.script("people-expert", fail(429, retry_after=0.01))
    second = site.gate("people-expert", fail(401))
    site.script("people-expert", [think("Now Bo."), "Bo is too."])
    open_chat(page, site.add_conversation("People Expert"))
    say(page, "Who is busy?")
    reply = reply_of(page, "People Expert")
    expect(reply).to_contain_text("Working")
    say(page, "And Bo?")
    expect(reply).to_contain_text("And Bo?You · People Expert will read it next")
    expect(message_box(page)).to_have_value("")

    first.open()
    expect(reply).to_contain_text("Ann is.And Bo?YouThe model's provider is busy. Trying again.")
    reply.get_by_text("Thinking").click()
    expect(reply.get_by_text("Count the hours.")).to_be_visible()
    second.open()
    button(reply, "Retry").click()
    for _ in range(2):
        expect(reply).to_contain_text("Now Bo.Ann is.And Bo?YouBo is too.")
        expect(page.get_by_role("log").get_by_role("article")).to_have_count(2)
        page.reload()


def test_an_answer_shows_its_table_sql_and_report_and_folds_what_was_only_explored(page, site):
    queries = [f"select {total} from sales" for total in ("sum(amount)", "count(*)", "min(amount)")]
    sections = [{"heading": "Total", "table": "result-1"}]
    site.script("assistant", call("task", subagent_type="bi-lead", prompt="A report"), "Done.")
    site.script("bi-lead", call("task", subagent_type="excel-analyst", prompt="Sum"))
    site.script(
        "bi-lead", call("task", subagent_type="report-agent", prompt="Write"), "It is 3050."
    )
    site.script("excel-analyst", *(call("artifact_reader", sql=sql) for sql in queries))
    site.script("excel-analyst", "The total is 3050, and the least 50.")
    site.script(
        "report-agent", call("write_report", title="Sales", format="html", sections=sections)
    )
    open_chat(page, site.add_conversation())
    page.locator("#room-thread [type=file]").set_input_files(csv("sales.csv", "amount\n50\n3000\n"))
    say(page, "Write a report of the total")
    reply = reply_of(page, "Assistant")
    expect(reply).to_have_attribute("data-status", "completed", timeout=60_000)

    for shown in (reply, page.get_by_role("region", name="Results")):
        expect(shown.get_by_role("cell")).to_have_text(["3050", "50"])
        shown.get_by_text("SQL", exact=True).first.click()
        expect(shown.get_by_text(queries[0])).to_be_visible()
        shown.get_by_text("1 other result").click()
        expect(shown.get_by_role("cell")).to_have_text(["3050", "50", "2"])
        with page.expect_download():
            shown.get_by_role("link", name="sales.html").click()
        page.goto(f"/run?id={site.do(site.runtime.list_runs(tenant=ORG))[0].id}")
    page.get_by_role("link", name="Open the chat").click()
    expect(reply).to_contain_text("Done.")
