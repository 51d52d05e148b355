import pytest
from fastapi import FastAPI, HTTPException, Request
from playwright.sync_api import expect

from greenroom.testing import call
from greenroom.web import ApiKeys, Caller, create_console, create_router
from tests.console.server import ORG, serve_app
from tests.console.steps import REFUSED, button, open_chat, reply_of, say, sign_in

pytestmark = pytest.mark.slow


def restart_as(site, make_app):
    site.stop()
    site.make_app = make_app
    site.start()


def test_a_key_signs_in_to_the_page_asked_for_and_stays_out_of_scripts_reach(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format("(401|403|429)"))
    _, secret = site.add_key("admin", "ann")
    page.goto(f"/chat?id={site.add_conversation('People Expert')}")
    sign_in(page, "gr_wrong")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    busy = {"error": {"code": "limit_reached", "message": "try again in 9 s"}}
    page.route("**/api/session", lambda route: route.fulfill(status=429, json=busy), times=1)
    sign_in(page, secret)
    expect(page.get_by_role("alert")).to_contain_text("try again in 9 s")
    sign_in(page, f" {secret} ")
    expect(page.get_by_text("Say something")).to_be_visible()
    say(page, "Hello")
    expect(reply_of(page, "People Expert")).to_contain_text("nothing to add")

    assert page.evaluate("document.cookie") == ""
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    assert secret not in page.content()
    without_token = "fetch('api/organizations/default/conversations', {method: 'POST'})"
    assert page.evaluate(f"{without_token}.then(response => response.status)") == 403

    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto("/agents")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_member_is_offered_only_what_it_may_do_until_its_key_is_revoked(
    page, site, expected_errors
):
    expected_errors.append(REFUSED.format(401))
    key, secret = site.add_key("member", "bo")
    site.script("assistant", call("refund", order=7))
    page.goto("/")
    sign_in(page, secret)
    button(page, "View People Expert").click()
    instructions = page.get_by_label("Custom instructions")
    expect(instructions).to_be_disabled()
    assert instructions.evaluate("box => getComputedStyle(box, '::placeholder').opacity") == "0"
    expect(button(page, "Add agent")).to_have_count(0)
    page.goto("/runtime")
    expect(page.get_by_text("For admins only")).to_be_visible()
    page.goto("/data")
    expect(page.get_by_text("No records yet")).to_be_visible()
    expect(page.get_by_label("Files to import")).to_have_count(0)
    open_chat(page, site.add_conversation())
    say(page, "Refund it")
    expect(page.get_by_text("Only an admin can approve it.")).to_be_visible()
    expect(button(page, "Approve")).to_have_count(0)

    page.goto("/runs")
    site.do(ApiKeys(site.orchestrator.database).revoke(key.id))
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_with_no_keys_any_organization_can_be_chosen_from_a_list_or_made(page, site):
    site.add_agent("Ours")
    page.goto("/agents")
    dialog = page.get_by_role("dialog")
    listed, name = dialog.get_by_label("Organization"), dialog.get_by_label("Name")

    def switch_to(typed):
        button(page, "Switch organization").click()
        listed.select_option("Another…")
        name.fill(typed)
        name.press("Enter")

    switch_to("A/S")
    expect(page.get_by_role("alert")).to_contain_text("no slash")
    name.fill("Müller & Co?")
    button(page, "Switch").click()
    expect(page.get_by_text("No custom agents yet")).to_be_visible()
    expect(page.locator("#organization")).to_have_text("Müller & Co?")

    switch_to("DEFAULT")
    expect(page.get_by_role("article", name="Ours")).to_be_visible()
    button(page, "Switch organization").click()
    expect(listed.get_by_role("option")).to_have_text(["default", "Müller & Co?", "Another…"])
    listed.select_option("Müller & Co?")
    button(page, "Switch").click()
    expect(page.locator("#organization")).to_have_text("Müller & Co?")


@pytest.mark.parametrize("api_prefix", ["", "/service"])
def test_a_host_mounts_it_under_a_path_behind_its_own_sign_in(page, site, api_prefix):
    def auth(request: Request):
        if request.cookies.get("host") != "ann":
            raise HTTPException(401, "sign in to the host")
        return Caller(ORG, "admin", "ann")

    def host(orchestrator, artifacts):
        app, prefix = FastAPI(), "/tools/agents"
        app.include_router(create_router(orchestrator, auth=auth), prefix=api_prefix or prefix)
        console = create_console(orchestrator, auth=auth, api_prefix=api_prefix)
        app.include_router(console, prefix=prefix)
        return app

    restart_as(site, host)
    assert page.request.get("/tools/agents/chat").status == 401
    page.context.add_cookies([{"name": "host", "value": "ann", "url": site.url}])
    page.goto("/tools/agents")
    expect(page.get_by_role("article")).to_have_count(4)
    page.get_by_role("link", name="Chat").click()
    button(page, "Start a conversation").click()
    button(page, "Start conversation").click()
    site.script("assistant", "**Hello**")
    say(page, "Hi")
    expect(reply_of(page, "Assistant").locator("strong")).to_have_text("Hello")
    page.get_by_role("link", name="View run").click()
    expect(page.locator("#status")).to_have_text("Completed")
    assert page.url.startswith(f"{site.url}/tools/agents/run?")


def test_the_whole_app_with_its_sign_in_can_be_mounted_too(page, site):
    def host(orchestrator, artifacts):
        app = FastAPI()
        app.mount("/greenroom", serve_app(orchestrator, artifacts))
        return app

    restart_as(site, host)
    _, secret = site.add_key("admin", "ann")
    page.goto("/greenroom/data")
    sign_in(page, secret)
    expect(page.get_by_text("No records yet")).to_be_visible()
    assert page.url == f"{site.url}/greenroom/data"
