"""The rules that every store refuses by, so that all say the same."""

from collections.abc import Sequence

from greenroom.base.errors import Conflict, LimitReached, NotFound
from greenroom.store.records import MAX_QUEUED_PER_SESSION, RunStatus


def check_session(session: str, ahead: Sequence[tuple[str, RunStatus]], *, queue: bool) -> None:
    """`ahead` has the id and status of the session's unfinished runs, oldest first."""
    if not ahead:
        return
    holder, status = ahead[0]
    if status == "waiting":  # Queueing behind it could take days.
        raise Conflict(f"session {session!r} waits for a person; answer or cancel run {holder}")
    if not queue:
        raise Conflict(f"session {session!r} is busy with run {holder}")
    if len(ahead) > MAX_QUEUED_PER_SESSION:
        raise LimitReached(f"session {session!r} has {MAX_QUEUED_PER_SESSION} runs queued")


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"there is no run {run_id!r:.80}")


def no_such_pause(pause_id: str) -> NotFound:
    return NotFound(f"this run has no pause {pause_id!r:.80}")


def pause_closed(pause_id: str) -> Conflict:
    return Conflict(f"pause {pause_id} has already been answered, has expired or was cancelled")
