"""Logs and errors reach standard error as one line each, with no key in it."""

import logging
import os
import re
import traceback
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import greenroom
from greenroom.cli.terminal import note, one_line

REFUSED = 2

_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+@")
_SHORTEST_KEY = 4  # Hiding a placeholder such as "x" would only garble the line.


def configure_logging(*, verbose: bool = False, level: int = logging.WARNING) -> None:
    """Send Greenroom's logs and its libraries' to standard error. `verbose` adds tracebacks."""
    import structlog

    level = min(level, logging.INFO) if verbose else level
    logging.basicConfig(level=level, handlers=[_Handler(verbose)], force=True)
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, _as_record],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.stdlib.LoggerFactory(),
    )


@contextmanager
def errors_as_one_line() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Not an `except` clause of its own, which would load the library on the way out of --help.
        if isinstance(error, greenroom.GreenroomError | OSError | UnicodeError):
            note(_safe_line(f"error: {error}"))
            raise SystemExit(REFUSED) from None
        logging.getLogger("greenroom").info("the command failed", exc_info=error)
        note(_safe_line(f"error: unexpected {type(error).__name__}: {error} (try --verbose)"))
        raise SystemExit(1) from None


class _Handler(logging.Handler):
    """This handler writes each record as one line, with its traceback if verbose."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self._verbose = verbose

    def emit(self, record: logging.LogRecord) -> None:
        line = f"{record.levelname.lower()}: {record.getMessage()}"
        trace: str = getattr(record, "trace", "")
        if record.exc_info and record.exc_info[1]:
            trace = "".join(traceback.format_exception(record.exc_info[1]))
        if not (trace := trace.strip()):
            note(_safe_line(line))
        elif self._verbose:
            note(f"{_safe_line(line)}\n{_without_secrets(trace)}")
        else:
            note(_safe_line(f"{line}: {trace.splitlines()[-1]}"))


def _as_record(_logger: Any, _level: str, fields: MutableMapping[str, Any]) -> dict[str, Any]:
    event, trace = fields.pop("event", ""), fields.pop("exception", "")
    labels = " ".join(f"{name}={value}" for name, value in fields.items() if value is not None)
    return {"msg": f"{event} ({labels})" if labels else event, "extra": {"trace": trace}}


def _safe_line(text: str) -> str:
    return one_line(_without_secrets(text))


def _without_secrets(text: str) -> str:
    if len(key := os.environ.get("OPENAI_API_KEY", "").strip()) >= _SHORTEST_KEY:
        text = text.replace(key, "[hidden]")
    return _URL_PASSWORD.sub(r"\1[hidden]@", text)
