"""What a runtime holds at one moment."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    agents: int
    """Conversations that are at work included."""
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
