"""Logs go through structlog, which the library uses and never configures."""

import traceback
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from greenroom.base.frozen import EMPTY

__all__ = ["label_logs", "log_error", "logger"]

_labels: ContextVar[Mapping[str, Any]] = ContextVar("greenroom_log_labels", default=EMPTY)


def logger(**labels: Any) -> Any:
    """A logger that carries the tenant, run and agent of the work in hand."""
    import structlog  # On use: it takes longer to import than the rest of Greenroom.

    return structlog.get_logger("greenroom").bind(**{**_labels.get(), **labels})


def log_error(event: str, error: BaseException, **labels: Any) -> None:
    # Formatted here, because a renderer given the exception may print local variables, keys too.
    logger(**labels).error(event, exception="".join(traceback.format_exception(error)))


def label_logs(*, tenant: str, run: str | None, agent: str) -> None:
    """Label what the current task logs from now on, through the host's own loggers too."""
    labels = {"tenant": tenant, "run": run, "agent": agent}
    if labels != _labels.get():  # An effect usually inherits them from the one before.
        import structlog

        _labels.set(labels)
        structlog.contextvars.bind_contextvars(**labels)
