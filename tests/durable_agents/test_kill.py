import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

COUNT = 60


@pytest.mark.slow
def test_kill_9_loses_no_message_or_timer_and_repeats_no_effect(database, tmp_path):
    log, chance = tmp_path / "log", random.Random(5)
    command = [sys.executable, Path(__file__).with_name("victim.py"), database, log, str(COUNT)]
    for _ in range(4):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
            wanted, effects = chance.randint(1, 10), 0
            for line in victim.stdout:
                if (effects := effects + (line == "logged\n")) == wanted:
                    break
            victim.kill()
        assert victim.returncode == -9
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    clerk, ledger = json.loads(done.stdout.splitlines()[-1])
    assert clerk["seen"] == ledger == list(range(COUNT))
    assert clerk["timers"] == clerk["performed"] + clerk["unknown"] == COUNT
    logged = log.read_text().split()
    assert clerk["performed"] <= len(set(logged)) == len(logged)
