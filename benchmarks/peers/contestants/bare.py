"""The floor: the same four requests from a loop with no runtime at all."""

from pydantic_core import from_json, to_json

from benchmarks.peers import job as j


def bare_run(job, post):
    """`post(body)` gives the response's bytes, piece by piece."""

    async def complete(messages, tool, parameter):
        schema = {"properties": {parameter: {"type": "string"}}, "required": [parameter]}
        tools = [{"type": "function", "function": {"name": tool, "parameters": schema}}]
        body = {"model": j.MODEL, "messages": messages, "tools": tools, "stream": job.streamed}
        pieces = post(to_json(body))
        if job.streamed:
            return await _streamed_message(job, pieces)
        return from_json(b"".join([piece async for piece in pieces]))["choices"][0]["message"]

    async def converse(system, prompt, tool, parameter, handler):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        while (reply := await complete(messages, tool, parameter)).get("tool_calls"):
            (call,) = reply["tool_calls"]
            result = await handler(from_json(call["function"]["arguments"])[parameter])
            messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
        return reply["content"]

    async def ask_clerk(prompt):
        return await converse(j.CLERK_PROMPT, prompt, "lookup", "q", j.lookup)

    return lambda: converse(j.LEAD_PROMPT, j.QUESTION, "clerk", "prompt", ask_clerk)


async def _streamed_message(job, pieces):
    text, calls, rest = [], [], b""
    async for piece in pieces:
        *events, rest = (rest + piece).split(b"\n\n")
        for event in events:
            for choice in () if event == b"data: [DONE]" else from_json(event[6:])["choices"]:
                calls += choice["delta"].get("tool_calls", ())
                if content := choice["delta"].get("content"):
                    job.deltas += 1
                    text.append(content)
    return {"role": "assistant", "content": "".join(text), "tool_calls": calls}
