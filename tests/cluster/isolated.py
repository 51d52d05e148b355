"""Runs a command where Ray can reach nothing: python tests/cluster/isolated.py COMMAND...

Ray probes cloud metadata addresses and reports usage even when told not to, so everything that
starts it goes through here. The command gets a network namespace with only loopback, and a process
namespace, so that all it started ends with it. This needs Linux, root, `unshare` and `ip`.
"""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

UNSHARE = ["unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
INSIDE = "--inside"
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes Ray use the loopback address.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


def command(*arguments):
    return [*UNSHARE, sys.executable, __file__, INSIDE, *map(str, arguments)]


def require_only_loopback():
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        raise SystemExit(f"refusing to go on: the network has more than loopback: {interfaces}")


def require_isolation():
    """Call this before importing Ray."""
    require_only_loopback()
    has_settings = all(os.environ.get(name) == value for name, value in SETTINGS.items())
    if not (has_settings and (Path.home() / "ray_bootstrap_config.yaml").exists()):
        raise SystemExit(f"refusing to go on: run this through {__file__}")


class Sink(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def run_inside(arguments):
    require_only_loopback()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    sink = HTTPServer(("127.0.0.1", 0), Sink)
    threading.Thread(target=sink.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # Skips the metadata probes.
        environment = {
            **{k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")},
            **SETTINGS,
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.server_port}/",
            "HOME": home,
            "RAY_TMPDIR": home,
        }
        child = subprocess.Popen(arguments, env=environment)
        while (ended := os.wait())[0] != child.pid:
            pass  # As process 1, this inherits the orphans.
        return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    if sys.argv[1:2] == [INSIDE]:
        sys.exit(run_inside(sys.argv[2:]))
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.execvp(UNSHARE[0], command(*sys.argv[1:]))
