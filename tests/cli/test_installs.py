"""What is installed must run with the clone out of reach, and with only the extras it uses."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from greenroom.teams.bi import sample
from greenroom.testing import call

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ROOT = Path(__file__).parents[2]
OWN_ENVIRONMENT = dict(os.environ)  # With the real home, where uv has its cache and settings.


def uv(*arguments):
    program = shutil.which("uv") or ROOT / ".uv/bin/uv"
    subprocess.run([program, "--quiet", *arguments], env=OWN_ENVIRONMENT, check=True)


def wheel(folder):
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_from_another_folder(source, tmp_path, endpoint):
    def greenroom(*arguments):
        command = [tmp_path / "venv/bin/greenroom", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def install(requirement):
        uv("pip", "install", "--python", tmp_path / "venv", requirement)

    uv("venv", "--python", sys.executable, tmp_path / "venv")
    install(source(tmp_path / "dist"))
    assert "'local' extra" in greenroom("demo").stderr

    repeat = lambda request: request.messages[-1].text  # noqa: E731
    lead = [call("task", subagent_type="sql-analyst", prompt="Count"), repeat]
    analyst = [call("sql_execute", sql="SELECT count(*) FROM sales"), repeat]
    endpoint({"boss": ["Hello."], "bi-lead": lead, "sql-analyst": analyst})
    assert greenroom("run", "boss", "Hi").stdout == "Hello.\n"

    install("sqlalchemy")
    ended = greenroom("run", "bi-lead", "How many?", "--db", sample.write_database("sales.db"))
    assert "[1200]" in ended.stdout, ended.stderr
