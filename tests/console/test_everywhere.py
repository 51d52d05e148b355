"""What holds on every page: states, restarts, hostile text, phones and the dark."""

import re

import pytest
from playwright.sync_api import expect

from greenroom.testing import call, stall
from tests.console.server import ORG
from tests.console.steps import REFUSED, SERVER_AWAY, button, message_box, open_chat, reply_of, say

pytestmark = pytest.mark.slow

NAME = '<img src=x onerror="alert(1)">'
HOSTILE = """<script>alert(1)</script> <b onclick="alert(1)">bold</b>

[run](javascript:alert(1)) [here](/sign-in) [site](https://example.invalid/) ![dot](/pixel.png)
"""


def test_each_page_shows_that_it_loads_then_why_it_failed_and_can_try_again(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(503))
    run = site.do(site.runtime.run("bi-lead", "Hi"))
    failure = {"error": {"code": "unavailable", "message": "the store is not available"}}
    held = []
    for address, reads, loaded in (
        ("agents", "ai-agents", "People Expert"),
        ("chat", "conversations", "No conversations yet"),
        ("runs", "runs", "bi-lead has nothing to add."),
        (f"run?id={run.run_id}", "runs/run_", "Timeline"),
        (f"run?id={run.run_id}", "runs/run_.*/events", "Timeline"),
        ("usage", "usage", "Tokens in"),
        ("runtime", "pool", "Available"),
        ("runtime", "signals", "Listening"),
        ("data", "data/health-signals", "Nothing to report"),
    ):
        pattern = re.compile(f"/api/organizations/{ORG}/{reads}")
        page.route(pattern, lambda route: held.append(route))
        with page.expect_request(pattern):
            page.goto(f"/{address}")
        expect(page.get_by_role("main").get_by_text("Loading").first).to_be_attached()
        page.route(pattern, lambda route: route.fulfill(status=503, json=failure))
        while held:
            held.pop().fulfill(status=503, json=failure)
        expect(page.get_by_role("alert")).to_contain_text("database is not available")
        page.unroute(pattern)
        # A page that polls may have recovered already.
        button(page, "Try again").evaluate_all("all => all.forEach(each => each.click())")
        expect(page.get_by_role("main").get_by_text(loaded, exact=True)).to_be_visible()


def test_a_reply_under_way_survives_a_restart_of_the_server(page, site, expected_errors):
    expected_errors.append(SERVER_AWAY)
    site.script("people-expert", stall("First try"), "Second try.")
    open_chat(page, site.add_conversation("People Expert"))
    say(page, "Well?")
    reply, banner = reply_of(page, "People Expert"), page.get_by_text("Reconnecting")
    expect(reply).to_contain_text("First try")

    site.stop()
    expect(banner).to_be_visible()
    site.start()
    expect(reply.locator(".markdown")).to_have_text("Second try.")
    expect(banner).to_be_hidden()
    expect(button(page, "Stop")).to_be_hidden()

    site.stop()
    say(page, "Still there?")
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    site.start()
    expect(banner).to_be_hidden()
    message_box(page).press("Enter")
    expect(reply).to_contain_text("nothing to add")
    expect(page.get_by_role("log").get_by_role("article")).to_have_count(4)


def test_a_run_and_the_signal_tail_carry_on_after_a_restart(page, site, expected_errors):
    expected_errors.append(SERVER_AWAY)
    site.script("bi-lead", stall("First try"), "Second try.")
    page.goto(f"/run?id={site.do(site.runtime.start('bi-lead', 'Go')).id}")
    timeline = page.locator("#timeline")
    expect(timeline).to_contain_text("First try")
    site.stop()
    site.start()
    expect(timeline.get_by_role("listitem")).to_contain_text(["Go", "interrupted", "Second try."])
    expect(timeline).not_to_contain_text("First try")
    expect(page.locator("#figures")).to_contain_text("Restarts1")

    page.goto("/runtime")
    expect(page.get_by_text("Listening")).to_be_visible()
    site.do(site.pool.allocate("s", "w", 1, "engineer"))
    signals = page.get_by_role("list", name="Signals")
    expect(signals).to_contain_text("agent.allocated")
    site.stop()
    site.start()
    expect(signals).to_contain_text("some signals were missed")
    site.do(site.runtime.run("bi-lead", "Again"))
    expect(signals).to_contain_text("run.finished")
    expect(page.get_by_role("region", name="Allocated")).to_contain_text("Nobody")


def test_names_and_model_output_stay_text(page, site):
    site.add_agent(NAME, role_title=NAME, avatar_url="https://example.invalid/face.png")
    handle = "img-src-x-onerror-alert-1"
    site.script(handle, call("ask_user_question", question=HOSTILE), HOSTILE)
    markup = page.get_by_role("main").locator("img, script, b, [onerror], [onclick]")

    page.goto("/agents")
    expect(page.get_by_role("heading", name=NAME)).to_be_visible()
    expect(markup).to_have_count(0)

    open_chat(page, site.add_conversation(NAME, title=NAME))
    say(page, f"@{NAME} {HOSTILE}")
    reply = reply_of(page, NAME)
    expect(reply.get_by_role("form")).to_contain_text("<script>alert(1)</script>")
    expect(markup).to_have_count(0)
    button(reply, "Skip").click()
    links = reply.locator(".markdown a")
    expect(links).to_have_text(["site"])
    expect(links).to_have_attribute("rel", "noopener noreferrer")
    expect(reply).to_contain_text("<script>alert(1)</script>")
    expect(reply).to_contain_text("[image: dot]")
    expect(markup).to_have_count(0)

    page.get_by_role("link", name="View run").click()
    expect(page.locator("#timeline a")).to_have_text(["site"])
    expect(markup).to_have_count(0)


def test_every_page_fits_a_phone_and_follows_the_dark(page, site):
    long = "Unpronounceable" * 6
    site.add_sample_company()
    site.do(site.orchestrator.alerts.check(ORG))
    site.add_agent(long, role_title=long, model_id=long)
    site.script(long.lower()[:60], f"{long}\n\n|{'a|' * 30}\n|{'-|' * 30}\n|{'1|' * 30}")
    conversation = site.add_conversation(long)
    turn = site.do(site.orchestrator.chat.send(ORG, conversation, long))
    page.set_viewport_size({"width": 360, "height": 720})
    page.emulate_media(color_scheme="dark")
    for address, loaded in (
        ("agents", ".agent"),
        ("runs", "tbody tr"),
        (f"run?id={turn.messages[1].run_id}", ".markdown table"),
        ("usage", ".breakdown"),
        ("runtime", ".worker"),
        ("data", ".finding"),
        ("alerts", ".causes"),
        ("records", "tbody tr"),
        ("changes", ".entry"),
        ("chat", ".room-link"),
        (f"chat?id={conversation}", ".markdown table"),
    ):
        page.goto(f"/{address}")
        expect(page.locator(loaded).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
        expect(page.get_by_role("navigation").first).to_be_in_viewport(ratio=1)
        expect(button(page, "Ask the assistant")).to_be_in_viewport(ratio=1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(17, 21, 19)")

    expect(message_box(page)).to_be_in_viewport(ratio=1)
    button(page, "All conversations").click()
    expect(button(page, "New conversation")).to_be_visible()
    page.emulate_media(color_scheme="light")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 248, 246)")


def is_cut_short(element):
    return element.evaluate("element => element.scrollWidth > element.clientWidth")


def test_a_phone_has_room_for_names_for_the_assistant_and_for_the_latest_message(page, site):
    site.script("strategy-expert", "A line.\n\n" * 40 + "The end.")
    conversation = site.add_conversation("Strategy Expert")
    site.do(site.orchestrator.chat.send(ORG, conversation, "Well?"))
    page.set_viewport_size({"width": 360, "height": 720})
    page.clock.set_fixed_time("2100-01-01")

    open_chat(page, conversation)
    expect(page.locator(".mine time")).to_contain_text(re.compile(r", 20\d\d,"))
    assert not is_cut_short(reply_of(page, "Strategy Expert").get_by_role("heading"))
    expect(page.locator(".markdown p").last).to_be_in_viewport()
    message_box(page).fill("A long\n" * 6)
    expect(page.locator(".markdown p").last).to_be_in_viewport()

    page.goto("/runs")
    assert not is_cut_short(page.get_by_role("cell").first)
    button(page, "Ask the assistant").click()
    assert page.get_by_role("dialog").bounding_box() == {
        "x": 0,
        "y": 0,
        "width": 360,
        "height": 720,
    }
