"""A result says how a run ended, and what it cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Generic, Literal, TypeVar, cast

from pydantic_core import to_jsonable_python

from greenroom.base.errors import GreenroomError
from greenroom.base.frozen import EMPTY, FrozenDict

T = TypeVar("T")

Status = Literal["completed", "failed", "cancelled", "waiting"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Usage counts answered requests and their tokens, as in `result.usage.total_tokens`.

    Tokens read from and written to the cache are part of the input, and reasoning of the output.
    """

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    by_model: Mapping[str, "Usage"] = EMPTY
    cache_write_tokens: int = 0
    cost: Decimal | None = None
    """In dollars. It is `None` if the price of any of the requests is not known."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def of_model(self, model: str) -> "Usage":
        """The same counts, itemised under `model`."""
        tokens = self.input_tokens, self.output_tokens, self.cached_tokens, self.reasoning_tokens
        by_model = FrozenDict({model: self})
        return Usage(self.requests, *tokens, by_model, self.cache_write_tokens, self.cost)

    def __add__(self, other: "Usage") -> "Usage":
        by_model = dict(self.by_model)
        for model, usage in other.by_model.items():
            by_model[model] = by_model[model] + usage if model in by_model else usage
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            FrozenDict(by_model),
            self.cache_write_tokens + other.cache_write_tokens,
            self._cost_with(other),
        )

    @property
    def is_unpriced(self) -> bool:
        """Whether something was used whose cost is not known."""
        return self.cost is None and bool(self.requests or self.input_tokens or self.output_tokens)

    def _cost_with(self, other: "Usage") -> Decimal | None:
        if self.cost is None:
            return None if other.cost is None or self.is_unpriced else other.cost
        if other.cost is None:
            return None if other.is_unpriced else self.cost
        return self.cost + other.cost


@dataclass(frozen=True, slots=True)
class RunError:
    """This says why a run has no answer, as in `result.error.kind == "budget"`.

    `retryable` says whether the same request might succeed later.
    """

    kind: str
    message: str
    retryable: bool = False


@dataclass(frozen=True, slots=True)
class Pause:
    """A pause is a tool call that waits for a person: a question, or a call to approve.

    Give its id to the run, from any process:

        await run.answer(result.pauses[0].id, Approve())
    """

    id: str
    kind: Literal["question", "approval"]
    tool: str
    arguments: Mapping[str, Any]
    agent_path: str
    run_id: str
    expires_at: float | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """A source is a query whose result an answer rests on."""

    query: str
    handle: str | None = None
    """The name under which the result is stored, such as `result-1`, if it was stored."""


@dataclass(frozen=True, slots=True)
class RunResult(Generic[T]):
    """A result is the end of a run, or of its work for now.

    A completed one has an output, and a waiting one may have the agent's latest reply:

        result = await rt.run("clerk", "Where is order 7?")
        print(result.unwrap(), result.usage.total_tokens)
    """

    run_id: str
    status: Status
    output: T | None = None
    error: RunError | None = None
    usage: Usage = Usage()
    pauses: tuple[Pause, ...] = ()
    sources: tuple[Source, ...] = ()
    """What the output rests on, where a team or the host's middleware says so."""
    agent: str | None = None
    """The name of the agent that gave the answer, which a hand-off changes."""
    warnings: tuple[RunError, ...] = ()
    """What was left undone: a delegation that met a `budget`, or a message that went `unread`."""

    def unwrap(self) -> T:
        """Return the output, or raise `RunFailed`."""
        if self.status != "completed":
            raise RunFailed(self)
        return cast(T, self.output)

    def to_json(self) -> dict[str, Any]:
        return cast(dict[str, Any], to_jsonable_python(self))


class RunFailed(GreenroomError):
    """`unwrap()` was called on a run that did not complete."""

    def __init__(self, result: RunResult[Any]) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        if result.error is None:
            return f"run {result.run_id} is waiting for a person; see result.pauses"
        return f"run {result.run_id} {result.status} ({result.error.kind}): {result.error.message}"
