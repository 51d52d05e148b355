"""A server process on a virtual clock, which obeys one command a line and prints its signals."""

import asyncio
import json
import os
import signal
import sys

from greenroom import Runtime
from greenroom.teams.org import Orchestrator
from greenroom.testing import ScriptedModel, VirtualClock, call
from tests.org.helpers import settle

SCRIPT = [call("org_recommend", name="Ann", recommendation="Train Bo."), "Train Bo."]


async def main(store, start):
    clock, heard = VirtualClock(float(start)), []
    rt = Runtime(model=ScriptedModel(SCRIPT), store=store, clock=clock)
    async with rt:
        org = Orchestrator(rt)
        rt.bus.subscribe("alert.*", lambda each: heard.append(each.type))
        while line := await asyncio.to_thread(sys.stdin.readline):
            command, time = line.split()
            await clock.advance(max(float(time) - clock.now(), 0))
            if command == "die-before-signalling":
                org._monitor._send_signals = lambda _: os.kill(os.getpid(), signal.SIGKILL)
            await org.open()
            if command == "consult":
                await org.consult("acme", "people", "What should we do?")
            await settle(org)
            await org.close()  # Or it would poll its way through the week to the next command.
            print(json.dumps(heard), flush=True)
            heard.clear()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
