"""`Statistics` holds the counts that `Runtime.statistics()` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    """These are counts of what a runtime holds at one moment."""

    agents: int
    """This includes conversations that are at work."""
    queued_messages: int
    runs: int
    """Queued or at work in this process. A waiting run is not counted, for it holds nothing."""
    model_requests: int
    model_requests_waiting: int
    pool_workers: int
    """Allocated or busy, in all pools."""
    pool_requests_waiting: int
    tasks: int
    subscriptions: int
