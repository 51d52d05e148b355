"""`ClusterRuntime` spreads runs over a Ray cluster."""

from greenroom.cluster.runtime import ClusterRuntime

__all__ = ["ClusterRuntime"]
