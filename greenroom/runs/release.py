"""A release hands an unfinished run back to the store, with what a failed journal left unsaved."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from greenroom.base.errors import NotFound, StoreError
from greenroom.base.results import Usage
from greenroom.llm.facts import Entry, ModelReplied, ReplyDiscarded, ToolFinished, ToolStarted
from greenroom.store.records import Lease, LeaseLost
from greenroom.store.runs.ledger import RunLedger


@dataclass(frozen=True, slots=True)
class Release:
    """This is a lease to give up. Recovery keeps trying until the store has taken it."""

    lease: Lease
    not_before: float = 0.0
    spent: Usage | None = None
    """After a failure of the store: all that the run has used, whether recorded or not."""
    tool_results: Sequence[Entry] = ()
    """The results that tools gave and the journal could not save."""

    async def carry_out(self, store: RunLedger) -> None:
        lease = self.lease
        with suppress(LeaseLost, NotFound):
            if self.spent is None:
                return await store.release(lease)
            with suppress(StoreError):  # This returns once no earlier write is left to be retried.
                await store.confirm(lease)
            # Only the store can say what it has, since a failed commit may have been saved.
            stored = await store.entries(lease.tenant, lease.run_id)
            await store.release(lease, self._results_due(stored), _unrecorded(self.spent, stored))
        return None

    def _results_due(self, stored: Sequence[Entry]) -> list[Entry]:
        started = {_call(each) for each in stored if isinstance(each.fact, ToolStarted)}
        finished = {_call(each) for each in stored if isinstance(each.fact, ToolFinished)}
        return [each for each in self.tool_results if _call(each) in started - finished]


def _call(entry: Entry) -> tuple[str | None, str]:
    assert isinstance(entry.fact, ToolStarted | ToolFinished)
    return entry.agent_path, entry.fact.call_id


def _unrecorded(spent: Usage, stored: Sequence[Entry]) -> Usage:
    replies = [
        each.fact.usage for each in stored if isinstance(each.fact, ModelReplied | ReplyDiscarded)
    ]
    return Usage(
        max(spent.requests - len(replies), 0),
        max(spent.input_tokens - sum(each.input_tokens for each in replies), 0),
        max(spent.output_tokens - sum(each.output_tokens for each in replies), 0),
    )
