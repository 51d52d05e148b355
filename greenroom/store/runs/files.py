"""The bytes of images and files are kept once for each tenant, apart from the JSON that has them.

A prompt's attachment is in two facts and in its session's history. Each of those holds only a
digest, and a row that says so. A file goes when the last run or session that uses it has gone.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete, exists, insert, select

from greenroom.base.errors import StoreError
from greenroom.store.database.bulk import in_chunks
from greenroom.store.runs.tables import file_uses, files

REQUIREMENT = "format:files"
"""Keeps a process that would not put the bytes back away from a run."""

_SHORTEST = 4096
_INLINE = re.compile(rf';base64,([A-Za-z0-9+/]{{{_SHORTEST},}}+={{0,2}})(?=")')
# No JSON encoder of ours writes the escape `\/`, so no text from outside can pass for this.
_MARK = ";base64,\\/"
_REFERENCE = re.compile(re.escape(_MARK) + "([0-9a-f]{64})")
_IS_UNUSED = ~exists().where(file_uses.c.file == files.c.number)


def take_out(text: str) -> tuple[str, dict[str, bytes]]:
    """Return JSON with references in place of its large `data:` URLs, and their bytes by digest."""
    found: dict[str, bytes] = {}

    def refer(match: re.Match[str]) -> str:
        data = b"" if len(match[1]) % 4 else base64.b64decode(match[1])
        if base64.b64encode(data).decode() != match[1]:
            return match[0]
        found[digest := hashlib.sha256(data).hexdigest()] = data
        return _MARK + digest

    return _INLINE.sub(refer, text) if len(text) > _SHORTEST else text, found


def put_back(text: str, found: Mapping[str, bytes]) -> str:
    if not found:
        return text
    return _REFERENCE.sub(lambda m: f";base64,{base64.b64encode(found[m[1]]).decode()}", text)


def save(
    connection: Connection, tenant: str, found: Mapping[str, bytes], **user: int | None
) -> None:
    """Keep files for a `run` or a `session`, given by its number."""
    for digest, data in found.items():
        # The lock keeps `delete_unused` away. Two writers at once may each add a copy.
        kept = select(files.c.number).where(files.c.tenant == tenant, files.c.digest == digest)
        number = connection.scalar(kept.limit(1).with_for_update(read=True, key_share=True))
        if number is None:
            row = {"tenant": tenant, "digest": digest, "data": data}
            number = connection.scalar(insert(files).returning(files.c.number), row)
        use = {"file": number, **user}
        if connection.execute(select(file_uses).filter_by(**use).limit(1)).first() is None:
            connection.execute(insert(file_uses), use)


def load(connection: Connection, tenant: str, texts: Iterable[str]) -> dict[str, bytes]:
    """Return the bytes that some stored JSON refers to, by digest."""
    wanted = list({d for text in texts if _MARK in text for d in _REFERENCE.findall(text)})
    found: dict[str, bytes] = {}
    for some in in_chunks(wanted):
        is_wanted = files.c.digest.in_(some)
        query = select(files.c.digest, files.c.data).where(files.c.tenant == tenant, is_wanted)
        found.update((digest, bytes(data)) for digest, data in connection.execute(query))
    if len(found) < len(wanted):
        raise StoreError("an image or file was deleted while its run or session was being read")
    return found


def delete_unused(connection: Connection, limit: int | None, tenant: str | None = None) -> int:
    theirs = () if tenant is None else (files.c.tenant == tenant,)
    unused = select(files.c.number).where(_IS_UNUSED, *theirs).limit(limit)
    numbers = connection.scalars(unused.with_for_update(skip_locked=True)).all()
    for some in in_chunks(numbers):
        # Asked again under the lock, since a use may have been committed just before it.
        connection.execute(delete(files).where(files.c.number.in_(some), _IS_UNUSED))
    return len(numbers)
