import asyncio
import json

import pytest
from structlog.testing import capture_logs

from greenroom import Definition, InvalidInput
from tests.folders.folder import asking
from tests.registry.files import read

VETO = """\
hooks:
  PreToolUse:
    - matcher: Write|Edit
      hooks:
        - type: command
          command: echo 'read only' >&2; exit 2
"""
WRITE = {"file_path": "a.txt", "content": "text"}


def hooks(command, event="PreToolUse", matcher="Write", **more):
    return {
        event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]
    }


def saying(**output):
    return f"echo '{json.dumps({'hookSpecificOutput': output})}'"


@pytest.fixture
def trusted(folder):
    folder.host(trusted=True)
    return folder


@pytest.mark.parametrize("in_settings", [False, True])
async def test_an_untrusted_hook_does_not_run_and_its_tools_are_withheld(folder, in_settings):
    if in_settings:
        folder.settings(hooks=hooks("touch ran", matcher="Write|Edit"))
    else:
        folder.agent(VETO)

    with capture_logs() as logs:
        assert await folder.tools() == ["Read", "Glob", "Grep", "Bash"]

    assert "Write is withheld: its PreToolUse hook is in a folder that is not trusted" in str(logs)
    assert not (folder.root / "ran").exists()
    assert ("agents lose: Write|Edit" in str(folder.workspace.check().warnings)) == in_settings


@pytest.mark.parametrize(
    ("matcher", "left"),
    [("", ""), ("*", ""), ("(?=x)", ""), ("^(G|R|W)|E.*", "Bash task"), ("Task|Gre", "Grep")],
)
async def test_a_matcher_is_names_or_a_regular_expression(folder, matcher, left):
    folder.agent("", name="tug")
    folder.agent("tools: Bash, Write, task" if "Bash" in left else "tools: Grep, task")
    folder.settings(hooks=hooks("true", matcher=matcher))

    assert await folder.tools() == left.split()


async def test_a_hook_that_is_no_command_withholds_its_tools_even_when_trusted(trusted):
    trusted.settings(hooks=hooks(None, type="prompt", prompt="Is it safe?"))

    assert "Write" not in await trusted.tools()


async def test_trusting_a_workspace_does_not_trust_an_agent_from_elsewhere(trusted, tmp_path):
    trusted.options["agents"] = trusted.agent(VETO).rename(tmp_path / "agent.md")

    assert "Write" not in await trusted.tools()


@pytest.mark.parametrize(
    "front_matter",
    ["hooks:\n  PreToolUse:\n  - matcher: [Write\n", "description: Helps\n  PreToolUse: x"],
)
def test_hooks_that_cannot_be_read_are_an_error(front_matter):
    with pytest.raises(InvalidInput, match="hooks"):
        read(f"name: a\n{front_matter}")


@pytest.mark.slow
class TestRunning:
    async def test_exit_code_2_blocks_the_call_before_anybody_is_asked(self, folder):
        folder.host(allow=(), trusted=True)
        folder.agent(VETO)

        assert await folder.use("Write", **WRITE) == "Error: A hook blocked this call: read only"
        assert not (folder.root / "a.txt").exists()

    async def test_a_hook_runs_once_with_claude_codes_input_and_no_key(self, trusted, monkeypatch):
        monkeypatch.setenv("SECRET_KEY", "hush")
        record = 'cat >> "$CLAUDE_PROJECT_DIR/log"; echo "$SECRET_KEY" >> log'
        trusted.settings(hooks=hooks(record) | hooks(record, "PostToolUse"))

        await trusted.use("Write", **WRITE)

        before, after = map(json.loads, (trusted.root / "log").read_text().splitlines())
        path = str(trusted.root / "a.txt")
        assert before["tool_input"] == after["tool_input"] == {"file_path": path, "content": "text"}
        assert (before["hook_event_name"], before["tool_name"]) == ("PreToolUse", "Write")
        assert before["cwd"] == str(trusted.root)
        assert after["tool_response"] == {"filePath": path, "success": True}

    @pytest.mark.parametrize(
        ("written", "result"),
        [
            (hooks("echo broken >&2; exit 1"), "Wrote a.txt."),
            (hooks("echo fine"), "Wrote a.txt."),
            (hooks("exit 2", **{"if": "Write(*.py)"}), "Wrote a.txt."),
            (hooks("exit 2", **{"if": "Write(*.txt)"}), "Error: A hook blocked"),
            (hooks(saying(permissionDecision="deny")), "Error: A hook blocked"),
            (hooks("""echo '{"continue": false}'"""), "Error: A hook blocked"),
            (hooks(saying(permissionDecision="ask")), "asks"),
            (hooks(saying(updatedInput={**WRITE, "file_path": "b"})), "Wrote b.\n[A hook says"),
            (hooks(saying(updatedInput={**WRITE, "file_path": ".env"})), "Error: Not permitted"),
            (hooks("echo lint >&2; exit 2", "PostToolUse"), "Wrote a.txt.\n[A hook says: lint]"),
        ],
        ids=range(10),
    )
    async def test_exit_codes_and_output_mean_what_they_do_in_claude_code(
        self, trusted, written, result
    ):
        trusted.settings(hooks=written, permissions={"deny": ["Edit(.env)"]})

        assert (await trusted.use("Write", **WRITE)).startswith(result)

    async def test_a_hooks_allow_does_not_skip_the_hosts_approval(self, folder):
        folder.host(allow=(), trusted=True)
        folder.settings(hooks=hooks(saying(permissionDecision="allow")))

        assert await folder.use("Write", **WRITE) == "asks"

    async def test_a_hook_can_block_delegation(self, trusted):
        trusted.agent("", name="tug")
        trusted.settings(hooks=hooks("grep -q tug && exit 2", matcher="Agent"))

        assert "A hook blocked" in await trusted.use("task", subagent_type="tug", prompt="Pull")

    async def test_a_hook_that_does_not_finish_blocks_the_call(self, trusted, clock):
        trusted.options["clock"] = clock
        trusted.settings(hooks=hooks("touch started; sleep 600", timeout=5))

        using = asyncio.create_task(trusted.use("Write", **WRITE))
        while not (trusted.root / "started").exists():
            await clock.advance(0)
        await clock.advance(5)

        assert await using == "Error: A hook blocked this call: it took over 5 s."

    async def test_hooks_written_in_code_are_trusted(self, folder):
        async with folder.runtime() as rt:
            agent = Definition(name="coded", hooks=hooks("exit 2"))
            result = await rt.run(agent, asking("Write", **WRITE))

        assert "A hook blocked" in result.output
