"""`Store` is the type of a runtime's store."""

from greenroom.store.runs.ledger import RunLedger as Store

__all__ = ["Store"]
