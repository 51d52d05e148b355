"""The BI team keeps a conversation's attachments, tables, charts and exports."""

import mimetypes
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING, TypeAlias

from greenroom import File, InvalidInput, NotFound, Scope
from greenroom.base.fairness import to_thread
from greenroom.models import VIEWABLE_TYPES
from greenroom.teams.org.chat.models import ArtifactInfo
from greenroom.teams.org.chat.state import ChatKey
from greenroom.teams.org.chat.store import ChatStore

if TYPE_CHECKING:
    from greenroom.teams.bi import Artifact, ArtifactStore

ArtifactSource: TypeAlias = "ArtifactStore | Callable[[Scope], ArtifactStore | None] | None"

MAX_SHOWN_BYTES = 14 * 2**20
"""In base64 this is just under the 20 MB that Gemini takes in one request."""


class Files:
    """These are the files of conversations, as `orchestrator.files`."""

    def __init__(self, source: ArtifactSource, conversations: ChatStore) -> None:
        self._source = source
        self._conversations = conversations

    async def attach(
        self, organization: str, conversation_id: str, name: str, content: bytes | IO[bytes]
    ) -> ArtifactInfo:
        """Store a file. List the returned name, which may differ, in a message's `attachments`."""
        scope = await self._scope(organization, conversation_id)
        if (store := store_of(self._source, scope)) is None:
            raise InvalidInput("attachments need artifact storage, and there is none")
        saved = await to_thread(store.save, scope, name, content)
        await to_thread(store.keep, scope)
        return describe(saved)

    async def get(self, organization: str, conversation_id: str, name: str) -> "Artifact":
        scope = await self._scope(organization, conversation_id)
        if (store := store_of(self._source, scope)) is None:
            raise NotFound(f"this conversation has no artifact {name!r:.80}")
        return await to_thread(store.get, scope, name)

    async def viewable(
        self, organization: str, conversation_id: str, names: Sequence[str]
    ) -> dict[str, File]:
        """Read the images and PDFs among `names`, the last first, as far as one request holds."""
        files, room = {}, MAX_SHOWN_BYTES
        for name in dict.fromkeys(reversed(names)):
            if mimetypes.guess_type(name)[0] not in VIEWABLE_TYPES:
                continue
            note = f"It is not shown, since files are limited to {MAX_SHOWN_BYTES:,} bytes in all."
            try:
                artifact = await self.get(organization, conversation_id, name)
                if artifact.size <= room:
                    files[name] = await to_thread(File.from_path, artifact.path)
                    room -= artifact.size
                    continue
            except (InvalidInput, NotFound):
                note = "It is not shown, since it has expired."
            files[name] = File.from_bytes(note.encode(), "text/plain", name)
        return files

    async def list(self, organization: str, conversation_id: str) -> Sequence[ArtifactInfo]:
        scope = await self._scope(organization, conversation_id)
        store = store_of(self._source, scope)
        found = await to_thread(store.of_session, scope) if store else ()
        return tuple(map(describe, found))

    async def of_run(self, scope: Scope) -> tuple[ArtifactInfo, ...]:
        """Return what a reply's run made, and keep it for as long as the conversation."""
        if (store := store_of(self._source, scope)) is None:
            return ()
        await to_thread(store.keep, scope)
        return tuple(map(describe, await to_thread(store.of_run, scope)))

    async def erase(self, organization: str, conversation_id: str | None = None) -> None:
        if (store := store_of(self._source, Scope(organization, conversation_id))) is not None:
            await to_thread(store.erase, organization, conversation_id)

    async def _scope(self, organization: str, conversation_id: str) -> Scope:
        await self._conversations.state(ChatKey(organization, conversation_id))
        return Scope(organization, conversation_id)


def store_of(source: ArtifactSource, scope: Scope) -> "ArtifactStore | None":
    return source(scope) if callable(source) else source


async def made_by(source: ArtifactSource, scope: Scope) -> Sequence["Artifact"]:
    """Return the files that the scope's run made."""
    return await to_thread(store.of_run, scope) if (store := store_of(source, scope)) else ()


def describe(file: "Artifact") -> ArtifactInfo:
    return ArtifactInfo(name=file.name, kind=file.kind, media_type=file.media_type, size=file.size)
