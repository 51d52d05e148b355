"""A stdio MCP server that speaks the 2025 protocol, lists two tools a page, and misbehaves."""

import json
import os
import sys

TOOLS = ["echo", "environment", "pid", "fail", "die", "grow", "picture", "a.b", "a_b", "long" * 20]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value, **rest):
    return {"content": [{"type": "text", "text": str(value)}], **rest}


def list_tools(cursor):
    start = 0 if "--endless" in sys.argv else int(cursor or 0)
    page = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS[start : start + 2]]
    return {"tools": page} | ({"nextCursor": str(start + 2)} if start + 2 < len(TOOLS) else {})


def call(name, arguments):
    match name:
        case "echo":
            return text(arguments["text"])
        case "environment":
            return text(json.dumps(dict(os.environ)))
        case "pid":
            return text(os.getpid())
        case "fail":
            return text("no such row", isError=True)
        case "die":
            sys.exit(1)
        case "grow":
            TOOLS[TOOLS.index("grow")] = "grown"
            send(method="notifications/tools/list_changed")
        case "picture":
            return {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}
    return text(name)


def main():
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request or "--mute" in sys.argv:
            continue
        id, params = request["id"], request.get("params") or {}
        if request["method"] == "initialize":
            about = {"name": "test", "version": "1"}
            offer = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": about}
            send(id=id, result={"protocolVersion": "2025-06-18", **offer})
        elif request["method"] == "tools/list":
            send(id=id, result=list_tools(params.get("cursor")))
        elif request["method"] == "tools/call":
            send(id=id, result=call(params["name"], params.get("arguments")))
        else:
            send(id=id, error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main()
