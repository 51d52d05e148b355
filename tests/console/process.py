"""A server for a process of its own. It takes a store, a folder and a port, and prints its URL."""

import asyncio
import socket
import sys
from pathlib import Path

import uvicorn

from greenroom import Definition, Runtime, tool
from greenroom.teams.org import Orchestrator
from greenroom.tools.workspace import Workspace
from greenroom.web import create_app

LEASE = 5.0


async def serve(store, folder, port):
    @tool(approval=True)
    def refund(order: int) -> str:
        """Pay an order back."""
        with Path(folder, "effects").open("a") as file:
            print("refund", order, file=file)
        return "Refunded."

    runtime = Runtime(
        store=store,
        tools=[refund],
        definitions=[Definition(name="clerk", tools=["Bash", "refund"])],
        workspace=Workspace(folder, allow=["Bash"]),
        lease=LEASE,
    )
    async with runtime, Orchestrator(runtime, tools=["refund"], delegates=()) as orchestrator:
        app = create_app(orchestrator, open_on_loopback=True)
        with socket.create_server(("127.0.0.1", int(port))) as listener:
            print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            await uvicorn.Server(uvicorn.Config(app, log_level="critical")).serve([listener])


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
