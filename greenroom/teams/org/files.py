"""A conversation's attachments, tables, charts and exports, which the BI team keeps."""

from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING, TypeAlias

from greenroom import InvalidInput, NotFound, Scope
from greenroom.base.fairness import to_thread
from greenroom.teams.org.chat.models import ArtifactInfo
from greenroom.teams.org.chat.state import ChatKey
from greenroom.teams.org.chat.store import ChatStore

if TYPE_CHECKING:
    from greenroom.teams.bi import Artifact, ArtifactStore

ArtifactSource: TypeAlias = "ArtifactStore | Callable[[Scope], ArtifactStore | None] | None"


class Files:
    """The files of conversations, as `orchestrator.files`."""

    def __init__(self, source: ArtifactSource, conversations: ChatStore) -> None:
        self._source = source
        self._conversations = conversations

    async def attach(
        self, organization: str, conversation_id: str, name: str, content: bytes | IO[bytes]
    ) -> ArtifactInfo:
        """Store a file. List the returned name, which may differ, in a message's `attachments`."""
        scope = await self._scope(organization, conversation_id)
        if (store := self._store(scope)) is None:
            raise InvalidInput("attachments need artifact storage, and there is none")
        return describe(await to_thread(store.save, scope, name, content))

    async def get(self, organization: str, conversation_id: str, name: str) -> "Artifact":
        scope = await self._scope(organization, conversation_id)
        if (store := self._store(scope)) is None:
            raise NotFound(f"this conversation has no artifact {name!r:.80}")
        return await to_thread(store.get, scope, name)

    async def list(self, organization: str, conversation_id: str) -> Sequence[ArtifactInfo]:
        scope = await self._scope(organization, conversation_id)
        store = self._store(scope)
        found = await to_thread(store.of_session, scope) if store else ()
        return tuple(map(describe, found))

    async def of_run(self, scope: Scope) -> tuple[ArtifactInfo, ...]:
        store = self._store(scope)
        return tuple(map(describe, await to_thread(store.of_run, scope))) if store else ()

    async def erase(self, organization: str, conversation_id: str | None = None) -> None:
        if (store := self._store(Scope(organization, conversation_id))) is not None:
            await to_thread(store.erase, organization, conversation_id)

    async def _scope(self, organization: str, conversation_id: str) -> Scope:
        await self._conversations.state(ChatKey(organization, conversation_id))
        return Scope(organization, conversation_id)

    def _store(self, scope: Scope) -> "ArtifactStore | None":
        return self._source(scope) if callable(self._source) else self._source


def describe(file: "Artifact") -> ArtifactInfo:
    return ArtifactInfo(name=file.name, kind=file.kind, media_type=file.media_type, size=file.size)
