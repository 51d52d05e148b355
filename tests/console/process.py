"""A server for a process of its own. It takes a store and a folder, and prints its URL."""

import asyncio
import socket
import sys
from pathlib import Path

import uvicorn

from greenroom import Definition, Runtime, tool
from greenroom.teams.org import Orchestrator
from greenroom.web import create_app

LEASE = 3.0


async def serve(store, folder):
    def record(line):
        with Path(folder, "effects").open("a") as file:
            print(line, file=file)

    @tool(approval=True)
    async def refund(order: int) -> str:
        """Pay an order back."""
        record(f"refund {order}")
        return "Refunded."

    @tool
    async def ship(order: int) -> str:
        """Send an order, and wait for the carrier."""
        record(f"ship {order}")
        await asyncio.Event().wait()

    clerk = Definition(name="clerk", tools=["ship"])
    runtime = Runtime(store=store, tools=[refund, ship], definitions=[clerk], lease=LEASE)
    async with runtime, Orchestrator(runtime, tools=["refund"], delegates=()) as orchestrator:
        app = create_app(orchestrator, open_on_loopback=True)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            await uvicorn.Server(uvicorn.Config(app, log_level="critical")).serve([listener])


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
