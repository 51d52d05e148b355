"""Two server processes on one PostgreSQL database, with a tab open on each."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from greenroom.testing import ScriptedServer, call, stall
from tests.console.steps import button, open_chat, reply_of, say

pytestmark = pytest.mark.slow

API = "/api/organizations/default"


@pytest.fixture
def site(postgres_url, tmp_path):
    script = [call("refund", order=7), stall("It has been"), call("ship", order=8), "It is paid."]
    command = [sys.executable, Path(__file__).with_name("process.py"), postgres_url, tmp_path]
    with ExitStack() as stack:
        environment = os.environ | stack.enter_context(ScriptedServer(script)).environment
        processes = []
        for _ in range(2):  # Together, so that they race to create the tables.
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        lasting, doomed = (process.stdout.readline().strip() for process in processes)
        assert lasting
        assert doomed
        yield SimpleNamespace(url=lasting, doomed_url=doomed, kill=processes[1].kill)


def test_a_chat_is_shared_live_and_outlasts_the_server_that_was_answering(page, site, tmp_path):
    other = page.context.new_page()
    chat = page.request.post(f"{API}/conversations").json()["id"]
    open_chat(page, chat)
    open_chat(other, chat, site.doomed_url)

    say(page, "Refund order 7")
    expect(other.get_by_role("log")).to_contain_text("Refund order 7")
    approval = page.get_by_role("form", name="wants to run refund")
    expect(approval).to_be_visible()
    button(other.get_by_role("form", name="wants to run refund"), "Approve").click()
    expect(approval).to_have_count(0)
    expect(reply_of(other, "Assistant")).to_contain_text("It has been")

    new = {"agent": "clerk", "prompt": "Ship order 8"}
    run = other.request.post(f"{site.doomed_url}{API}/runs", data=new).json()["id"]
    watching = page.context.new_page()
    watching.goto(f"/run?id={run}")
    expect(watching.locator("#timeline")).to_contain_text("ship")
    while "ship" not in (tmp_path / "effects").read_text():
        watching.wait_for_timeout(20)
    button(watching, "Cancel run").click()

    site.kill()
    button(watching, "Stop the run").click()
    expect(other.locator("#offline")).to_be_visible()
    expect(watching.locator("#status")).to_have_text("Cancelled")
    expect(watching.locator("#timeline")).to_contain_text(re.compile("unknown", re.IGNORECASE))

    expect(reply_of(page, "Assistant")).to_have_attribute("data-status", "completed")
    expect(reply_of(page, "Assistant")).to_contain_text("It is paid.")
    expect(page.get_by_role("log").get_by_role("article")).to_have_count(2)
    assert (tmp_path / "effects").read_text() == "refund 7\nship 8\n"
