"""A support desk that keeps its place when its process is killed. Each command is a new process.

python examples/support_desk.py say "I was charged twice for order 7"
python examples/support_desk.py say "I meant order 8" screenshot.png
python examples/support_desk.py approve
python examples/support_desk.py resume
"""

import asyncio
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from greenroom import Approve, Definition, Image, Runtime, ToolContext, tool

TRIAGE = Definition(
    name="triage",
    prompt="You greet customers. Hand off anything about charges or refunds to billing.",
    tools=[],
    handoffs=["billing"],
)
BILLING = Definition(
    name="billing",
    description="Handles charges and refunds.",
    prompt="You refund wrong charges. A refund waits for approval, and you chat on meanwhile.",
    tools=["refund"],
)


@tool(approval=True, idempotent=True)
def refund(order: int, context: ToolContext) -> str:
    """Pay back the charge for an order."""
    # A payment provider would get the key too, so that a call that is run again pays nothing.
    with closing(sqlite3.connect("payments.db")) as payments, payments:
        payments.execute("CREATE TABLE IF NOT EXISTS refunds (key TEXT PRIMARY KEY, order_id INT)")
        paying = "INSERT OR IGNORE INTO refunds VALUES (?, ?)"
        payments.execute(paying, (context.idempotency_key, order))
    return f"Order {order} is refunded."


async def main(command: str = "resume", text: str = "", *screenshots: Image) -> None:
    async with Runtime(
        definitions=[TRIAGE, BILLING], tools=[refund], store="desk.db", lease=2
    ) as rt:
        if command == "say":
            prompt = [text, *screenshots]
            runs = [await rt.start("triage", prompt, session="customer-1", when_busy="steer")]
        elif command == "approve":
            pauses = await rt.list_pauses()
            runs = [await rt.get_run(pause.run_id) for pause in pauses]
            for run, pause in zip(runs, pauses, strict=True):
                await run.answer(pause.id, Approve(), by="supervisor")
        else:
            runs = await rt.unfinished_runs()
        for run in runs:
            result = await run.result()
            if result.output or result.error:
                print(f"{result.agent}: {result.output or result.error.message}")
            for pause in result.pauses:
                print(f"(waits for approval: {pause.tool} {dict(pause.arguments)})")


if __name__ == "__main__":
    images = [Image.from_bytes(Path(each).read_bytes()) for each in sys.argv[3:]]
    asyncio.run(main(*sys.argv[1:3], *images))
