"""A folder of agents, skills and settings, run on a git repository as its owner would run it."""

import subprocess

import pytest

from greenroom import Runtime, Workspace
from greenroom.testing import ScriptedModel, call
from tests.mcp.test_tenants import serving_desk

pytestmark = pytest.mark.slow


@pytest.fixture
def repository(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.root))
    folder.put("tide.py", "height = 1 / 0\n")
    folder.put(".env", "KEY=hush\n")
    folder.put("CLAUDE.md", "Heights are in metres.")
    folder.skill("review", "description: Reviews a commit", "Look for division by zero.")
    folder.settings(permissions={"deny": ["Read(./.env)", "Bash(git push:*)"]})
    folder.agent("tools: Agent(reviewer)", name="lead")
    folder.agent("tools: Read, Grep, Glob, Edit, Skill, Bash(git:*), mcp__desk", name="reviewer")
    git = "git -c user.name=Tester -c user.email=tester@example.com"
    script = f"git init -q && git add tide.py && {git} commit -qm 'Add the tide'"
    subprocess.run(script, shell=True, cwd=folder.root, check=True)
    return folder.root


async def test_two_tenants_review_a_repository_within_its_rules(repository):
    calls = [
        call("Skill", skill="review"),
        call("Bash", command="git log --format=%s && git show --format= HEAD"),
        call("mcp__desk__whoami"),
        call("Grep", pattern="KEY|height", glob="{.env,*.py}", output_mode="content"),
        call("Glob", pattern=".e*"),
        call("Read", file_path=".env"),
        call("Edit", file_path=".env", old_string="KEY", new_string="x"),
        call("Bash", command="git diff --no-index tide.py .env"),
        call("Bash", command="git log | cat"),
        call("Bash", command="git push"),
    ]

    def review(request):
        assert "Heights are in metres." in request.messages[0].text
        results = [each.text for each in request.messages if each.role == "tool"]
        return calls[len(results)] if len(results) < len(calls) else "\0".join(results)

    def lead(request):
        last = request.messages[-1]
        return (
            last.text
            if last.role == "tool"
            else call("task", subagent_type="reviewer", prompt="Go")
        )

    async with (
        serving_desk() as desk,
        Runtime(
            model=ScriptedModel(lambda r: (lead if r.agent == "lead" else review)(r)),
            agents=repository / ".claude/agents",
            workspace=Workspace(repository, allow=["Bash", "Edit"], instructions=True),
            mcp=desk.server(),
        ) as rt,
    ):
        for tenant in ("acme", "bolt"):
            answer = (await rt.run("lead", "Review the last commit", tenant=tenant)).unwrap()

            skill, shown, token, found, listed, *refused = answer.split("\0")
            assert skill.endswith("Look for division by zero.")
            assert shown.startswith("Add the tide")
            assert "+height = 1 / 0" in shown
            assert token.startswith(f"token-of-{tenant} ")
            assert found.startswith("tide.py:1:height")
            assert listed.startswith("No files found.")
            assert [each[:20] for each in refused] == ["Error: Not permitted"] * 5
            assert "hush" not in answer
