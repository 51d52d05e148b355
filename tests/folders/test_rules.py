import pytest
from pydantic import TypeAdapter
from structlog.testing import capture_logs

from greenroom import Approve, InvalidInput, ToolError, Workspace, tool
from greenroom.registry.tool_lists import Permission
from greenroom.tools.permissions.paths import PathMatcher
from tests.folders.folder import asking
from tests.tools.calling import call

DENIED = "Error: Not permitted: "


@tool
def lookup(name: str = "") -> str:
    return "found"


@pytest.mark.parametrize("source", ["settings", "local settings", "agent", "opencode", "host"])
async def test_a_denied_file_is_out_of_reach_of_every_file_tool(folder, source):
    folder.put(".env", "KEY=hush")
    folder.put("notes.txt", "KEY=plain")
    (folder.root / "link").symlink_to(".env")
    rule = {"deny": ["Read(./.env)"]}
    {
        "settings": lambda: folder.settings(permissions=rule),
        "local settings": lambda: folder.settings("settings.local.json", permissions=rule),
        "agent": lambda: folder.agent("disallowedTools: Read(./.env)"),
        "opencode": lambda: folder.agent("permission: {read: {'*.env': deny}}"),
        "host": lambda: folder.host(**rule),
    }[source]()

    async with folder.runtime() as rt:

        async def use(tool, **arguments):
            return (await rt.run("agent", asking(tool, **arguments))).unwrap()

        for path in (".env", "link", "x/../.env", str(folder.root / ".env")):
            assert (await use("Read", file_path=path)).startswith(DENIED)
        assert (await use("Grep", pattern="KEY", path=".env")).startswith(DENIED)
        edit = {"old_string": "hush", "new_string": "x"}
        assert (await use("Edit", file_path=".env", **edit)).startswith(DENIED)
        assert (await use("Write", file_path=".env", content="")).startswith(DENIED)
        for command in ("cat .env", "git show HEAD:.env", "wc < link", "cat .en?", "cat $X .env"):
            assert (await use("Bash", command=command)).startswith(DENIED)
        note = "\n[Permission rules kept 2 of the files from this search.]"
        assert await use("Glob", pattern="*") == "notes.txt" + note
        assert await use("Grep", pattern="KEY=", output_mode="count") == "notes.txt:1" + note
        assert "plain" in await use("Read", file_path="notes.txt")


async def test_a_rule_about_the_home_folder_holds_for_a_command(folder, monkeypatch):
    folder.put("home/.ssh/id", "hush")
    folder.put("home/notes", "plain")
    monkeypatch.setenv("HOME", str(folder.root / "home"))
    folder.settings(permissions={"deny": ["Read(~/.ssh/**)", "Edit(~/.bashrc)"]})
    folder.host(allow=["Bash"])
    reads = ("~/.ssh/id", "~/.ssh/*", "$HOME/.ssh/id", "@~/.ssh/id")

    async with folder.runtime() as rt:

        async def run(command):
            return (await rt.run("agent", asking("Bash", command=command))).unwrap()

        for command in (*(f"cat {each}" for each in reads), "echo x >> ~/.bashrc"):
            assert (await run(command)).startswith(DENIED), command
        assert await run("cat ~/notes") == "plain"


@pytest.mark.parametrize(
    ("effect", "scope", "inside", "outside"),
    [
        ("deny", "./.env", ".env .ENV", "app/.env .env.example"),
        ("deny", ".env*", ".env app/.env.local", "env"),
        ("deny", "secrets/**", "secrets/a/b app/secrets/c", "secrets.md"),
        ("deny", "/secrets/", "secrets/a/b", "app/secrets/c"),
        ("deny", "**/*.{pem,key}", "a.pem b/c.key", "a.py"),
        ("deny", "app/[id].tsx", "app/[id].tsx app/i.tsx", "app/x.tsx"),
        ("deny", "//**/id_rsa", "keys/id_rsa", "id_rsa.pub"),
        ("deny", "/ROOT/a", "a", "b"),
        ("deny", "ROOT/a", "a", "b"),
        ("deny", "~/.ssh/**", "", ".ssh/id"),
        ("allow", "docs/**", "docs/a/b.md", "app/docs/a DOCS/a"),
        ("allow", "*.md", "a.md docs/b.md", "a.mdx"),
    ],
)
def test_a_path_scope_is_a_gitignore_pattern(folder, effect, scope, inside, outside):
    rule = Permission("Read", effect, scope.replace("ROOT", str(folder.root)))
    paths, names = PathMatcher(folder.root), f"{inside} {outside}".split()

    assert [name for name in names if paths.matches(*paths.names_of(name), rule)] == inside.split()


async def test_an_agent_with_a_path_scope_stays_inside_it(folder):
    folder.put("docs/a.md", "tide")
    folder.put("b.md", "tide")
    (folder.root / "docs/link.md").symlink_to("../b.md")
    folder.agent("tools: Read(docs/**), Grep, Write(docs/**)")

    assert await folder.use("Write", file_path="docs/new.md", content="") == "Wrote docs/new.md."
    assert "allows only docs/**" in await folder.use("Write", file_path="docs/link.md", content="")
    assert (await folder.use("Grep", pattern="tide")).splitlines()[:-1] == ["docs/a.md"]


@pytest.mark.parametrize(
    "front_matter",
    [
        "tools: Bash(echo:*), Bash(wc:*)",
        "tools: Bash(echo *, wc *)",
        "allowed-tools: Bash(echo:*), Bash(wc:*)",
        "permission: {bash: {'echo *': allow, 'wc *': allow, '*': deny}}",
    ],
)
async def test_every_command_of_a_line_must_be_allowed(folder, front_matter):
    folder.agent(front_matter)

    assert (await folder.use("Bash", command="echo a b | wc -w")).strip() == "2"
    for command in ("echo a && touch made", "echo $(touch made)", "echo a > made"):
        assert (await folder.use("Bash", command=command)).startswith(DENIED)
    assert not (folder.root / "made").exists()


@pytest.mark.parametrize(
    "front_matter",
    [
        "disallowedTools: Bash(git push:*)",
        "permissions: {deny: ['Bash(git:*)'], allow: ['Bash(git push:*)']}",
        "permission: {bash: {'git push*': deny, 'git *': allow}}",
    ],
)
async def test_a_denied_command_is_refused_before_anybody_is_asked(folder, front_matter):
    folder.host(allow=())
    folder.agent(front_matter)

    assert "denies 'git push' by" in await folder.use("Bash", command="ls; git push")
    assert "cannot be judged" in await folder.use("Bash", command="git $VERB")
    assert await folder.use("Bash", command="ls") == "asks"


async def test_a_folder_cannot_allow_what_the_host_did_not(folder):
    folder.host(allow=(), deny=["Edit"], trusted=True)
    allow = ["Bash(ls)", "Write", "Edit"]
    folder.settings(permissions={"allow": allow, "defaultMode": "bypassPermissions"})
    folder.agent("tools: Bash(ls), Write, Edit\npermission: {bash: allow}")

    assert await folder.tools() == ["Write", "Bash"]
    assert await folder.use("Bash", command="ls") == "asks"
    assert await folder.use("Write", file_path="a", content="") == "asks"


async def test_the_host_can_allow_some_calls_and_be_asked_about_the_rest(folder):
    folder.host(allow=["Bash(echo:*)", "Edit(docs/**)"], ask=["Bash(echo secret)"])

    assert await folder.use("Bash", command="echo hi") == "hi\n"
    assert await folder.use("Write", file_path="docs/a", content="") == "Wrote docs/a."
    assert await folder.use("Write", file_path="a", content="") == "asks"
    for command in ("echo hi; ls", "echo $HOME", "echo secret", "# nothing"):
        assert await folder.use("Bash", command=command) == "asks"


async def test_an_ask_rule_pauses_and_the_arguments_that_a_person_gives_are_checked_too(folder):
    folder.put("pay.csv", "salaries")
    folder.put(".env", "hush")
    folder.settings(permissions={"ask": ["Read(*.csv)"], "deny": ["Read(.env)"]})

    async def approved(**answer):
        run = await rt.start("agent", asking("Read", file_path="pay.csv"))
        [pause] = (await run.result()).pauses
        await run.answer(pause.id, Approve(**answer))
        return (await run.result()).unwrap()

    async with folder.runtime() as rt:
        assert "salaries" in await approved()
        assert DENIED in await approved(arguments={"file_path": ".env"})
    assert (await folder.use("Grep", pattern="salaries")).startswith("No matches found.\n[Perm")


async def test_settings_reach_the_hosts_own_tools_and_delegation(folder):
    folder.options["tools"] = [lookup]
    folder.agent("", name="tug")
    folder.agent("", name="crane")
    folder.settings(permissions={"ask": ["lookup"], "deny": ["Agent(crane)", "Edit", "Read"]})

    assert await folder.tools() == ["lookup", "Bash", "task"]
    assert await folder.use("lookup") == "asks"
    refusal = await folder.use("task", subagent_type="crane", prompt="Lift")
    assert refusal.endswith("Available: tug")


@pytest.mark.parametrize(
    ("settings", "tools"),
    [
        ({"permissions": {"defaultMode": "plan"}}, "Read Glob Grep"),
        ({"permissions": {"defaultMode": "dontAsk", "allow": ["Bash(ls)"]}}, "Read Glob Grep Bash"),
        ({"sandbox": {"enabled": True}}, "Read Glob Grep Write Edit"),
    ],
)
async def test_a_mode_in_the_settings_withholds_tools(folder, settings, tools):
    folder.settings(**settings)

    assert await folder.tools() == tools.split()


@pytest.mark.parametrize("front_matter", ["tools: lookup(a)", "disallowedTools: lookup(a)", ""])
async def test_a_scope_that_cannot_be_enforced_withholds_the_tool(folder, front_matter):
    folder.options["tools"] = [lookup]
    folder.agent(front_matter)
    folder.settings(permissions={"deny": [] if front_matter else ["lookup(a)"]})

    assert "lookup" not in await folder.tools()


async def test_an_agent_cannot_rewrite_its_restrictions_unasked(folder):
    folder.settings(permissions={"deny": ["Read(.env)"]})

    assert await folder.use("Write", file_path=".claude/settings.json", content="{}") == "asks"
    assert await folder.use("Bash", command="echo > .claude/settings.json") == "asks"


async def test_each_run_gets_the_settings_as_they_are_and_its_own_workspaces(folder, tmp_path):
    folder.put("a", "text")
    (tmp_path / "a").write_text("other")
    reading = asking("Read", file_path="a")

    async with folder.runtime() as rt:
        assert "text" in (await rt.run("agent", reading)).output
        folder.settings(permissions={"deny": ["Read(a)"]})
        assert DENIED in (await rt.run("agent", reading)).output
        assert "other" in (await rt.run("agent", reading, workspace=Workspace(tmp_path))).output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"permissions": {"deny": ["Read(.env)",]}}', "not JSON.*line 1"),
        ('{"permissions": {"deny": "Read(.env)"}}', "permissions.deny: Input should be"),
        ('{"hooks": {"PreToolUse": ["check.sh"]}}', "PreToolUse"),
    ],
)
async def test_broken_settings_refuse_the_run_and_say_why(folder, text, cause):
    folder.put(".claude/settings.json", text)

    with pytest.raises(InvalidInput, match=rf"settings\.json.*{cause}"):
        await folder.tools()


async def test_settings_as_an_editor_on_windows_saves_them_are_read(folder):
    folder.put(".claude/settings.json", '\ufeff{\r\n"permissions": {"deny": ["Bash"]}}\r\n')
    folder.put(".claude/settings.local.json", "")

    assert "Bash" not in await folder.tools()


async def test_tools_that_a_host_takes_from_a_workspace_carry_its_rules(folder):
    folder.put(".env", "hush")
    folder.settings(permissions={"deny": ["Read(.env)"]})
    read, *_ = folder.workspace.tools()

    with pytest.raises(ToolError, match="Not permitted"):
        await call(read, file_path=".env")


async def test_the_log_names_each_key_that_has_no_effect_once(folder):
    folder.agent("color: red\nhooks: {Stop: []}\ngreenroom: {settings: {seed: 1}}")
    folder.settings(env={"KEY": "hush"}, permissions={"additionalDirectories": [".."]})

    with capture_logs() as logs:
        async with folder.runtime() as rt:
            for _ in range(2):
                await rt.run("agent", asking("tools"))

    keys = ("color", "hooks.Stop", "greenroom.settings", "env", "permissions.additionalDirectories")
    assert [str(logs).count(f"`{key}`") for key in keys] == [1] * len(keys)
    assert "hush" not in str(logs)


@pytest.mark.parametrize("rule", ["Bash(git", "Bash()", "Fetch(a)"])
def test_a_mistyped_rule_of_the_host_is_refused(folder, rule):
    with pytest.raises(InvalidInput, match="deny: "):
        Workspace(folder.root, deny=[rule])


def test_a_workspace_that_an_earlier_version_recorded_is_untrusted(folder):
    recorded = {"root": str(folder.root), "allow": ["Edit"], "deny": ["Bash"]}

    assert TypeAdapter(Workspace).validate_python(recorded) == Workspace(**recorded)


async def test_a_run_that_continues_in_another_runtime_keeps_its_workspaces_rules(folder, tmp_path):
    folder.put(".env", "hush")
    workspace = Workspace(folder.root, ask=["Read"], deny=["Read(.env)"])
    folder.workspace, folder.options["store"] = None, tmp_path / "store.db"

    async with folder.runtime() as rt:
        run = await rt.start("agent", asking("Read", file_path="a"), workspace=workspace)
        [pause] = (await run.result()).pauses
        assert "rules:scoped" in (await run.info()).requires
    async with folder.runtime() as rt:
        run = await rt.get_run(run.id)
        await run.answer(pause.id, Approve(arguments={"file_path": ".env"}))
        assert DENIED in (await run.result()).unwrap()
