"""The pages of runs, of the runtime and of data."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from greenroom import Agent, AgentDied, Definition, State, facts
from greenroom.testing import call, fail, stall
from tests.console.server import ORG
from tests.console.steps import REFUSED, button, csv, figure

pytestmark = pytest.mark.slow

BOSS = Definition(name="boss", description="Delegates.", tools=["refund", "task"])


def test_a_run_is_watched_as_it_delegates_asks_and_finishes(page, site):
    site.runtime.registry.register(BOSS)
    site.script("boss", call("task", subagent_type="excel-analyst", prompt="Look"), "*None*.")
    analyst = site.gate("excel-analyst", call("ask_user_question", question="Which file?"))
    site.script("excel-analyst", call("artifact_reader"), "There is no file.")
    page.goto("/runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    button(page, "New run").click()
    page.get_by_role("dialog").get_by_label("Agent").select_option("boss")
    page.get_by_label("Prompt").fill("Any files?")
    button(page, "Start").click()

    lanes, timeline = page.locator("#tree li"), page.locator("#timeline")
    expect(lanes).to_contain_text(["BossRunning", "Excel AnalystRunning"])
    expect(lanes.last).to_have_attribute("aria-level", "2")
    analyst.open()
    expect(page.locator("#status")).to_have_text("Waiting")
    page.get_by_label("Your answer").fill("Any")
    button(page, "Answer").click()

    expect(page.locator("#status")).to_have_text("Completed")
    expect(timeline.locator("em")).to_have_text("None")
    [run] = site.do(site.runtime.list_runs())
    expect(figure(page, "Tokens out")).to_have_text(str(run.result.usage.output_tokens))
    expect(figure(page, "Tool calls")).to_have_text("3")
    expect(figure(page, "Restarts")).to_have_text("0")
    task = timeline.get_by_role("listitem").filter(has_text="calledtask")
    task.get_by_text("Arguments and result").click()
    expect(task.get_by_text("There is no file.")).to_be_visible()

    lanes.last.get_by_role("button").click()
    expect(timeline).not_to_contain_text("Any files?")
    expect(timeline).to_contain_text("was answered by local")


def test_the_list_is_live_and_filtered_and_a_run_shows_restarts_until_cancelled(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(404))
    site.script("bi-lead", fail(401), stall("Thinking"))
    site.do(site.runtime.run("bi-lead", "One"))
    page.goto("/runs")
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["Failed"])
    run = site.do(site.runtime.start("bi-lead", "Two"))
    expect(rows).to_contain_text(["Running", "Failed"])
    page.get_by_label("Status").select_option("Running")
    expect(rows).to_have_count(1)

    rows.get_by_role("link").click()
    expect(page.locator("#timeline")).to_contain_text("is writingThinking")
    conversation = site.runtime._system.agents[ORG, f"{run.id}/bi-lead"]
    site.loop.call_soon_threadsafe(conversation.crash, RuntimeError("a bug"))
    expect(page.locator("#timeline")).to_contain_text("was restarted by its supervisor")
    expect(figure(page, "Restarts")).to_have_text("1")
    button(page, "Cancel run").click()
    button(page, "Stop the run").click()
    expect(page.locator("#status")).to_have_text("Cancelled")
    expect(button(page, "Cancel run")).to_be_hidden()
    assert site.do(run.info()).status == "cancelled"

    page.goto("/run?id=run_missing")
    expect(page.get_by_role("alert")).to_contain_text("Not found")


def test_a_run_of_thousands_of_signals_is_shown_whole(page, site):
    looks = [call("artifact_reader", name=f"{number}.csv") for number in range(60)]
    site.script("excel-analyst", *[looks] * 5, stall("word " * 5000 + "**end**"))
    page.goto(f"/run?id={site.do(site.runtime.start('excel-analyst', 'Go')).id}")
    last = page.locator("#timeline .markdown").last
    expect(last.locator("strong")).to_have_text("end", timeout=60_000)
    assert last.inner_text().count("word") == 5000
    expect(figure(page, "Tool calls")).to_have_text("300")


class Fragile(Agent[State, int]):
    def cmd(self, state, action):
        raise ValueError


async def crash_an_agent(runtime):
    agent = await runtime.spawn(Fragile, id="vase")
    with suppress(AgentDied):
        await agent.ask(1)


def test_the_runtime_shows_its_pool_its_agents_and_the_signals_asked_for(page, site):
    page.goto("/runtime")
    expect(page.get_by_text("No agents are alive")).to_be_visible()
    page.get_by_label("Pattern").fill("agent.*")
    button(page, "Filter").click()
    expect(page.get_by_text("Signals that match agent.*")).to_be_visible()

    alex, betty, cleo = site.do(site.pool.allocate("s", "checkout", 3, "engineer"))
    site.do(site.pool.promote(betty, "checkout", "Fix the totals"))
    site.do(site.pool.release([cleo]))
    site.do(site.pool.allocate("s", "secret", 1, "planner", tenant="other"))
    column = {n: page.get_by_role("region", name=n) for n in ("Available", "Allocated", "Busy")}
    expect(column["Available"].get_by_role("listitem")).to_have_count(8)
    expect(column["Allocated"].get_by_role("listitem")).to_contain_text([alex, "Another org"])
    expect(column["Busy"]).to_contain_text(f"{betty}engineer · Fix the totals")
    countdown = page.get_by_role("region", name="Resting").get_by_role("timer")
    first = int(countdown.inner_text().split()[0])
    assert first <= 60
    expect(countdown).to_have_text(re.compile(f"^({'|'.join(map(str, range(1, first)))}) s"))

    site.script("boss", call("task", subagent_type="excel-analyst", prompt="Look"))
    site.script("excel-analyst", stall("Hm"))
    site.do(site.runtime.start(BOSS, "Go"))
    tree, signals = page.locator("#supervision"), page.get_by_role("list", name="Signals")
    expect(tree.locator("li li li")).to_contain_text("excel-analyst")
    site.do(crash_an_agent(site.runtime))
    expect(tree).to_contain_text("vase1 restart")
    expect(signals).to_contain_text("agent.restarted")
    expect(signals).not_to_contain_text("model.requested")


def test_a_bad_pattern_says_why(page, expected_errors):
    expected_errors.append(REFUSED.format(400))
    page.goto("/runtime")
    page.get_by_label("Pattern").fill("tool..x")
    page.get_by_label("Pattern").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("tool..x")


def test_an_import_names_its_bad_rows_and_once_mended_gives_health_signals(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(400))
    people = "Name,Manager,Capacity hours,Allocated hours\nAnn,,40,40\nBo,Anne,40,60\n"
    page.goto("/data")
    expect(page.get_by_text("No records yet")).to_be_visible()
    chooser = page.get_by_label("Files to import")
    chooser.set_input_files(csv("people.csv", people))
    button(page, "Import").click()
    expect(page.get_by_role("table", name="Problems").get_by_role("cell")).to_contain_text(
        ["people.csv", "people", "3", "reports_to", "did you mean 'Ann'?"]
    )
    page.set_viewport_size({"width": 360, "height": 720})
    problem = page.get_by_role("cell", name="did you mean").bounding_box()
    assert problem["x"] + problem["width"] < 360

    chooser.set_input_files(csv("people.csv", people + "Cy,,x,x\n" * 100))
    button(page, "Import").click()
    expect(page.get_by_role("alert")).to_contain_text("there may be more")

    chooser.set_input_files(csv("export.csv", people.replace("Anne", "Ann")))
    page.get_by_label("What the files hold").select_option("resources")
    button(page, "Check only").click()
    expect(page.get_by_text("Nothing has been changed yet")).to_be_visible()
    assert not site.do(site.orchestrator.context.health_signals(ORG))
    button(page, "Import").click()
    expect(figure(page, "Resources")).to_have_text("2")
    expect(page.locator("#health li").first).to_contain_text("CriticalBo is overloaded: 60 hours")


def test_the_sample_company_can_be_imported_and_then_replaced_whole(page, tmp_path):
    page.goto("/data")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download a sample company").click()
    download.value.save_as(workbook := Path(tmp_path, "org.xlsx"))
    page.get_by_label("Files to import").set_input_files(workbook)
    button(page, "Import").click()
    expect(page.locator("#health")).to_contain_text("Priya Raman is overloaded", timeout=60_000)

    page.get_by_label("Files to import").set_input_files(csv("people.csv", "Name\nAnn\n"))
    page.get_by_role("switch", name="Replace everything").check()
    button(page, "Import").click()
    button(page, "Import and delete").click()
    expect(figure(page, "Goals")).to_have_text("0")


def test_a_decision_shows_after_a_reload_and_a_refused_call_shows_its_arguments(page, site):
    look = call("task", subagent_type="excel-analyst", prompt="Look")
    site.script("boss", [call("refund", order=7), call("refund", order="eight"), look])
    site.script("excel-analyst", stall("Hm"))
    page.goto(f"/run?id={site.do(site.runtime.start(BOSS, 'Go')).id}")
    button(page, "Approve").click()
    expect(button(page, "Approve")).to_be_hidden()
    page.reload()
    timeline = page.locator("#timeline")
    expect(timeline).to_contain_text("asked for approval")
    expect(page.locator("#main")).to_contain_text(re.compile("Decided|was approved"))
    expect(button(page, "Approve")).to_be_hidden()
    refused = timeline.get_by_role("listitem").filter(has_text="calledrefundError")
    expect(refused).to_contain_text('"order": "eight"')


def test_the_list_keeps_its_search_and_filter_on_back(page, site):
    for prompt in ("Sales by month", "Any files?"):
        site.do(site.runtime.run("excel-analyst", prompt))
    page.goto("/runs")
    page.get_by_label("Search").fill("sales")
    page.get_by_label("Search").press("Enter")
    page.get_by_label("Status").select_option("Completed")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(1)
    rows.get_by_role("link").click()
    expect(page.locator("#timeline")).to_contain_text("Sales by month")
    page.go_back()
    page.reload()
    expect(rows).to_contain_text(["Sales by month"])
    expect(rows).to_have_count(1)
    expect(page.get_by_label("Status")).to_have_value("completed")


def test_signals_survive_a_filter_and_link_to_their_run_and_deltas_take_one_row(page, site):
    page.goto("/runtime")
    expect(page.get_by_text("Signals that match **")).to_be_visible()
    site.script("excel-analyst", stall("word " * 300))
    run = site.do(site.runtime.start("excel-analyst", "Go", pool="default"))
    signals = page.get_by_role("list", name="Signals").get_by_role("listitem")
    expect(signals.filter(has_text="model.delta \u00d7")).to_have_count(1)
    worker = page.get_by_role("region", name="Busy").get_by_role("link")
    expect(worker).to_have_attribute("href", f"run?id={run.id}")
    page.get_by_label("Pattern").fill("run.*")
    button(page, "Filter").click()
    expect(signals).to_have_count(1)
    signals.locator("summary").click()
    expect(signals.get_by_role("link")).to_have_attribute("href", f"run?id={run.id}")


STEPS_OF = """async (signals) => {
  const script = document.querySelector("script[src*='/js/']").src;
  const base = script.slice(0, script.indexOf("/js/"));
  const { Trace } = await import(`${base}/js/run/trace.js`);
  const { StepView } = await import(`${base}/js/run/steps.js`);
  const trace = new Trace({ status: "running", lastEventId: "0", pauses: [], agentNames: {} });
  for (const signal of signals) trace.add(signal);
  return trace.steps.map((step) => new StepView().show(step, trace.startedAt).textContent);
}"""


def test_a_run_from_before_recoveries_were_recorded_still_shows_its_interruption(page):
    def signal(second, epoch, type, **data):
        place = {"agentPath": "a", "sequence": epoch * facts.CLAIM_SPAN + second}
        return {"type": type, "time": f"2026-01-01T00:00:{second:02}Z", "data": data, **place}

    signals = [
        signal(1, 0, "conversation.started", agent="a", prompt="Go"),
        signal(25, 1, "conversation.finished", status="cancelled"),
    ]
    page.goto("/runs")
    assert ["interrupted" in step for step in page.evaluate(STEPS_OF, signals)] == [0, 1, 0]
