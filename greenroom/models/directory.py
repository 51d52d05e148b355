"""The directory finds the endpoint that a name stands for."""

from collections.abc import Mapping

from greenroom.base.clock import Clock
from greenroom.base.errors import InvalidInput
from greenroom.base.scope import Scope
from greenroom.models.endpoint import Endpoint, EndpointFactory
from greenroom.models.model import ModelError

DEFAULT = "default"

_FACTORY_TIMEOUT = 30.0


class Directory:
    """A directory holds a gateway's named endpoints, or the host's function that finds them."""

    def __init__(
        self,
        default: Endpoint | None,
        endpoints: Mapping[str, Endpoint] | EndpointFactory | None,
        clock: Clock,
    ) -> None:
        self._clock = clock
        self._factory = endpoints if callable(endpoints) else None
        self._named: dict[str, Endpoint] = {} if default is None else {DEFAULT: default}
        if isinstance(endpoints, Mapping):
            self._named.update(endpoints)
        elif endpoints is not None and self._factory is None:
            raise InvalidInput(
                "endpoints must map names to Endpoints, or be an async function of (name, scope), "
                f"not a {type(endpoints).__name__}"
            )
        for name, endpoint in self._named.items():
            if not isinstance(endpoint, Endpoint):
                raise InvalidInput(
                    f"endpoint {name!r} must be an Endpoint(...), not a {type(endpoint).__name__}"
                )

    @property
    def has_several(self) -> bool:
        return self._factory is not None or len(self._named) > 1

    def may_have(self, name: str, *, with_model: bool) -> bool:
        """What a factory has is known only by asking it."""
        if (endpoint := self._named.get(name)) is None:
            return self._factory is not None
        return not with_model or bool(endpoint.model)

    def model_of(self, name: str) -> str | None:
        endpoint = self._named.get(name)
        return endpoint.model if endpoint else None

    def check(self, names: tuple[str, ...]) -> None:
        """Catch a mistyped fallback now, rather than on the day it is needed."""
        if self._factory is None:
            for name in names:
                if name not in self._named:
                    raise self.missing((name,))

    async def find(self, name: str, scope: Scope) -> Endpoint | None:
        if self._factory is None or name in self._named:
            return self._named.get(name)
        try:
            async with self._clock.timeout(_FACTORY_TIMEOUT):
                found: object = await self._factory(name, scope)
        except Exception as error:
            # Only the type: code that handles keys may put one in its message.
            problem, retryable = f"raised {type(error).__name__}", True
        else:
            if found is None or isinstance(found, Endpoint):
                return found
            problem, retryable = f"returned a {type(found).__name__}, not an Endpoint", False
        raise ModelError(
            "endpoint_failed",
            f"the async function given as endpoints=, asked for {name!r}, {problem}",
            retryable=retryable,
        )

    def missing(self, names: tuple[str, ...]) -> ModelError:
        if names == (DEFAULT,):
            return ModelError(
                "no_endpoint",
                "no model endpoint is set. Set OPENAI_BASE_URL or a provider's key, such as "
                "OPENAI_API_KEY, ANTHROPIC_API_KEY or GEMINI_API_KEY, and GREENROOM_MODEL; "
                "or pass base_url= or api_key=, and model=, to Runtime",
            )
        # The names that do exist are left out, since they may be those of other tenants.
        return ModelError("no_endpoint", f"no endpoint is named {' or '.join(map(repr, names))}")
