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
REQUESTS = 4


@dataclass
class Job:
    base_url: str
    streamed: bool = False
    journal: Path | None = None
    responses: bool = False
    """Whether to use the Responses protocol rather than chat completions."""
    crowd: int = 0
    """How many runs start at once, where that is more than a default limit would let through."""
    deltas: int = 0
    """Streamed runs count each delta that reaches their reader, the clerk's included."""


async def lookup(q: str) -> str:
    """Look an order up by its number."""
    return f"Order {q} has shipped."


def check_answer(text):
    assert text.strip() == ANSWER.strip(), text


def openai_client(job):
    """Every peer gets the faster transport, with no retries, time-outs or limit on connections."""
    import httpx2
    import openai

    limits = httpx2.Limits(max_connections=0)
    transport = openai.DefaultAioHttpClient(trust_env=False, limits=limits)
    return openai.AsyncOpenAI(
        base_url=job.base_url, api_key="unused", http_client=transport, max_retries=0, timeout=None
    )
