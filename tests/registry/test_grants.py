import pytest

from greenroom.registry import Definition, grant
from greenroom.registry.models import resolve_model
from tests.registry.files import read

AVAILABLE = ("Read", "Glob", "Grep", "Write", "Edit", "Bash", "task", "mcp__db__query", "lookup")


def granted(front_matter, *, is_child=False):
    return grant(read(f"name: a\n{front_matter}"), AVAILABLE, is_child=is_child)


@pytest.mark.parametrize(
    ("front_matter", "tools"),
    [
        ("", " ".join(AVAILABLE)),
        ("tools: *", " ".join(AVAILABLE)),
        ("tools: []", ""),
        ("tools: Read Grep", "Read Grep"),
        ("tools: Read, Bash\ndisallowedTools: Bash", "Read"),
        ("tools: '*'\ndisallowedTools: mcp__*, G*, Bash(rm:*), Agent", "Read Write Edit lookup"),
        ("tools: mcp__db", "mcp__db__query"),
        ("tools: [db/*, search, edit/editFiles]", "Glob Grep Write Edit mcp__db__query"),
        ("tools: {read: true, bash: false}", "Read"),
        ("tools: {write: false, edit: false}", "Read Glob Grep Bash"),
        ("tools: Bash(git log:*), Read", "Read"),
        ("tools: Read, Bash\npermission: {bash: {'git *': allow, '*': deny}}", "Read"),
        ("tools: Read, Write\npermissionMode: plan", "Read"),
    ],
)
def test_a_definition_gets_what_it_names_less_what_it_forbids(front_matter, tools):
    assert granted(front_matter).tools == tuple(tools.split())


@pytest.mark.parametrize(
    "front_matter",
    [
        "tools: All tools except Bash, Write",
        "tools: all, but not Write or Bash",
        "tools: ['*', '!Bash', -Write]",
        "tools:\n- '*'\n- bash: false\n- write: false",
        "tools: {'*': true, 'Ba*': false, Basket: true, write: false}",
        "disallowedTools: Write/Bash.",
        "disallowedTools: Write\uff0cbash",
        'disallowedTools: "Write" "Bash"',
        "disallowedTools:\n  -Write\n  -Bash",
    ],
)
def test_a_tool_that_is_taken_back_in_any_words_is_withheld(front_matter):
    assert set(AVAILABLE) - set(granted(front_matter).tools) == {"Write", "Bash"}


def test_tools_that_are_lacking_are_reported_and_the_rest_given():
    given = granted("tools: Read, WebFetch, Bash(ls)")

    assert (given.tools, given.missing) == (("Read",), ("WebFetch", "Bash(ls)"))


@pytest.mark.parametrize(
    "front_matter",
    [
        "tools: Agent(tug, moor*)",
        "tools: task\ndisallowedTools: Task(crane)",
        "tools: [agent]\nagents: [tug, mooring]",
        "permission: {task: {'*': deny, tug: allow, mooring: allow}}",
    ],
)
def test_delegation_can_be_limited_to_named_agents(front_matter):
    given = granted(front_matter, is_child=True)

    assert [given.may_delegate_to(n) for n in ("tug", "mooring", "crane")] == [True, True, False]


@pytest.mark.parametrize("front_matter", ["", "tools: *"])
def test_a_child_delegates_only_if_it_names_the_tool(front_matter):
    assert "task" not in granted(front_matter, is_child=True).tools


@pytest.mark.parametrize(
    ("written", "model"),
    [
        ("sonnet", "big"),
        ("haiku", None),
        ("inherit", None),
        ("[Claude Opus 4, Sonnet]", "big"),
        ("anthropic/claude-sonnet-4", None),
        ("gpt-4.1", "gpt-4.1"),
        ("exact:vendor/model", "vendor/model"),
    ],
)
def test_a_model_is_an_alias_or_an_id_or_else_the_runs(written, model):
    assert resolve_model(read(f"model: {written}"), {"sonnet": "big"}) == model


def test_a_model_named_in_code_is_sent_as_written():
    assert resolve_model(Definition(name="a", model="vendor/Model"), {}) == "vendor/Model"
