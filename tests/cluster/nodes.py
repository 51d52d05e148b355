"""A Ray cluster on loopback. It refuses to start except under isolated.py."""

from contextlib import contextmanager

from tests.cluster.isolated import require_isolation

NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "include_dashboard": False}
QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 4,
}


@contextmanager
def ray_cluster(nodes):
    require_isolation()
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={**NODE, "_system_config": QUICK_HEALTH_CHECKS})
    try:
        for _ in range(nodes - 1):
            cluster.add_node(**NODE)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()
