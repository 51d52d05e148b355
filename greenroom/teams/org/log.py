"""Errors that no caller is waiting for."""

import traceback


def log_error(event: str, error: Exception, organization: str | None = None) -> None:
    import structlog  # On use: it is slow to import.

    # Formatted here, because a renderer given the exception may print local variables, keys too.
    trace = "".join(traceback.format_exception(error))
    structlog.get_logger("greenroom").error(event, tenant=organization, exception=trace)
