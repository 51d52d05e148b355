from contextlib import asynccontextmanager

import aiohttp

from benchmarks.peers.contestants.bare import bare_run


@asynccontextmanager
async def enter(job):
    async def post(body):
        async with session.post(f"{job.base_url}/chat/completions", data=body) as response:
            async for piece in response.content.iter_any():
                yield piece

    async with aiohttp.ClientSession(headers={"content-type": "application/json"}) as session:
        yield bare_run(job, post)
