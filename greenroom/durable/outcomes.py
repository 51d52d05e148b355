"""An outcome says how a stored message ended, as text that any process can read."""

import json
from typing import Any

from pydantic_core import to_jsonable_python

from greenroom.base.errors import Conflict, InvalidInput, LimitReached, NotFound, Refused

REPLY_PREFIX = "message:"
"""A stored `Request`'s reply address is this and its id, so it outlasts the process."""

_REFUSALS = (InvalidInput, NotFound, Conflict, LimitReached)
_NO_VALUE = json.dumps({"value": None})


def dump_outcome(value: Any = None, error: Exception | None = None) -> str:
    if error is not None:
        kind = next((each for each in _REFUSALS if isinstance(error, each)), Refused)
        return json.dumps({"error": kind.__name__, "message": str(error)})
    if value is None:
        return _NO_VALUE
    try:
        return json.dumps({"value": to_jsonable_python(value)})
    except ValueError as why:
        raise InvalidInput(f"a Reply's value cannot be stored as JSON: {why}") from None


def load_outcome(text: str) -> Any:
    outcome = json.loads(text)
    if "error" in outcome:
        kind = next((each for each in _REFUSALS if each.__name__ == outcome["error"]), Refused)
        raise kind(outcome["message"])
    return outcome["value"]
