"""An ASGI app on a real socket, with none of Uvicorn's polling."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn


class _Server(uvicorn.Server):
    def capture_signals(self):
        return nullcontext()

    async def main_loop(self):
        self.is_up.set()
        await self.stopping.wait()

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.close()
        for task in (tasks := list(self.server_state.tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def serving(make_app):
    """`make_app` is given the server's URL."""
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = _Server(uvicorn.Config(make_app(url), log_config=None, lifespan="off"))
        server.is_up, server.stopping = asyncio.Event(), asyncio.Event()
        task = asyncio.create_task(server.serve([listener]))
        await server.is_up.wait()
        try:
            yield url
        finally:
            server.stopping.set()
            await task
