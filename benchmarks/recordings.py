"""Replay recorded exchanges with providers through the gateway, and count what it gets right.

    python -m benchmarks.recordings FOLDER [--show]

FOLDER holds chat, responses, anthropic and gemini as .jsonl or .jsonl.gz. Each line has
`conversation`, `turn`, `url`, `request`, `status`, `content_type` and `response`. A loopback
server plays each response to the gateway, through the real SDKs, and no provider is contacted.

What a reply should be is worked out here from the raw response, by code that shares nothing with
the gateway's readers. Where a conversation's next request was recorded, the reply is also stored,
read back and sent again, and that request must hold whatever the recorded one sent back.
"""

import argparse
import asyncio
import base64
import binascii
import gzip
import json
import logging
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import structlog
from aiohttp import web
from pydantic import TypeAdapter

from greenroom import Endpoint, Message, ModelError, ModelRequest, Retry, Scope
from greenroom.models import Gateway

STORED = TypeAdapter(Message)
KINDS = {401: "unauthorized", 402: "quota_exceeded", 403: "unauthorized", 404: "model_not_found"}
KINDS |= {413: "context_overflow", 429: "rate_limited"}
CODES = {
    "context_length_exceeded": "context_overflow",
    "insufficient_quota": "quota_exceeded",
    "model_not_found": "model_not_found",
    "tool_use_failed": "bad_response",
}


def events_of(record):
    if "event-stream" not in (record["content_type"] or ""):
        return [json.loads(record["response"])]
    lines = (line[5:].strip() for line in record["response"].split("\n") if line[:5] == "data:")
    return [json.loads(line) for line in lines if line not in ("", "[DONE]")]


def expected_error(status, error):
    code = error.get("code") if isinstance(error, dict) else None
    if status == 200:
        status = code if isinstance(code, int) else 400 if "invalid_req" in str(error) else 500
    return CODES.get(code) or KINDS.get(status, "server_error" if status >= 500 else "bad_request")


def expected_chat(events):
    text, calls, usage = "", {}, {}
    if not any(event.get("choices") for event in events):
        return "bad_response"
    for event in events:
        usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or usage
        for choice in (event.get("choices") or [])[:1]:
            message = choice.get("delta") or choice.get("message") or {}
            content = message.get("content") or message.get("refusal") or ""
            is_text = isinstance(content, str)
            text += content if is_text else "".join(part.get("text", "") for part in content)
            for at, call in enumerate(message.get("tool_calls") or ()):
                place = call.get("index", at) if "delta" in choice else at
                entry = calls.setdefault(place, ["", ""])
                entry[0] = entry[0] or call["function"].get("name") or ""
                entry[1] += call["function"].get("arguments") or ""
    read = usage.get("prompt_tokens", 0)
    written = max(usage.get("completion_tokens", 0), usage.get("total_tokens", 0) - read)
    return (
        text,
        [(name, json.loads(args or "{}") or {}) for name, args in calls.values()],
        read,
        written,
    )


def expected_responses(events):
    response = events[-1].get("response", events[-1])
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    items, usage = response["output"] or done, response.get("usage") or {}
    blocks = [block for item in items if item["type"] == "message" for block in item["content"]]
    text = "".join(block.get("text") or block.get("refusal") or "" for block in blocks)
    used = [item for item in items if item["type"] == "function_call"]
    calls = [(item["name"], json.loads(item["arguments"] or "{}")) for item in used]
    return text, calls, usage.get("input_tokens", 0), usage.get("output_tokens", 0)


def expected_anthropic(events):
    message = events[0].get("message", events[0])
    blocks, usage, arguments = list(message["content"]), dict(message["usage"]), Counter()
    for event in events[1:]:
        delta = event.get("delta", {})
        if event["type"] == "content_block_start":
            blocks.append(dict(event["content_block"]))
        elif delta.get("type") == "text_delta":
            blocks[-1]["text"] += delta["text"]
        elif delta.get("partial_json"):
            arguments[len(blocks) - 1] = (arguments[len(blocks) - 1] or "") + delta["partial_json"]
        usage |= {
            name: count for name, count in event.get("usage", {}).items() if count is not None
        }
    calls = [
        (block["name"], json.loads(arguments[at]) if arguments[at] else block["input"])
        for at, block in enumerate(blocks)
        if block["type"] == "tool_use"
    ]
    read = sum(count or 0 for name, count in usage.items() if name.endswith("input_tokens"))
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    return text, calls, read, usage["output_tokens"]


def expected_gemini(events):
    candidates = [each for event in events for each in event.get("candidates", [])[:1]]
    parts = [part for each in candidates for part in each.get("content", {}).get("parts", ())]
    usage = {name: n for event in events for name, n in event.get("usageMetadata", {}).items()}
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    used = [part["functionCall"] for part in parts if "functionCall" in part]
    written = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    calls = [(call["name"], call.get("args", {})) for call in used]
    return text, calls, usage.get("totalTokenCount", written) - written, written


EXPECTED = {
    "chat": expected_chat,
    "responses": expected_responses,
    "anthropic": expected_anthropic,
    "gemini": expected_gemini,
}


def expected(protocol, record):
    """Return the kind of the error, or the text, calls, input tokens and output tokens."""
    try:
        events = events_of(record)
    except ValueError:
        return "bad_response" if record["status"] == 200 else expected_error(record["status"], None)
    events = events[0] if isinstance(events[0], list) else events
    error = next((event["error"] for event in events if event.get("error")), None)
    if error or record["status"] != 200:
        return expected_error(record["status"], error)
    return EXPECTED[protocol](events)


def normal(text):
    """Arguments are compared as JSON, and signatures as bytes, which SDKs write in two ways."""
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except ValueError:
        pass
    try:
        is_long = len(text) > 40 and " " not in text
        return base64.urlsafe_b64decode(text).hex() if is_long else text
    except (binascii.Error, ValueError):
        return text


def strings_in(value):
    if isinstance(value, str):
        yield normal(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def replies_in(body):
    """Return the turns or items of a request that came from the model."""
    turns = body.get("messages") or body.get("contents") or body.get("input") or []
    return [
        turn
        for turn in ([] if isinstance(turns, str) else turns)
        if turn.get("role") not in ("user", "system", "developer", "tool")
        and not (turn.get("type") or "").endswith("_output")
    ]


def missing_from(ours, record, following):
    """List what the recorded next request took from this reply, and ours lacks or misplaces."""
    earlier = set(strings_in(record["request"]))
    events = events_of(record)
    received = set(strings_in(events))
    # A streamed string is in no one event, so it counts if its pieces follow one another.
    streamed = "".join(piece for event in events for piece in pieces_in(event))
    new = replies_in(following["request"])[len(replies_in(record["request"])) :]
    sent = list(strings_in(replies_in(ours)))
    wanted = [
        text
        for text in dict.fromkeys(strings_in(new))
        if text.strip()
        and text not in earlier
        and (text in received or (len(text) > 20 and text in streamed))
    ]
    missing = [text for text in wanted if not any(text in each for each in sent)]
    # Types, roles and the fields of one item have no order. Long strings are of different items.
    places = [sent.index(text) for text in wanted if len(text) > 200 and text in sent]
    blocks = [
        next(at for at, b in enumerate(blocks_in(ours)) if sent[place] in strings_in(b))
        for place in places
    ]
    return len(wanted), missing + ["(out of order)"] * (blocks != sorted(blocks))


def blocks_in(body):
    for turn in replies_in(body):
        blocks = turn.get("parts") or turn.get("content")
        yield from blocks if isinstance(blocks, list) and "type" not in turn else [turn]


def pieces_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from pieces_in(item)
        elif key in ("content", "delta", "text", "thinking", "reasoning_content") and item:
            yield str(item)


class Sink:
    def __init__(self):
        self.text = ""

    def delta(self, text):
        self.text += text

    def reset(self):
        self.text = ""


class Player:
    """This server answers every request with the current record, and keeps the last body."""

    record = body = None

    async def handle(self, request):
        self.body = json.loads(await request.read())
        headers = {"content-type": self.record["content_type"] or "application/json"}
        body = self.record["response"].encode()
        return web.Response(body=body, status=self.record["status"], headers=headers)


async def ask(gateway, record, *messages):
    asked = ModelRequest(scope=Scope(), agent="a", agent_path="a", messages=messages)
    sink = Sink() if "event-stream" in (record["content_type"] or "") else None
    reply = await gateway.complete(asked, sink)
    assert sink is None or sink.text == reply.message.text
    return reply


async def replay(protocol, records, show):
    player, counts = Player(), Counter()
    runner = web.ServerRunner(web.Server(player.handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url, keys = f"http://127.0.0.1:{runner.addresses[0][1]}/v1", iter(range(10**9))

    async def endpoint(name, scope):  # A new key each time, so that no wait carries over.
        return Endpoint(url, protocol=protocol, api_key=f"key-{next(keys)}", model="m")

    gateway = Gateway(None, endpoint, retry=Retry(attempts=1))
    by_turn = {(record["conversation"], record["turn"]): record for record in records}
    for (conversation, turn), record in by_turn.items():
        player.record, prompt, reply = record, Message.user("Hello"), None
        try:
            reply = await ask(gateway, record, prompt)
            calls = [(call.name, json.loads(call.arguments)) for call in reply.message.tool_calls]
            got = reply.message.text, calls, reply.usage.input_tokens, reply.usage.output_tokens
        except ModelError as error:
            got = error.kind
        try:
            right = expected(protocol, record)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            right = f"this script cannot read it: {error!r}"
        counts.update(replies=1, right=got == right)
        if got != right and show:
            print(f"{protocol} {conversation} {turn}\n  got  {got!r:.400}\n  not  {right!r:.400}")
        following = by_turn.get((conversation, turn + 1))
        if reply is None or not (following and following["request"] and record["request"]):
            continue
        message = STORED.validate_json(STORED.dump_json(reply.message))
        calls = [replace(c, id=c.id or f"call_{at}") for at, c in enumerate(message.tool_calls)]
        results = [Message("tool", "done", call_id=call.id) for call in calls] or [prompt]
        await ask(gateway, record, prompt, replace(message, tool_calls=tuple(calls)), *results)
        compared, missing = missing_from(player.body, record, following)
        counts.update(pairs=compared > 0, agreeing=compared > 0 and not missing)
        if missing and show:
            print(f"{protocol} {conversation} {turn}\n  not sent back: {[m[:60] for m in missing]}")
    await gateway.close()
    await runner.cleanup()
    return counts


def load(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print each difference")
    options = parser.parse_args()
    os.environ["GREENROOM_LOOPBACK_ONLY"] = "1"
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    files = {name: sorted(options.folder.glob(f"{name}.jsonl*"))[:1] for name in EXPECTED}
    if not any(files.values()):
        parser.error(f"{options.folder} has no file named like chat.jsonl or chat.jsonl.gz")
    is_short = False
    for protocol, paths in files.items():
        for path in paths:
            n = asyncio.run(replay(protocol, load(path), options.show))
            is_short |= n["right"] < 0.99 * n["replies"]
            print(
                f"{protocol:10} {n['right']} of {n['replies']} replies right; "
                f"{n['agreeing']} of {n['pairs']} next requests agree"
            )
    raise SystemExit(is_short)


if __name__ == "__main__":
    main()
