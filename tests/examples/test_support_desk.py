import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from greenroom import Image
from greenroom.testing import ScriptedServer, call

DESK = Path(__file__).parents[2] / "examples" / "support_desk.py"


@pytest.mark.slow
def test_the_desk_is_killed_twice_and_pays_its_refund_once(tmp_path):
    is_stuck = threading.Event()

    async def stuck(request):
        is_stuck.set()
        await asyncio.Event().wait()

    def corrected(request):
        last = request.messages[-1]
        assert (last.text, type(last.content[1])) == ("I meant order 8", Image)
        assert request.messages[1].text == "Order 7 was charged twice"
        return call("refund", order=8)

    def paid(request):
        assert request.messages[-1].text.endswith("Order 8 is refunded.")
        return "It is paid."

    def start(*arguments):
        command = [sys.executable, DESK, *arguments]
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)

    def desk(*arguments):
        with start(*arguments) as process:
            try:
                return process.communicate(timeout=60)[0].splitlines()
            finally:
                process.kill()

    def kill(*arguments):
        is_stuck.clear()
        with start(*arguments) as process:
            was_stuck = is_stuck.wait(60)
            process.kill()
        assert was_stuck

    # One script for both agents, since a request on the wire does not name its agent.
    script = [call("handoff", agent="billing"), stuck, corrected, "Soon.", stuck, paid, "Bye."]
    (tmp_path / "charge.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    waits = "(waits for approval: refund {'order': 8})"
    with ScriptedServer(script) as server:
        env = {**os.environ, "OPENAI_API_KEY": "unused", **server.environment}
        kill("say", "Order 7 was charged twice")
        assert desk("say", "I meant order 8", "charge.png") == [waits]
        assert desk("say", "When will I have it?") == ["billing: Soon.", waits]
        kill("approve")
        assert desk("resume") == ["billing: It is paid."]
        assert desk("say", "Thanks") == ["billing: Bye."]
    server.model.check()
    with closing(sqlite3.connect(tmp_path / "payments.db")) as payments:
        assert payments.execute("SELECT order_id FROM refunds").fetchall() == [(8,)]
