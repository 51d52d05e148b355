"""An artifact is a session's attachment, query result, chart or export, kept in a folder."""

import errno
import filecmp
import hashlib
import io
import json
import mimetypes
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Literal

from pydantic import Field

from greenroom import Clock, InvalidInput, LimitReached, NotFound, Scope
from greenroom.base.checks import check
from greenroom.teams.bi import expiry

ArtifactKind = Literal["attachment", "result", "chart", "export"]
AboveZero = Annotated[float, Field(gt=0)]

MAX_NAME_BYTES = 200

_CHUNK = 1 << 20
_RECORD = "record.json"


@dataclass(frozen=True, slots=True)
class Artifact:
    """An artifact is a stored file. It never changes, and its name is its handle in the session."""

    name: str
    kind: ArtifactKind
    size: int
    run_id: str | None
    """The run that made it."""
    path: Path

    @property
    def media_type(self) -> str:
        if self.kind == "result":
            return "application/json"
        return mimetypes.guess_type(self.path)[0] or "application/octet-stream"

    @property
    def cache(self) -> Path:
        """A folder for what is derived from this file, which is erased with it."""
        return self.path.parent.parent / "cache"


class ArtifactStore:
    """This keeps artifacts in a folder, which several processes may share. Its methods block.

    A session's files expire together, `retention` seconds after one was last saved or fetched.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        max_file_bytes: int = 256 << 20,
        max_session_bytes: int = 1 << 30,
        max_session_files: int = 1000,
        retention: float | None = 30 * 24 * 3600,
        clock: Clock | None = None,
    ) -> None:
        check(AboveZero | None, retention=retention)
        self.folder = Path(folder).expanduser().absolute()
        self.max_file_bytes = max_file_bytes
        self.max_session_bytes = max_session_bytes
        self.max_session_files = max_session_files
        self.retention = retention
        self._clock = clock or Clock()

    def attach(self, scope: Scope, path: str | os.PathLike[str]) -> Artifact:
        """Copy a file of the host's into the session."""
        try:
            source = Path(path).open("rb")  # noqa: SIM115
        except OSError as error:
            raise InvalidInput(f"cannot attach {os.fspath(path)}: {error.strerror}") from None
        with source:
            self._check_size(Path(path).name, os.fstat(source.fileno()).st_size)
            return self.save(scope, Path(path).name, source)

    def save(
        self, scope: Scope, name: str, content: bytes | IO[bytes], kind: ArtifactKind = "attachment"
    ) -> Artifact:
        """Store a file. Nothing is overwritten: a second `sales.csv` becomes `sales-2.csv`."""
        name, session = _clean(name), self._session(scope)
        session.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=session))
        try:
            (draft / "cache").mkdir()
            (draft / "file").mkdir()
            file = draft / "file" / name
            self._copy(io.BytesIO(content) if isinstance(content, bytes) else content, file)
            position = self._check_room(session)
            record = {"kind": kind, "run_id": scope.run_id, "position": position}
            (draft / _RECORD).write_text(json.dumps(record))
            artifact = _publish(draft, file, kind)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            expiry.mark_used(session, self._clock.now())
        if expiry.claim_sweep(self.folder, self._clock.now()):
            self.prune()
        return artifact

    def get(self, scope: Scope, name: str) -> Artifact:
        """Find an artifact of this session by its name, in any letter case."""
        session = self._session(scope)
        expiry.mark_used(session, self._clock.now())
        try:
            return _read(session / _key(_clean(name)))[1]
        except FileNotFoundError:
            names = ", ".join(artifact.name for artifact in self.of_session(scope)[-20:])
            raise NotFound(
                f"this session has no artifact {name!r:.80}; it has: {names or 'none'}"
            ) from None

    def of_session(self, scope: Scope) -> list[Artifact]:
        """The session's artifacts, oldest first."""
        found = []
        for folder in self._session(scope).glob("[!.]*"):
            with suppress(FileNotFoundError):  # The session has just been erased.
                found.append(_read(folder))
        return [artifact for _, artifact in sorted(found, key=lambda pair: pair[0])]

    def of_run(self, scope: Scope) -> list[Artifact]:
        """Those that the scope's run made, oldest first."""
        return [artifact for artifact in self.of_session(scope) if artifact.run_id == scope.run_id]

    def keep(self, scope: Scope) -> None:
        """Exempt a session that has files from `retention`. Then only `erase` deletes them."""
        expiry.mark_kept(self._session(scope))

    def erase(self, tenant: str, session: str | None = None) -> None:
        """Delete everything of a tenant's, or of one of its sessions."""
        whole = self.folder / _digest(tenant)
        expiry.remove(
            whole if session is None else self._session(Scope(tenant, session)), self.folder
        )

    def prune(self) -> None:
        """Delete the sessions that have expired. A save does so too, at most once an hour."""
        if self.retention is not None:
            expiry.sweep(self.folder, self._clock.now() - self.retention)

    def _session(self, scope: Scope) -> Path:
        if scope.session is None and scope.run_id is None:
            raise InvalidInput('artifacts belong to a session, as in Scope("acme", session="s1")')
        owner = f"run {scope.run_id}" if scope.session is None else f"session {scope.session}"
        return self.folder / _digest(scope.tenant) / _digest(owner)

    def _copy(self, source: IO[bytes], file: Path) -> None:
        with file.open("wb") as target:
            while chunk := source.read(_CHUNK):
                self._check_size(file.name, target.tell() + len(chunk))
                target.write(chunk)

    def _check_size(self, name: str, size: int) -> None:
        if size > self.max_file_bytes:
            raise LimitReached(f"{name} is over the limit of {self.max_file_bytes:,} bytes a file")

    def _check_room(self, session: Path) -> int:
        """Count the session's files, drafts included, so that racing writers cannot overfill it."""
        sizes = []
        for folder in list(session.iterdir()):
            with suppress(FileNotFoundError):  # Another writer's draft has just moved.
                sizes += [file.stat().st_size for file in (folder / "file").iterdir()]
        if len(sizes) > self.max_session_files or sum(sizes) > self.max_session_bytes:
            raise LimitReached(
                f"this session is full: it may hold {self.max_session_files:,} files "
                f"and {self.max_session_bytes:,} bytes"
            )
        return len(sizes)


def source_file(chart: Artifact) -> Path:
    """This names the result that a chart was drawn from, unless an older release drew it."""
    return chart.cache / "source"


def _publish(draft: Path, file: Path, kind: ArtifactKind) -> Artifact:
    """Claim the first free name by renaming the draft, which only one process can do."""
    names = _numbered(file.name, always=kind == "result")
    while True:
        name = next(names)
        folder = draft.with_name(_key(name))
        if folder.exists():
            if kind == "attachment" and _holds(folder, file):
                return _read(folder)[1]
            continue
        file = file.rename(file.with_name(name))
        try:
            return _read(draft.rename(folder))[1]
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise


def _holds(folder: Path, file: Path) -> bool:
    earlier = _read(folder)[1]
    return earlier.kind == "attachment" and filecmp.cmp(earlier.path, file, shallow=False)


def _read(folder: Path) -> tuple[int, Artifact]:
    record = json.loads((folder / _RECORD).read_text())
    [file] = (folder / "file").iterdir()
    artifact = Artifact(file.name, record["kind"], file.stat().st_size, record["run_id"], file)
    return record["position"], artifact


def _numbered(name: str, *, always: bool) -> Iterator[str]:
    path = PurePosixPath(name)
    yield f"{path.stem}-1{path.suffix}" if always else name
    yield from (f"{path.stem}-{number}{path.suffix}" for number in count(2))


def _clean(name: str) -> str:
    """The last part of a path, without what some file system or HTTP header would misread."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    visible = "".join(letter if letter.isprintable() else " " for letter in last)
    cleaned = re.sub(r'[<>:"|?*]', "_", visible).strip(" .")
    if not 0 < len(cleaned.encode()) <= MAX_NAME_BYTES:
        raise InvalidInput(f"a file's name has 1 to {MAX_NAME_BYTES} bytes, unlike {name!r:.60}")
    return cleaned


def _key(name: str) -> str:
    return _digest(name.casefold())


def _digest(text: str) -> str:
    """A folder name for any text, which can neither climb out nor collide by letter case."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
