"""The runtime's methods by which a host, or a team, adds to it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from greenroom.actors.system import ActorSystem
from greenroom.base.errors import Conflict
from greenroom.directives.directive import Directive
from greenroom.directives.router import Issuer
from greenroom.llm.middleware import Middleware
from greenroom.llm.services import Services
from greenroom.llm.toolbox import Toolbox
from greenroom.models.model import Model
from greenroom.runs.manager import Runs
from greenroom.tools.tool import Tool

D = TypeVar("D", bound=Directive)


class Extensible:
    _system: ActorSystem
    _runs: Runs
    _services: Services
    _toolbox: Toolbox
    _erasers: list[Callable[[str], Awaitable[object]]]
    _closers: AsyncExitStack

    def add_tools(
        self, tools: Iterable[Tool], *, inherited: bool = True, replace: bool = False
    ) -> None:
        """Unless `inherited`, only a definition that names one of these tools exactly gets it."""
        self._toolbox.add(tools, inherited=inherited, replace=replace)

    def remove_tools(self, names: Iterable[str]) -> None:
        self._toolbox.remove(names)

    def add_middleware(self, middleware: Middleware) -> None:
        """Put it outside all the middleware so far."""
        self._services.middleware = (middleware, *self._services.middleware)

    def add_output_type(self, annotation: Any) -> None:
        """Be able to continue the runs that another process began with this `output_type`."""
        self._runs.planner.output_type(annotation)

    def add_executor(
        self, kind: type[D], executor: Callable[[D, Issuer], Awaitable[Any] | None]
    ) -> None:
        """Carry out a directive of your own. What an async executor returns is the next action."""
        self._system.router.add(kind, executor)

    def add_eraser(self, erase: Callable[[str], Awaitable[object]]) -> None:
        """Have `erase_tenant` call this too, for data that is kept outside the store."""
        self._erasers.append(erase)

    def add_closer(self, close: Callable[[], Awaitable[object]]) -> None:
        """Have `close` call this last, once the runs have ended and subscribers have caught up."""
        self._closers.push_async_callback(close)

    def add_model(self, name: str, model: Model) -> None:
        """Send the requests for the model of this name to `model`, and to no endpoint."""
        if self._services.named_models.setdefault(name, model) is not model:
            raise Conflict(f"this runtime already has a model named {name!r}")

    def set_trace_source(self, source: Callable[[], Mapping[str, str]]) -> None:
        """Call `source` in the context of whoever starts a run, and record its trace headers."""
        self._services.trace_source = source
