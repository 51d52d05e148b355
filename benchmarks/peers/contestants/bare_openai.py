from contextlib import aclosing, asynccontextmanager

import httpx2
import openai

from benchmarks.peers.contestants.bare import bare_run
from benchmarks.peers.job import openai_client


@asynccontextmanager
async def enter(job):
    async def post(body):
        raw = {"cast_to": httpx2.Response, "stream": True, "stream_cls": openai.AsyncStream[dict]}
        async with aclosing(
            await client.post("/chat/completions", content=body, **raw)
        ) as response:
            async for piece in response.aiter_bytes():
                yield piece

    async with openai_client(job) as client:
        yield bare_run(job, post)
