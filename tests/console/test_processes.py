"""Servers in processes of their own, which share a store and are killed."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from greenroom.testing import ScriptedServer, call, fail, stall
from tests.console.steps import SERVER_AWAY, button, figure, open_chat, reply_of, say

pytestmark = pytest.mark.slow

API = "/api/organizations/default"
SHIP = call("Bash", command="echo ship >> effects; while [ -e busy ]; do sleep 0.1; done")


class Servers:
    """The first to be started has the `url`."""

    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        self.url, self.script, self.processes = None, [], {}
        provider = ScriptedServer(lambda _: self.script.pop(0) if self.script else stall())
        self._environment = os.environ | stack.enter_context(provider).environment

    def start(self, store, ports):
        """Start them together, so that they race to create the tables, and return their URLs."""
        command = [sys.executable, Path(__file__).with_name("process.py"), store, self._folder]
        started = []
        for port in ports:
            options = {"env": self._environment, "stdout": subprocess.PIPE, "text": True}
            started.append(self._stack.enter_context(subprocess.Popen([*command, port], **options)))
            self._stack.callback(started[-1].kill)
        urls = [each.stdout.readline().strip() for each in started]
        assert all(urls)
        self.processes.update(zip(urls, started, strict=True))
        self.url = self.url or urls[0]
        return urls

    def kill(self, url):
        self.processes[url].kill()
        self.processes[url].wait()

    @property
    def effects(self):
        return (self._folder / "effects").read_text().splitlines()


@pytest.fixture
def servers(tmp_path):
    with ExitStack() as stack:
        for name in ("effects", "busy"):
            (tmp_path / name).touch()
        stack.callback((tmp_path / "busy").unlink)  # Which ends a command that lost its server.
        yield Servers(stack, tmp_path)


@pytest.fixture
def site(postgres_url, servers):
    servers.lasting, servers.doomed = servers.start(postgres_url, ["0", "0"])
    return servers


def until_shipped(page, site):
    expect(page.locator("#timeline")).to_contain_text("calledBash")
    while "ship" not in site.effects:
        page.wait_for_timeout(20)


def test_a_chat_is_shared_live_and_outlasts_the_server_that_was_answering(page, site):
    site.script += [call("refund", order=7), stall("It has been"), SHIP, "It is paid."]
    other = page.context.new_page()
    chat = page.request.post(f"{API}/conversations").json()["id"]
    open_chat(page, chat)
    open_chat(other, chat, site.doomed)

    say(page, "Refund order 7")
    expect(other.get_by_role("log")).to_contain_text("Refund order 7")
    approval = page.get_by_role("form", name="wants to run refund")
    expect(approval).to_be_visible()
    button(other.get_by_role("form", name="wants to run refund"), "Approve").click()
    expect(approval).to_have_count(0)
    expect(reply_of(other, "Assistant")).to_contain_text("It has been")

    new = {"agent": "clerk", "prompt": "Ship order 8"}
    run = other.request.post(f"{site.doomed}{API}/runs", data=new).json()["id"]
    watching = page.context.new_page()
    watching.goto(f"/run?id={run}")
    until_shipped(watching, site)
    button(watching, "Cancel run").click()

    site.kill(site.doomed)
    button(watching, "Stop the run").click()
    expect(other.locator("#offline")).to_be_visible()
    expect(watching.locator("#status")).to_have_text("Cancelled")
    expect(watching.locator("#timeline")).to_contain_text("calledBashUnknown")

    expect(reply_of(page, "Assistant")).to_have_attribute("data-status", "completed")
    expect(reply_of(page, "Assistant")).to_contain_text("It is paid.")
    expect(page.get_by_role("log").get_by_role("article")).to_have_count(2)
    assert site.effects == ["refund 7", "ship"]


def test_a_rate_limit_shows_on_another_server_for_the_run_that_met_it_and_one_that_it_holds(
    page, site
):
    site.script.append(fail(429, retry_after=100))
    chat = page.request.post(f"{API}/conversations").json()["id"]
    open_chat(page, chat)
    page.request.post(f"{site.doomed}{API}/conversations/{chat}/messages", data={"message": "Hi"})
    expect(reply_of(page, "Assistant")).to_contain_text("The model's provider is busy.")
    page.request.post(f"{site.doomed}{API}/runs", data={"agent": "clerk", "prompt": "Go"})
    page.goto("/runs")
    expect(page.locator("tbody tr")).to_contain_text(["provider is busy.Retrying"] * 2)
    page.get_by_role("link", name="Clerk").click()
    expect(page.locator("#status")).to_have_text("Retrying")
    expect(page.locator("#timeline")).to_contain_text("provider is busy")


def test_an_ag_ui_thread_is_resumed_on_one_server_and_followed_to_its_end_on_another(site):
    site.script += [call("refund", order=7), stall("It has been"), "It is paid."]
    body = {
        "threadId": "t",
        "runId": "1",
        "messages": [{"id": "m", "role": "user", "content": "7"}],
    }

    def events(url):
        options = {"json": body, "trust_env": False, "timeout": 60}
        with httpx.stream("POST", f"{url}{API}/ag-ui/clerk", **options) as response:
            lines = (line for line in response.iter_lines() if line.startswith("data: "))
            yield from (json.loads(line.removeprefix("data: ")) for line in lines)

    (interrupt,) = list(events(site.lasting))[-1]["outcome"]["interrupts"]
    answer = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    body |= {"runId": "2", "resume": [answer]}
    cut_off = events(site.doomed)
    next(each for each in cut_off if each["type"] == "TOOL_CALL_RESULT")
    while len(site.script) > 1:
        time.sleep(0.02)
    site.kill(site.doomed)
    cut_off.close()

    again = list(events(site.lasting))
    assert [each["content"] for each in again if each["type"] == "TOOL_CALL_RESULT"] == [
        "Refunded."
    ]
    assert (again[-1]["result"], site.effects) == ("It is paid.", ["refund 7"])


class TestOneServer:
    @pytest.fixture
    def site(self, servers, tmp_path):
        servers.start(tmp_path / "store.db", ["0"])
        return servers

    def test_two_kills_show_at_their_own_times_and_a_command_that_was_cut_off_is_unknown(
        self, page, site, tmp_path, expected_errors
    ):
        def kill_and_restart():
            site.kill(site.url)
            site.start(tmp_path / "store.db", [site.url.rpartition(":")[2]])

        expected_errors.append(SERVER_AWAY)
        site.script += [fail(429, retry_after=0.01), stall("First try"), SHIP]
        run = page.request.post(f"{API}/runs", data={"agent": "clerk", "prompt": "Go"}).json()["id"]
        page.goto(f"/run?id={run}")
        expect(page.locator("#timeline")).to_contain_text("First try")
        kill_and_restart()
        until_shipped(page, site)
        kill_and_restart()
        assert httpx.post(
            f"{site.url}{API}/runs/{run}/cancel", trust_env=False, timeout=60
        ).is_success

        expect(page.locator("#status")).to_have_text("Cancelled")
        steps = page.locator("#timeline").get_by_role("listitem")
        shown = ["Go", "is busy", "interrupted", "chose", "BashUnknown", "interrupted", "cancelled"]
        expect(steps).to_contain_text(shown)
        live = steps.all_text_contents()
        assert len(set(live)) == len(shown)
        page.reload()
        expect(steps).to_have_text(live)
        expect(figure(page, "Restarts")).to_have_text("2")
        assert site.effects == ["ship"]
