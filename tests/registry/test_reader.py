import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from greenroom.registry import BUILT_IN_TOOLS, Definition, grant
from greenroom.registry.document import ParseError
from greenroom.registry.reader import NotAnAgent, read_file
from tests.registry.files import read, save

FULL = """\
name: Harbour Pilot
description: Guides ships in
model: [opus, inherit]
tools: Read, Agent(tug, mooring)
disallowedTools: Bash
permission: {edit: deny}
maxTurns: 7
temperature: 0.4
top_p: 0.5
color: teal
jido:
  agent_module: port.agents:Pilot
  budget: {requests: 9}
  settings: {stop: [END], extra_body: {seeds: [1, 2]}}
  schema:
    tide: low/high
    berths: [north]
    log: {type: map, default: {a: [1]}}
    draught: {type: float, min: 0}
  channels: {broadcast_to: quay, events: {on_start: boarded}}
  signals:
    emit: [{type: ship/moored, on: complete}]
    subscribe: [{pattern: "ship.*", action: board}]"""


def test_every_field_of_the_front_matter_is_kept():
    pilot = read(FULL, "Steer.", trusted=True)

    assert (pilot.name, pilot.description, pilot.prompt) == (
        "Harbour Pilot", "Guides ships in", "Steer.",
    )  # fmt: skip
    assert pilot.model == ("opus", "inherit")
    assert (pilot.tools, pilot.disallowed_tools) == (("Read", "Agent(tug, mooring)"), ("Bash",))
    assert pilot.max_turns == 7
    assert (pilot.model_settings.temperature, pilot.model_settings.top_p) == (0.4, 0.5)
    assert pilot.extra == {"color": "teal"}
    assert (pilot.agent_module, pilot.budget.requests) == ("port.agents:Pilot", 9)
    assert (pilot.channels.broadcast_to, pilot.channels.events) == (("quay",), {"start": "boarded"})
    assert [(e.type, e.on) for e in pilot.signals.emit] == [("ship.moored", "complete")]
    assert [(t.pattern, t.action) for t in pilot.signals.subscribe] == [("ship.*", "board")]


@pytest.mark.parametrize("front_matter", [FULL, "name: bare", "tools: {write: false}"])
def test_a_definition_comes_back_from_json_unchanged(front_matter):
    adapter, definition = TypeAdapter(Definition), read(front_matter, trusted=True)

    assert adapter.validate_json(adapter.dump_json(definition, warnings="error")) == definition
    assert adapter.validate_python(adapter.dump_python(definition, mode="json")) == definition


@pytest.mark.parametrize(
    ("written", "description"),
    [
        ("Use for: tides, winds", "Use for: tides, winds"),
        ("Handles berth #4 only", "Handles berth #4 only"),
        ('"Quoted: yes"', "Quoted: yes"),
        ('"Say "hello" first"', 'Say "hello" first'),
        ("'It's fine'", "It's fine"),
        ('"Fast" and safe', '"Fast" and safe'),
        ("[Beta] Guides ships", "[Beta] Guides ships"),
        ("**Bold** start", "**Bold** start"),
        ("@mention me", "@mention me"),
        ("`code` first", "`code` first"),
        ("Wraps\n  onto a second line", "Wraps onto a second line"),
        (">-\n  Folded\n  text", "Folded text"),
        ("|\n  Kept\n  ---\n  tools: prose", "Kept\n---\ntools: prose"),
        ("Say:\nContext: dusk\nuser: hi\nassistant: ok", "Say:\nContext: dusk\nuser: hi\nassistant: ok"),  # noqa: E501
        ("E.g.\n<example>\nname: tug\n</example>", "E.g.\n<example>\nname: tug\n</example>"),
        ("Say:\nuser: hi\nagent: ok", "Say:\nuser: hi\nagent: ok"),
        ("2024", "2024"),
        ("\n  Handles berth #4: only", "Handles berth #4: only"),
        ("#1 in the harbour", "#1 in the harbour"),
        ("[What it does]", "[What it does]"),
        ("Say:\nSteps: board, then steer", "Say:\nSteps: board, then steer"),
        ("Say:\nuser: hi\nreason: dusk\nThen stop", "Say:\nuser: hi\nreason: dusk\nThen stop"),
        ("<example>\nmodel: a ship\n</example>", "<example>\nmodel: a ship\n</example>"),
    ],
)  # fmt: skip
def test_a_description_is_read_whole_and_the_keys_after_it_survive(written, description):
    agent = read(f"name: pilot\ndescription: {written}\ncolor: red\ntools: Read\nmodel: haiku")

    assert agent.description == description
    assert (agent.name, agent.tools, agent.model) == ("pilot", ("Read",), "haiku")
    assert agent.extra == {"color": "red"}


@pytest.mark.parametrize(
    ("written", "tools"),
    [
        ("Read, Grep", ("Read", "Grep")),
        ("Read,Grep,", ("Read", "Grep")),
        ("Read, Grep  # no writing", ("Read", "Grep")),
        ("[Read, 'Grep']", ("Read", "Grep")),
        ("\n- Read\n- Grep", ("Read", "Grep")),
        ("\n\t- Read\n\t- Grep", ("Read", "Grep")),
        ("[\n  'Read',\n  'Grep',\n]", ("Read", "Grep")),
        ('"Read", "Grep"', ("Read", "Grep")),
        ("\n  read: true\n  bash: false", ("read",)),
        ("*", ("*",)),
        ("[*]", ("*",)),
        ("[Read, Agent(a, b)]", ("Read", "Agent(a, b)")),
        ("Bash(git: status), Read", ("Bash(git: status)", "Read")),
        ("[]", ()),
        ('""', ()),
        ("", ()),
    ],
)
@pytest.mark.parametrize("description", ["Valid YAML", "Not: valid: YAML"])
def test_tools_are_read_in_every_form(written, tools, description):
    assert read(f"description: {description}\ntools: {written}\nmodel: x").tools == tools


def test_omitted_tools_are_told_from_none():
    assert read("description: Helps").tools is None


@pytest.mark.parametrize(
    "front_matter",
    [
        "description: Helps\n tools: Read",
        "description: Helps\ntools:Read",
        "description: Helps\nTools: Read",
        "description: Helps\ntools = Read",
        "description: Helps\n**tools**: Read",
        "\x1b[32mtools: Read\x1b[0m\ndescription: Helps",
        "description: Helps\n\u200btools: Read",
        'description: "never closed\ntools: Read',
        'description: "opened\ntools: Read\nmodel: closed"',
        "description: <example> never closed\ntools: Read",
        "description: Helps\ntools: [Read",
        "description: Helps\ntools: Read\ntools: '*'",
        "description: Helps\n---\ntools: Read",
        "description: Helps\ntools: no Bash",
        "description: Helps\ntools: 7",
        "description: Helps\nallowed-tools: Read",
        "description: Helps\ndisallowedTools: [Bash",
        "description: Helps\ntool: Read",
        "description: Helps\ntools Read",
        "description: Helps\nallowed tools: Read",
        "description: Helps\ntools: Read, Bash\ndisallowed tools: Bash",
        "description: Helps\ntools: Read, Bash\ndeniedTools: Bash",
        "description: Helps\ntools:\n- Read: to look, Write, never",
        "description: Helps\ntools:\n- name: Read\n  description: unlike Edit, Bash, it looks",
        "description: Helps\n permissionMode: Plan\ntools: Read, Write",
        "description: Helps\nreadonly: true\ntools: Read, Write",
    ],
)
def test_a_parse_problem_never_widens_the_tools(front_matter):
    try:
        given = grant(read(front_matter), BUILT_IN_TOOLS, is_child=False).tools
    except ParseError:
        given = ()
    assert set(given) <= {"Read"}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(" \n:#-'\"[]{}|>*&!<ab\t", max_size=30))
def test_whatever_the_description_holds_the_tools_stay_restricted(description):
    try:
        tools = read(f"description: {description}\ntools: Read").tools
    except (ParseError, NotAnAgent):
        tools = ("Read",)
    assert tools == ("Read",)


@pytest.mark.parametrize(
    ("file", "name"), [("tug.md", "tug"), ("tug.agent.md", "tug"), ("Tug v1.2.MD", "Tug v1.2")]
)
def test_a_missing_name_is_the_files(file, name):
    assert read("description: Pulls", name=file).name == name


CLEAN = (
    "---\nname: Zoë\ndescription: Use when: a\nuser: b c\ntools: Read, Grep\n---\nOne\n---\nTwo\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN + "\n\n",
        "<!-- generated -->\n" + CLEAN,
        CLEAN.replace("\n", " \n", 6),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("---", "-----", 2),
        CLEAN.rstrip(),
        f"```markdown\n{CLEAN}```\n",
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    path = tmp_path / "agent.md"
    path.write_bytes(CLEAN.encode())
    clean = read_file(path).definition
    path.write_bytes(saved.encode())

    assert read_file(path).definition == clean
    assert clean.prompt == "One\n---\nTwo"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (b"---\nname: a\n", 1, "never closed"),
        (b"---\nname: a\nmaxTurns: many\n---\n", 3, "valid integer"),
        (b"---\nname: a\ntemperature: 9\n---\n", 3, "less than or equal to 2"),
        (b"---\nname: a\njido:\n  schema: [oops\n---\n", 4, "not valid YAML"),
        (b"---\nname: a\njido:\n  signals:\n    emit: [run.finished]\n---\n", 3, "the runtime"),
        (b"---\nname: caf\xe9\n---\n", 2, "UTF-8"),
        (b"---\nname: a\n---\n" + b"x" * 1024 * 1024, 1, "the limit is 1,048,576"),
        (b"---\nname: a\nx: " + b"[" * 50 + b"]" * 50 + b"\n---\n", 2, "20 levels"),
        (b"---\nname: a\nx: " + b"y" * 70_000 + b"\n---\n", 1, "limit of 65,536"),
    ],
    ids=range(9),
)
def test_a_broken_file_gives_its_line_and_cause(tmp_path, text, line, cause):
    (tmp_path / "a.md").write_bytes(text)

    with pytest.raises(ParseError, match=cause) as caught:
        read_file(tmp_path / "a.md")
    assert caught.value.line == line


def test_aliases_work_until_they_expand_past_the_limit():
    assert read("base: &base [Read]\ntools: *base").tools == ("Read",)
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]

    with pytest.raises(ParseError, match="aliases expand past the limit"):
        read("\n".join(["name: a", "l0: &l0 ha", *levels]))


def test_code_is_named_only_by_a_trusted_source(tmp_path):
    path = save(tmp_path / "a.md", "greenroom:\n  agent_module: port.agents:Pilot")

    untrusted = read_file(path)

    assert untrusted.definition.agent_module is None
    assert untrusted.warnings == ((2, "`agent_module` is ignored: this source is not trusted"),)
    assert read_file(path, trusted=True).definition.agent_module == "port.agents:Pilot"


def test_the_keys_of_an_inline_mcp_server_are_not_kept():
    agent = read("name: a\nmcp-servers:\n  db: {command: db, env: {TOKEN: hunter2}}")

    assert agent.extra == {"mcp-servers": {"db": {"command": "db", "env": "…"}}}
