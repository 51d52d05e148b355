"""A subject's notes are few and short, so a store reads and writes them as one list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Note:
    """A note is one thing that is remembered. `Memory.forget` takes its `id`."""

    id: str
    text: str
    created_at: float
    run_id: str | None = None
    """The run whose agent wrote it, or `None` if the host did."""


Notes = tuple[Note, ...]
Change = Callable[[Notes], Notes]


class NoteStore(Protocol):
    """A note store keeps each subject's notes, oldest first."""

    async def load(self, tenant: str, subject: str) -> Notes: ...

    async def update(self, tenant: str, subject: str, change: Change) -> None:
        """Replace the notes atomically. If `change` raises, they stay as they were."""

    async def subjects(self, tenant: str, after: str, limit: int) -> Sequence[str]: ...


class InMemoryNotes:
    """This store serves a runtime that has no database. It is used on the runtime's loop."""

    def __init__(self) -> None:
        self._tenants: dict[str, dict[str, Notes]] = {}

    async def load(self, tenant: str, subject: str) -> Notes:
        return self._tenants.get(tenant, {}).get(subject, ())

    async def update(self, tenant: str, subject: str, change: Change) -> None:
        if notes := change(await self.load(tenant, subject)):
            self._tenants.setdefault(tenant, {})[subject] = notes
        else:
            self._tenants.get(tenant, {}).pop(subject, None)

    async def subjects(self, tenant: str, after: str, limit: int) -> Sequence[str]:
        return sorted(name for name in self._tenants.get(tenant, ()) if name > after)[:limit]

    async def erase_tenant(self, tenant: str) -> None:
        self._tenants.pop(tenant, None)
