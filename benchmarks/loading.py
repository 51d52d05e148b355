"""How long 1,000 agent files take to load. Run: python benchmarks/loading.py"""

import statistics
import tempfile
import time
from pathlib import Path

from greenroom.registry import Registry

FILES = 1000
TARGET_SECONDS = 1.0
BODY = "Read the change, then report each fault with its file and line.\n" * 100

TIDY = "description: Reviews changes to one service\ntools: Read, Grep, Glob\nmodel: sonnet"
NOT_YAML = """\
description: Use after an edit. Examples:
<example>
Context: A handler was changed
user: "Check ticket #7: is it done?"
</example>
color: blue
tools: Read, Agent(tester, writer)"""
SWITCHES = """\
description: "Builds the project"
temperature: 0.1
tools: {bash: true, read: true, write: false}
permission:
  bash: {"make *": allow, "*": deny}
tags: [build, check]"""
STATEFUL = """\
description: Watches the build
jido:
  schema:
    depth: quick/full
    failures: {type: list, items: string, default: []}
    threshold: {type: float, default: 0.5}
  channels: {broadcast_to: builds, events: {on_start: began}}
  signals: {emit: [build/broken], subscribe: [build/finished]}"""


def main() -> None:
    kinds = (TIDY, NOT_YAML, SWITCHES, STATEFUL)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            path = Path(folder, f"team-{number % 20}", f"agent-{number}.md")
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"---\n{kinds[number % len(kinds)]}\n---\n{BODY}")
        times = []
        for _ in range(5):
            began = time.perf_counter()
            summary = Registry().load(folder)
            times.append(time.perf_counter() - began)
            assert len(summary.loaded) == FILES, summary.errors[:1]
    print(
        f"{FILES:,} files: {times[0]:.2f} s the first time, median {statistics.median(times):.2f} s"
        f" (target: under {TARGET_SECONDS:g} s)"
    )


if __name__ == "__main__":
    main()
