"""A loopback endpoint that calls the first tool it is offered, then answers."""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

from aiohttp import web

from benchmarks.peers.job import ANSWER, CHUNKS, MODEL

USAGE = {"prompt_tokens": 50, "completion_tokens": 100, "total_tokens": 150}
RESPONSES_USAGE = {
    "input_tokens": 50,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 100,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 150,
}


@contextmanager
def serving(latency=0.0):
    """Start it in a process of its own, and give its base URL."""
    command = [sys.executable, "-m", __name__, str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def requests_served(base_url):
    with build_opener(ProxyHandler({})).open(f"{base_url}/count") as response:
        return int(response.read())


def call_of(function):
    arguments = json.dumps(dict.fromkeys(function["parameters"]["required"], "clerk"))
    return {"name": function["name"], "arguments": arguments}


class Endpoint:
    def __init__(self, latency):
        self.latency = latency
        self.served = 0
        self.ids = itertools.count()

    async def count(self, request):
        return web.Response(text=str(self.served))

    async def receive(self, request):
        body = await request.json()
        self.served += 1
        await asyncio.sleep(self.latency)
        return body

    async def complete(self, request):
        body = await self.receive(request)
        head = {"id": f"reply-{next(self.ids)}", "created": 1, "model": MODEL}
        if body["messages"][-1]["role"] == "tool":
            whole, parts, finish = {"content": ANSWER}, [{"content": c} for c in CHUNKS], "stop"
        else:
            named = call_of(body["tools"][0]["function"])
            call = {"id": f"call_{next(self.ids)}", "type": "function", "function": named}
            whole, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
            parts = [{"tool_calls": [{"index": 0, **call}]}]
        if body.get("stream"):
            return await self.stream(request, head, parts, finish)
        choice = {"index": 0, "message": {"role": "assistant", **whole}, "finish_reason": finish}
        reply = {**head, "object": "chat.completion", "choices": [choice], "usage": USAGE}
        return web.json_response(reply)

    async def respond(self, request):
        body, number = await self.receive(request), next(self.ids)
        if body["input"][-1].get("type") == "function_call_output":
            text = {"type": "output_text", "text": ANSWER, "annotations": []}
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            item["content"] = [text]
        else:
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
            item |= call_of(body["tools"][0])
        done = {"status": "completed"}
        head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": MODEL}
        return web.json_response(head | done | {"output": [item | done], "usage": RESPONSES_USAGE})

    async def stream(self, request, head, parts, finish):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        parts[0] = {"role": "assistant", **parts[0]}
        choices = [{"index": 0, "delta": part, "finish_reason": None} for part in parts]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        for chunk in [*({"choices": [c]} for c in choices), {"choices": [], "usage": USAGE}]:
            data = json.dumps({**head, "object": "chat.completion.chunk", **chunk})
            await response.write(f"data: {data}\n\n".encode())
        await response.write_eof(b"data: [DONE]\n\n")
        return response


if __name__ == "__main__":
    endpoint, app = Endpoint(float(sys.argv[1])), web.Application()
    app.router.add_post("/v1/chat/completions", endpoint.complete)
    app.router.add_post("/v1/responses", endpoint.respond)
    app.router.add_get("/v1/count", endpoint.count)
    listener = socket.create_server(("127.0.0.1", 0), backlog=8192)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, backlog=8192, print=None, access_log=None)
