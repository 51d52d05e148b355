"""A pool is a bounded set of named workers, lent to workflows and runs."""

from greenroom.pool import actions

__all__ = ["actions"]
