"""A tool is a function that a model may call. The `tool` decorator makes one from its types."""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict, Unpack, overload

from greenroom.base import exact_json
from greenroom.base.errors import GreenroomError, InvalidInput
from greenroom.base.threads import in_thread
from greenroom.tools.context import ToolContext
from greenroom.tools.results import MAX_ATTACHED, ToolResult, result_text
from greenroom.tools.schemas import mend
from greenroom.tools.signature import Signature

DEFAULT_TIMEOUT = 120.0

ApprovalRule = (
    Callable[[dict[str, Any]], bool | Awaitable[bool]]
    | Callable[[dict[str, Any], ToolContext[Any]], bool | Awaitable[bool]]
)
"""Says whether a call needs approval, or raises `ToolError` to refuse it without asking anybody."""

_VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class ToolError(GreenroomError):
    """A tool raises this to tell the model what went wrong: `ToolError("no order 7")`.

    Of any other exception the model sees only the type.
    """


def _parse_object(text: str) -> dict[str, Any]:
    try:
        arguments = exact_json.loads(text)
    except ValueError as error:
        raise ToolError(f"Invalid arguments: not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("Invalid arguments: they must be a JSON object")
    return arguments


def _parse_with(convert: Callable[[Any], dict[str, Any]], text: str) -> dict[str, Any]:
    try:
        return convert(_parse_object(text))
    except InvalidInput as error:
        raise ToolError(f"Invalid arguments: {error}") from None


parse_any = partial(_parse_with, partial(mend, schema={}))
"""This parses the arguments of a tool that has no schema, and checks them itself."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ToolSpec:
    """A tool spec is what the model is told about a tool: its name, purpose and arguments."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    """The JSON schema of its arguments."""

    def __post_init__(self) -> None:
        if not _VALID_NAME.fullmatch(self.name):
            raise InvalidInput(
                f"a tool's name is 1 to 64 letters, digits, '_' or '-', not {self.name!r}; "
                "give one with @tool(name=...)"
            )


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(ToolSpec):
    """A tool is a function that a model may call, and is usually made by `@tool`.

    Build one directly when its schema is known only at run time:

        Tool(name="lookup", description="Find an order.", parameters=schema, handler=look_up)
    """

    handler: Callable[[dict[str, Any], ToolContext[Any]], Awaitable[Any]]
    parse: Callable[[str], dict[str, Any]] = _parse_object
    """Turns the JSON that the model wrote into the handler's arguments, or raises `ToolError`."""
    timeout: float | None = DEFAULT_TIMEOUT
    idempotent: bool = False
    """Whether a call that was interrupted by a crash may simply be run again."""
    approval: bool | ApprovalRule = False
    """Whether a person must approve a call first: always, or when a rule says so."""
    expires_after: float | None = None
    """Seconds after which a pause that nobody has answered counts as denied."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parse is _parse_object:
            fit = partial(mend, schema=self.parameters)
            object.__setattr__(self, "parse", partial(_parse_with, fit))

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        """Apply a rule that is neither async nor takes a context. `check_approval` applies any."""
        rule: Any = self.approval
        return bool(rule(arguments) if callable(rule) else rule)

    async def check_approval(self, arguments: dict[str, Any], context: ToolContext[Any]) -> bool:
        """Say whether a person must approve this call. The rule may refuse it with `ToolError`."""
        rule: Any = self.approval
        if not callable(rule):
            return bool(rule)
        decision = rule(arguments, context) if takes_context(rule) else rule(arguments)
        return bool(await decision if inspect.isawaitable(decision) else decision)

    async def call(self, arguments: dict[str, Any], context: ToolContext[Any]) -> str:
        """Run the tool on parsed arguments, and return the text that the model reads."""
        result = await self.handler(arguments, context)
        try:
            text = result_text(result)
        except TypeError as error:
            raise ToolError(
                f"{self.name} ran, but its result holds what is not text or JSON: {error}."
            ) from error
        attached = text.attachments if isinstance(text, ToolResult) else ()
        if attached and (size := sum(len(each.url) for each in attached) * 3 // 4) > MAX_ATTACHED:
            raise ToolError(
                f"{self.name} ran, but its images and files are {size:,} bytes, "
                f"over the limit of {MAX_ATTACHED:,}."
            )
        return text


def takes_context(rule: Callable[..., Any]) -> bool:
    """Whether an approval rule needs a second argument."""
    try:
        inspect.signature(rule).bind("arguments")
    except TypeError:
        return True
    except ValueError:  # A built-in, such as `bool`, may have no signature.
        pass
    return False


class ToolOptions(TypedDict, total=False):
    """These are the keyword arguments of `@tool(...)`."""

    name: str
    description: str
    timeout: float | None
    idempotent: bool
    approval: bool | ApprovalRule
    expires_after: float | None


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool from a typed function, whose docstring tells the model what it is for.

    An `async def` runs on the runtime's loop, and a plain `def` in a thread. It returns text,
    anything with a JSON form, an `Image` or a `File`, or a list of them.

        @tool(approval=True)
        def refund(order: int) -> str:
            "Pay an order back."
    """
    if function is None:
        return lambda function: tool(function, **options)

    signature = Signature(function)
    parse = partial(_parse_with, signature.parse)

    async def handler(arguments: dict[str, Any], context: ToolContext[Any]) -> Any:
        if signature.context_parameter:
            arguments = {**arguments, signature.context_parameter: context}
        if signature.is_async:
            return await function(**arguments)
        result = await in_thread(partial(function, **arguments))
        # A plain decorator around an async function hides that it is one.
        return await result if inspect.isawaitable(result) else result

    options.setdefault("name", signature.name)
    options.setdefault("description", signature.description)
    return Tool(parameters=signature.schema, handler=handler, parse=parse, **options)
