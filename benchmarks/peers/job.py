"""The work that every contestant does: lead -> clerk -> tool, in four model requests."""

from dataclasses import dataclass
from pathlib import Path

MODEL = "benchmark"
QUESTION = "Where is order 7?"
LEAD_PROMPT = "You answer customers. Ask the clerk about orders."
CLERK_PROMPT = "You look orders up."
CLERK_DESCRIPTION = "Looks orders up."
CHUNKS = [f"word{number} " for number in range(100)]
ANSWER = "".join(CHUNKS)


@dataclass
class Job:
    base_url: str
    streamed: bool
    journal: Path | None
    deltas: int = 0
    """Streamed runs count each delta that reaches their reader, the clerk's included."""


async def lookup(q: str) -> str:
    """Look an order up by its number."""
    return f"Order {q} has shipped."


def openai_client(job):
    """Every peer gets the faster transport, and no retries."""
    import openai

    transport = openai.DefaultAioHttpClient(trust_env=False)
    return openai.AsyncOpenAI(
        base_url=job.base_url, api_key="unused", http_client=transport, max_retries=0
    )
