import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster import isolated

HERE = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.timeout(420)
def test_the_cluster_on_ray():
    """One launch for them all, since two nodes are slow to start."""
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "on_ray.py"]
    done = subprocess.run(
        isolated.command(*inner), cwd=HERE.parent.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5_000:]


def test_the_launcher_refuses_a_network_with_more_than_loopback(monkeypatch):
    monkeypatch.setattr(isolated.socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(SystemExit, match="more than loopback"):
        isolated.require_isolation()
