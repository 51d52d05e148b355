"""A scope says on whose behalf work is done."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from greenroom.base.errors import InvalidInput
from greenroom.base.frozen import EMPTY

DEFAULT_TENANT = "default"
MAX_NAME_LENGTH = 200


@dataclass(frozen=True, slots=True)
class Scope:
    """A scope names the tenant, session and run that work belongs to, with the host's metadata.

    It holds names only, so it means the same in any process. Tools, middleware and factories are
    given one:

        Runtime(deps=lambda scope: databases[scope.tenant])
    """

    tenant: str = DEFAULT_TENANT
    session: str | None = None
    run_id: str | None = None
    metadata: Mapping[str, Any] = EMPTY


def check_name(what: str, name: object) -> None:
    """Refuse a tenant, session or id that could not serve as a key everywhere."""
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InvalidInput(
            f"{what} must be text of 1 to {MAX_NAME_LENGTH} printable characters, not {name!r:.60}"
        )


def check_names(**names: object) -> None:
    for what, name in names.items():
        check_name(what, name)


def check_optional_names(**names: object) -> None:
    check_names(**{what: name for what, name in names.items() if name is not None})
