"""The pages of alerts, recommendations, memories, schedules, records and changes."""

from datetime import date

import pytest
from playwright.sync_api import expect

from greenroom.memory import Memory
from greenroom.teams.org.data import import_files
from greenroom.testing import call
from tests.console.server import ORG
from tests.console.steps import REFUSED, button, csv, sign_in

pytestmark = pytest.mark.slow

ANN = "<b>Ann</b>"


def import_people(site, rows, **options):
    files = [("people.csv", f"name,allocated hours,manager,salary\n{rows}".encode())]
    site.do(import_files(site.orchestrator.context.data, ORG, files, **options))
    site.do(site.orchestrator.alerts.check(ORG))


def go_to(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name, exact=True).click()


def test_alerts_show_their_causes_and_the_sidebar_counts_those_not_yet_handled(page, site):
    import_people(site, f"{ANN},58,,\nBo,60,,\nCy,70,,\nDi,44,,")
    page.goto("/data")
    page.get_by_role("listitem").filter(has_text="Bo is overloaded").get_by_text("Causes").click()
    expect(page.get_by_role("link", name="Bo is at 150%")).to_be_visible()
    go_to(page, "Alerts 3 unread")
    ann, bo, cy = (page.get_by_role("article", name=name) for name in (ANN, "Bo", "Cy"))
    ann.get_by_text("Causes").click()
    expect(ann.get_by_role("link")).to_have_text(f"{ANN} is at 145%: 58 of 40 hours a week.")

    button(ann, "Acknowledge").click()
    expect(page.locator("#unread")).to_have_text("2 unread")
    button(bo, "Snooze").click()
    button(page.get_by_role("dialog"), "Snooze").click()
    button(cy, "Dismiss").click()
    expect(page.get_by_text("No unread alerts")).to_be_visible()
    expect(page.locator("#unread")).to_be_hidden()

    page.get_by_label("Status").select_option("All")
    page.reload()
    expect(page.get_by_role("article")).to_contain_text(
        ["Dismissed by local", "Snoozed by local until", "Acknowledged by local"]
    )
    button(page, "Settings").click()
    page.get_by_label("Raise an alert for").select_option("Warnings too")
    page.get_by_role("switch", name="Advice").check()
    site.script("people-expert", "Share her work.")
    button(page, "Save changes").click()
    expect(page.get_by_role("article", name="Di")).to_contain_text("AdviceShare her work.")
    expect(page.locator("#unread")).to_have_text("1 unread")


def test_a_member_decides_on_recommendations_and_sees_what_is_remembered(page, site):
    import_people(site, f"{ANN},58,,")
    proposals = [call("org_recommend", name="Ann", recommendation=t) for t in ("Hire.", "Wait.")]
    site.script("people-expert", proposals)
    site.do(site.orchestrator.consult(ORG, "people", "What now?"))
    memory = Memory(site.runtime)
    for user, text in (("bo", "Likes tables."), ("ada", "Likes charts.")):
        site.do(memory.remember(f"user:{user}", text, tenant=ORG, id="a/b"))
    _, secret = site.add_key("member", "bo")
    page.goto("/recommendations")
    sign_in(page, secret)

    dialog = page.get_by_role("dialog")
    hire, wait = (page.get_by_role("article").filter(has_text=t) for t in ("Hire.", "Wait."))
    for card, verb, reason in ((hire, "Accept", "Overdue."), (wait, "Reject", "No time.")):
        button(card, verb).click()
        dialog.get_by_label("Reason").fill(reason)
        button(dialog, verb).click()
        expect(card).to_contain_text(f"{verb}ed by bo")
        expect(card).to_contain_text(reason)
    import_people(site, f"{ANN},46,,")
    site.do(site.orchestrator.learning.follow_outcomes(ORG))
    page.get_by_label("Status").select_option("Accepted")
    expect(wait).to_have_count(0)
    expect(hire).to_contain_text("Improved145% load → 115% load")

    page.goto("/memories")
    button(page, "Add preference").click()
    dialog.get_by_label("Preference").fill("Train first.")
    button(dialog, "Add").click()
    shared = page.locator("#shared").get_by_role("listitem")
    expect(shared).to_contain_text(["Train first.All specialists", "Overdue.", "No time."])
    button(shared.last, "Forget").click()
    button(dialog, "Forget").click()
    expect(shared).to_have_count(2)
    notes = page.locator("#notes").get_by_role("listitem")
    expect(notes).to_contain_text(["Likes tables."])
    expect(notes).to_have_count(1)
    button(notes, "Forget").click()
    button(dialog, "Forget").click()
    expect(page.get_by_text("No notes")).to_be_visible()

    page.goto("/schedules")
    expect(page.get_by_text("For admins only")).to_be_visible()
    page.goto("/records")
    expect(page.get_by_text("Only admins see pay")).to_be_visible()

    page.context.clear_cookies()
    page.goto("/memories")
    sign_in(page, site.add_key("admin", "cy")[1])
    page.get_by_label("Whose notes").select_option("About ada")
    expect(notes).to_contain_text(["Likes charts."])
    button(page, "Forget all").click()
    button(dialog, "Forget").click()
    expect(page.get_by_text("No notes")).to_be_visible()


def test_a_schedule_is_added_edited_and_deleted_and_replaces_nothing_unseen(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(400))
    schedules, dialog = site.orchestrator.schedules, page.get_by_role("dialog")
    site.do(schedules.set("nightly", "bi-lead", "Check.", cron="@daily"))
    page.goto("/schedules")
    expect(page.get_by_role("article", name="nightly")).to_contain_text(
        "BI Lead · Every day at 00:00"
    )
    button(page, "New schedule").click()
    dialog.get_by_label("Prompt").fill("Sum up.")
    for name, cron, refusal in (
        ("nightly", "0 9 * * MON", "already a schedule named nightly"),
        ("a/week", "weekly", "five fields"),
    ):
        dialog.get_by_label("Name").fill(name)
        dialog.get_by_label("When").fill(cron)
        button(dialog, "Save").click()
        expect(dialog.get_by_role("alert")).to_contain_text(refusal)
    dialog.get_by_label("When").fill("30 8 * * FRI")
    button(dialog, "Save").click()
    card = page.get_by_role("article", name="a/week")
    expect(card).to_contain_text("Fridays at 08:30")

    button(card, "Edit").click()
    dialog.get_by_label("Prompt").fill("Mine.")
    site.do(schedules.set("a/week", "bi-lead", "Theirs.", cron="5 4 * 1 *"))
    button(dialog, "Save").click()
    expect(dialog.get_by_role("group", name="Their version")).to_contain_text("Theirs.")
    button(dialog, "Save").click()
    expect(card).to_contain_text("5 4 * 1 * · UTCMine.")
    button(card, "Delete").click()
    button(dialog, "Delete").click()
    expect(card).to_have_count(0)
    assert [each.prompt for each in site.do(schedules.list())] == ["Check."]


def test_records_are_browsed_and_their_changes_are_shown_and_undone(page, site):
    others = "".join(f"P{n:02},{n // 2},{ANN},\n" for n in range(60))
    for day, hours in ((3, 44), (10, 50), (17, 58)):
        import_people(site, f"{ANN},{hours},,91000\n{others}", as_of=date(2025, 3, day), by="ada")
    page.goto("/data")
    go_to(page, "Resources")
    rows = page.locator("tbody tr")
    expect(rows.first).to_contain_text("91,000")
    button(page, "Next").click()
    expect(page.get_by_text("51 to 61 of 61 records")).to_be_visible()
    button(page, "Allocated hours").click()
    expect(rows.first).to_contain_text("P00")
    page.get_by_label("Search").fill("p59")
    page.get_by_label("Search").press("Enter")
    expect(rows).to_have_count(1)
    go_to(page, ANN)
    expect(rows.locator("td:first-child")).to_have_text([ANN])
    page.go_back()
    expect(rows.locator("td:first-child")).to_have_text(["P59"])

    go_to(page, "Changes")
    trend = page.locator("#trends").get_by_role("listitem").filter(has_text="Overloaded people")
    expect(trend).to_contain_text(f"Worsened{ANN}Overloaded people · 110% load → 145% load")
    last = page.get_by_role("article").first
    expect(last).to_contain_text("Mar 17, 2025Import 3 · By ada")
    expect(last).to_contain_text("Allocated hours: 50 → 58")
    button(page, "Undo").click()
    button(page, "Undo import").click()
    expect(trend).to_contain_text("110% load → 125% load")
    page.get_by_label("Period").select_option("Last 7 days")
    expect(page.get_by_text("No imports")).to_be_visible()


def test_an_import_deletes_only_what_was_confirmed_and_a_preview_goes_with_its_options(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(409))
    data, dialog = site.orchestrator.context.data, page.get_by_role("dialog")
    import_people(site, "Ann,40,,\nBo,40,,")
    page.goto("/data")
    page.get_by_label("Files to import").set_input_files(csv("roles.csv", "name\nCook\n"))
    button(page, "Check only").click()
    expect(page.get_by_role("table", name="Changes")).to_be_visible()
    page.get_by_role("switch", name="Replace everything").check()
    expect(page.locator("#outcome")).to_be_hidden()

    button(page, "Import").click()
    expect(dialog).to_contain_text("deletes what the files lack: resources (2).")
    button(dialog, "Cancel").click()
    assert len(site.do(data.history(ORG))) == 1

    button(page, "Import").click()
    import_people(site, "Ann,40,,\nBo,40,,\nCy,40,,")
    button(dialog, "Import and delete").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was imported")
    button(page, "Import").click()
    expect(dialog).to_contain_text("Delete 3 records?")
    button(dialog, "Import and delete").click()
    expect(page.locator("#records")).to_contain_text("Resources0Roles1")
