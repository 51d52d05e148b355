"""Peers run in a network namespace with only loopback, so nothing that they send can leave.

This needs Linux, `unshare` and `ip`, and either root or unprivileged user namespaces.
"""

import os
import shutil
import socket
import subprocess
import sys

# The process namespace ends every worker when the benchmark ends.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child"]
INSIDE = "GREENROOM_PEERS_ISOLATED"


def isolate():
    """Start this program again inside the namespace, unless it is there."""
    if missing := [name for name in ("unshare", "ip") if not shutil.which(name)]:
        sys.exit(f"peers run only in a network namespace, which needs {' and '.join(missing)}")
    if INSIDE not in os.environ:
        environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        command = [*UNSHARE, sys.executable, *sys.orig_argv[1:]]
        os.execvpe(UNSHARE[0], command, environment | {INSIDE: "1"})
    require_isolation()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def require_isolation():
    """Call this before importing a peer."""
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"refusing to run a peer: the network has more than loopback: {interfaces}")
