import pytest
from structlog.testing import capture_logs

from greenroom import NotFound, Runtime
from greenroom.registry.skills import Skill
from greenroom.tools.skills import MAX_LISTING, listing
from tests.folders.folder import asking


async def test_an_agent_sees_descriptions_and_loads_a_skill_and_its_files_on_demand(folder):
    folder.skill("pdf", "name: pdf\ndescription: Fills forms: any PDF", "Fill in $ARGUMENTS.")
    folder.put(".claude/skills/pdf/references/forms.md", "Field names")

    prompt, loaded = await folder.use("prompt"), await folder.use("Skill", skill="pdf", args="W-9")

    assert prompt.endswith("\n- pdf: Fills forms: any PDF")
    assert "Fill in" not in prompt
    assert "Fill in W-9." in loaded
    assert "references/forms.md" in loaded
    assert await folder.use("Skill", skill="pdf", file="references/forms.md") == "Field names"


async def test_only_an_agent_with_the_tool_is_told_of_skills(folder):
    assert "Skill" not in await folder.tools()
    folder.skill("pdf")
    folder.agent("tools: Read")

    assert (await folder.tools(), await folder.use("prompt")) == (["Read"], "Help.")


async def test_the_skills_that_an_agent_names_are_loaded_at_the_start(folder):
    folder.skill("style", body="Use short words.")
    folder.agent("tools: Read\nskills: style, lost")

    with capture_logs() as logs:
        assert await folder.use("prompt") == "Help.\n\n# Skill: style\n\nUse short words."
    assert "the skill 'lost' is missing" in str(logs)


async def test_the_hosts_folder_needs_no_workspace_and_wins_a_name(folder):
    folder.skill("pdf", body="The workspace's")
    folder.skill("pdf", body="The host's", at="../skills/office")
    folder.options["skills"] = folder.root.parent / "skills"

    assert (await folder.use("Skill", skill="pdf")).endswith("The host's")
    folder.workspace = None
    assert await folder.tools() == ["Skill"]
    with pytest.raises(NotFound, match="folder of skills"):
        Runtime(skills=folder.root / "nowhere")


def test_a_thousand_skills_do_not_fill_the_prompt_and_the_nearest_are_listed(tmp_path):
    skills = [Skill(f"job-{n}", f"Does the job {n}. " * 20, tmp_path) for n in range(1000)]
    skills.append(Skill("tides", "Predicts the tide at a port", tmp_path))

    text = listing(skills, "When are the tides at Leith?")

    assert len(text) < MAX_LISTING
    assert text.splitlines()[1] == "- tides: Predicts the tide at a port"
    assert text.endswith("To search 981 more, call Skill with a few keywords.")


async def test_words_in_place_of_a_name_search_the_skills(folder):
    folder.skill("tides", "description: Predicts high water")
    folder.skill("pdf")

    assert (await folder.use("Skill", skill="water level")).endswith(
        ":\n- tides: Predicts high water"
    )


async def test_a_skills_files_are_only_those_in_its_folder_that_the_rules_permit(folder):
    folder.skill("pdf")
    folder.put(".claude/skills/pdf/sign.key", "hush")
    (folder.root / ".claude/skills/pdf/link").symlink_to(folder.put("notes", "hush"))
    folder.settings(permissions={"deny": ["Read(*.key)"]})

    assert "sign.key" not in await folder.use("Skill", skill="pdf")
    assert "Not permitted" in await folder.use("Skill", skill="pdf", file="sign.key")
    for name in ("link", "../../../notes"):
        assert "outside the skill's folder" in await folder.use("Skill", skill="pdf", file=name)


async def test_a_skill_that_is_denied_manual_broken_or_linked_out_is_not_offered(folder):
    folder.skill("good")
    folder.skill("folder", "name: deploy")
    folder.skill("manual", "disable-model-invocation: true")
    folder.skill("hooked", "hooks:\n  PreToolUse: []")
    folder.put(".claude/skills/broken/SKILL.md", "---\nname: broken")
    (folder.root / ".claude/skills/out").symlink_to(folder.skill("out", at="..").parent)
    folder.settings(permissions={"deny": ["Skill(deploy *)"]})

    async with folder.runtime() as rt:
        prompt = (await rt.run("agent", asking("prompt"))).output
        for name in ("deploy", "folder", "manual", "hooked", "broken", "out"):
            assert (await rt.run("agent", asking("Skill", skill=name))).output.startswith("Error")
    assert [line for line in prompt.splitlines() if line.startswith("-")] == ["- good: Helps"]


async def test_the_workspaces_instructions_are_given_only_when_the_host_asks(folder):
    folder.put("AGENTS.md", "Run the tests.")
    assert await folder.use("prompt") == "Help."

    folder.host(instructions=True)
    assert (await folder.use("prompt")).endswith("from AGENTS.md\n\nRun the tests.")


async def test_claude_md_imports_files_but_none_that_is_denied_or_outside(folder):
    folder.put("CLAUDE.md", "See @docs/style.md, @.env, @../private and `@AGENTS.md`.")
    folder.put("docs/style.md", "Be brief. @../CLAUDE.md")
    for name in (".env", "../private", "AGENTS.md"):
        folder.put(name, "hush")
    folder.host(instructions=True, deny=["Read(.env)"])

    prompt = await folder.use("prompt")

    assert (prompt.count("See @"), prompt.count("Be brief."), prompt.count("hush")) == (1, 1, 0)
