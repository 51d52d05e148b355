"""What an LLM agent is: its prompt, its tools, and how it takes part in signals."""

from pydantic.dataclasses import dataclass

from greenroom.base.budget import Budget
from greenroom.base.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Definition:
    name: str
    description: str = ""
    prompt: str = ""
    tools: tuple[str, ...] | None = None
    max_turns: int | None = None
    settings: ModelSettings | None = None
    budget: Budget | None = None
