"""Settings say how a model is asked to generate."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any

from pydantic import Field

from greenroom.base.checks import check
from greenroom.base.frozen import EMPTY

_ContextWindow = Annotated[int, Field(ge=500)]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    """These settings are sent with each model request. `None` leaves the provider's default.

    A run's settings override its agent's, which override the runtime's.

        await rt.run("clerk", "Hello.", settings=ModelSettings(temperature=0))
    """

    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: int | None = None
    seed: int | None = None
    stop: tuple[str, ...] | None = None
    reasoning_effort: str | None = None
    parallel_tool_calls: bool | None = None
    context_window: int | None = None
    """The tokens that the model can read. Long conversations are summarised to stay within it."""
    extra_body: Mapping[str, Any] = EMPTY
    """Merged into the request as it is. It is recorded with the run, so it must hold no keys."""

    def __post_init__(self) -> None:
        if self.context_window is not None:
            check(_ContextWindow, context_window=self.context_window)

    def over(self, base: "ModelSettings | None") -> "ModelSettings":
        """These settings, with the gaps filled from `base`."""
        if base is None:
            return self
        merged = {
            field.name: getattr(base if getattr(self, field.name) is None else self, field.name)
            for field in fields(self)
        }
        return ModelSettings(**{**merged, "extra_body": {**base.extra_body, **self.extra_body}})
