"""These are the errors that more than one folder raises."""

from pydantic import ValidationError


class GreenroomError(Exception):
    """This is the base of every error that Greenroom raises on purpose."""


class Refused(GreenroomError):
    """A request was turned down, and nothing changed.

    Raised from an agent's `cmd`, it reaches the caller and is not a crash.
    """


class InvalidInput(Refused, ValueError):
    """An argument, action or file is malformed."""


class NotFound(Refused, LookupError):
    """Nothing has that name or id, or it belongs to another tenant."""


class Conflict(Refused):
    """The name is taken, or the thing asked for has already happened."""


class LimitReached(Refused):
    """A stated limit of size, count or rate would be passed."""


class WouldDeadlock(Refused):
    """The wait could never end, because the caller itself holds up what it waits for."""


class TimedOut(GreenroomError, TimeoutError):
    """A wait ended at its deadline."""


class StoreError(GreenroomError):
    """Something could not be recorded or read back, so it was not acted on."""


class MissingExtra(GreenroomError, ImportError):
    """An optional dependency is not installed."""


def explain(error: ValidationError) -> str:
    """Say on one line what is wrong and where, without repeating the values, which may be keys."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors(include_url=False)
    )


def summarise(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
