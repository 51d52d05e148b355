"""A `Caller` says who made a request."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Literal

from greenroom import check_name
from greenroom.base.checks import check

Role = Literal["admin", "member"]


@dataclass(frozen=True, slots=True)
class Caller:
    """An auth dependency returns a caller, as in `Caller("acme", "member", "ada")`.

    The organization is the runtime's tenant.
    """

    organization: str
    role: Role
    user: str
    csrf_token: str | None = field(default=None, repr=False, kw_only=True)
    """Given to the console, which sends it back as `X-CSRF-Token` for the dependency to check."""
    is_still_valid: Callable[[], Awaitable[bool]] | None = field(
        default=None, repr=False, compare=False, kw_only=True
    )
    """Asked every few seconds while an event stream is open. `False` ends the stream."""

    def __post_init__(self) -> None:
        check_name("an organization", self.organization)
        check_name("a user", self.user)
        check(Role, role=self.role)

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"


Auth = Callable[..., Caller | Awaitable[Caller]]
"""A FastAPI dependency that returns the `Caller`, or raises `HTTPException`."""
