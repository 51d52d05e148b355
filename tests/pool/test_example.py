import os
import subprocess
import sys
from pathlib import Path

import pytest

from greenroom.testing import ScriptedModel, ScriptedServer

EXAMPLE = Path(__file__).parents[2] / "examples" / "plan_critique_implement.py"


@pytest.mark.slow
def test_the_example_revises_its_plan_and_does_more_tasks_than_it_has_workers():
    tasks = ["table", "api", "page", "tests"]
    model = ScriptedModel(
        {
            "planner": [{"tasks": tasks[:3]}, {"tasks": tasks}],
            "analyst": [{"problems": ["No tests."]}, {"problems": []}],
            "engineer": lambda request: f"Built {request.messages[-1].text.split()[-1]}.",
        }
    )
    with model, ScriptedServer(model) as server:
        done = subprocess.run(
            [sys.executable, EXAMPLE, "A wish list"],
            env=os.environ | server.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
    assert "[Alex starts as planner]" in done.stdout
    assert all(f"{task}\nBuilt {task}." in done.stdout for task in tasks)
    revision = model.requests_from("planner")[1]
    assert "A wish list" in [message.text for message in revision.messages]
    assert "No tests." in revision.messages[-1].text
