from contextlib import asynccontextmanager

import aiohttp

from benchmarks.peers.contestants.bare import bare_run


@asynccontextmanager
async def enter(job):
    async def post(body):
        async with session.post(f"{job.base_url}/chat/completions", data=body) as response:
            async for piece in response.content.iter_any():
                yield piece

    headers, connector = {"content-type": "application/json"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=headers, connector=connector) as session:
        yield bare_run(job, post)
