"""This module turns every failure into an HTTP status and a body of one shape."""

import re
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from greenroom import (
    Conflict,
    InvalidInput,
    LimitReached,
    NotFound,
    Refused,
    StoreError,
    TimedOut,
    log_error,
)
from greenroom.teams.org import LockedFields
from greenroom.teams.org.data import ImportRefused
from greenroom.teams.org.wording import in_plain_words
from greenroom.web.schema import View

_MAX_PROBLEMS = 20
_STATUSES = (
    (InvalidInput, 400),
    (NotFound, 404),
    (Conflict, 409),
    (LimitReached, 429),
    (Refused, 409),
    (TimedOut, 504),
)
_CODES = {
    400: "invalid_input",
    401: "unauthenticated",
    413: "too_large",
    429: "limit_reached",
    500: "internal",
    503: "unavailable",
}
_BYTES = re.compile(r"\b[1-9]\d{0,2}(?:,\d{3}){1,4} bytes\b")


def _rounded(size: re.Match[str]) -> str:
    """A limit of 32 MiB is "32 MB", as people say it."""
    count = int(size[0].removesuffix(" bytes").replace(",", ""))
    base = 1024 if count % 1024 == 0 and count % 1000 else 1000
    power = next(power for power in (3, 2, 1) if count >= base**power)
    return f"{round(count / base**power, 1):g} {' kMG'[power]}B"


Message = Annotated[str, AfterValidator(lambda text: _BYTES.sub(_rounded, text))]


class Problem(View):
    """A problem is one fault in a request, or in an imported file."""

    message: Message
    field: str | None = None
    file: str | None = None
    sheet: str | None = None
    line: int | None = None
    column: str | None = None


class ErrorView(View):
    """This says what went wrong, with a code for programs."""

    code: str
    message: Message
    problems: Sequence[Problem] = ()
    run_id: str | None = Field(default=None, description="The run that failed, if one did.")


class ErrorBody(View):
    """This is the body of every error response."""

    error: ErrorView


class ApiError(HTTPException):
    """This error carries its response. Only an `HTTPException` gets out of reading a body."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        run_id: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        self.view = ErrorView(code=code or _code(status), message=_text(message), run_id=run_id)


ErrorHandler = Callable[[Request, Exception], Response]


def error_response(error: Exception) -> Response:
    status, view = describe(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    return Response(ErrorBody(error=view).model_dump_json(), status, headers, "application/json")


def describe(error: Exception) -> tuple[int, ErrorView]:
    match error:
        case ApiError():
            return error.status_code, error.view
        case HTTPException():
            return _plain(error.status_code, str(error.detail))
        case ClientDisconnect():
            return _plain(400, "the connection closed before the body had arrived")
        case RequestValidationError():
            problems = [_problem(each) for each in error.errors()[:_MAX_PROBLEMS]]
            message = "; ".join(f"{each.field}: {each.message}" for each in problems)
            return 400, ErrorView(code=_code(400), message=message, problems=problems)
        case LockedFields():
            problems = [Problem(field=field, message="it is locked") for field in error.fields]
            return 400, ErrorView(code="locked_field", message=str(error), problems=problems)
        case ImportRefused():
            problems = [Problem.model_validate(each) for each in error.problems]
            return 400, ErrorView(code="import_refused", message=str(error), problems=problems)
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return _plain(status, str(error))
    # What is left may name the host's files or database, so only the log gets its text.
    log_error("a request failed", error)
    if isinstance(error, StoreError):
        return _plain(503, "the store is not available; try again")
    return _plain(500, "the server failed; its log has the cause")


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For OpenAPI. With `default` there, FastAPI leaves out its own 422."""
    listed: dict[int | str, dict[str, Any]] = {status: error_content() for status in statuses}
    return {**listed, "default": {"model": ErrorBody, "description": "Any other error"}}


def error_content() -> dict[str, Any]:
    """By reference, which spares FastAPI a validator for each status of each route."""
    return {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}}}


def _plain(status: int, message: str) -> tuple[int, ErrorView]:
    return status, ErrorView(code=_code(status), message=_text(message))


def _code(status: int) -> str:
    known = {each.value: each.name.lower() for each in HTTPStatus}
    return _CODES.get(status) or known.get(status, "error")


def _problem(error: Mapping[str, Any]) -> Problem:
    source, *path = error["loc"]
    if error["type"] == "json_invalid":
        return Problem(field="body", message=_text(f"not JSON: {error['ctx']['error']}"))
    if not path and isinstance(error.get("input"), bytes):
        return Problem(field="body", message="send it with Content-Type: application/json")
    field = ".".join(map(str, path))[:200] or source
    return Problem(field=_text(field), message=_text(in_plain_words(error)))


def _text(message: str) -> str:
    """A message may quote a lone surrogate from the request, which UTF-8 cannot hold."""
    return message.encode(errors="backslashreplace").decode()
