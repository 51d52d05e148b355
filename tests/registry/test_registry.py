import asyncio

import pytest

from greenroom.actors.system import ActorSystem
from greenroom.base.errors import Conflict, NotFound
from greenroom.base.scope import Scope
from greenroom.registry import Definition, Registry
from greenroom.testing import SignalRecorder
from tests.registry.files import save

PILOT = Definition(name="harbour-pilot", description="Guides ships past the reef")
TUG = Definition(name="tug", description="Pulls barges")


@pytest.fixture
async def bus(clock):
    system = ActorSystem(clock)
    system.home.bind()
    return system.bus


@pytest.fixture
def registry(bus):
    return Registry(bus)


def names(definitions):
    return [definition.name for definition in definitions]


def test_a_registry_starts_empty_and_lists_what_is_registered(registry):
    assert registry.list() == []
    registry.register(TUG)
    registry.register(PILOT)

    assert registry.list() == [PILOT, TUG]
    assert registry.get("tug") is TUG


def test_a_taken_name_is_refused_unless_it_is_to_be_replaced(registry):
    registry.register(TUG)
    other = Definition(name="tug")

    with pytest.raises(Conflict, match="replace=True"):
        registry.register(other)
    assert registry.get("tug") is TUG
    registry.register(other, replace=True)
    assert registry.get("tug") is other


def test_a_definition_is_found_by_its_class(registry):
    definition = registry.register(Definition(name="a", agent_module=SignalRecorder))

    assert registry.get_by_class(SignalRecorder) is definition
    with pytest.raises(NotFound):
        registry.get_by_class(Registry)


def test_a_misspelt_name_or_a_described_word_finds_an_agent(registry):
    registry.register(PILOT)
    registry.register(TUG)

    assert registry.find("harbor pilot") == registry.find("reef") == [PILOT]
    assert registry.find("zebra") == []
    with pytest.raises(NotFound, match="did you mean 'harbour-pilot'"):
        registry.get("harbor-pilot")


async def test_registering_and_unregistering_are_announced(registry, bus):
    recorder = SignalRecorder(bus)
    registry.register(TUG)
    registry.unregister("tug")

    assert (await recorder.wait_for("agent.unregistered")).data.name == "tug"
    assert recorder.types == ["agent.registered", "agent.unregistered"]
    assert "tug" not in registry


def test_an_agent_hidden_from_a_tenant_is_not_even_suggested_to_it(registry):
    registry.register(PILOT, when=lambda scope: scope.tenant == "acme")

    assert registry.get("harbour-pilot", Scope("acme")) is PILOT
    with pytest.raises(NotFound, match="none is available"):
        registry.get("harbour-pilot", Scope("globex"))


def test_a_broken_file_is_reported_and_the_rest_load(registry, tmp_path):
    save(tmp_path / "deep/er/tug.md")
    save(tmp_path / "README.md")
    (tmp_path / "notes.md").write_text("# Notes")
    broken = save(tmp_path / "broken.md", "name: b\nmaxTurns: 0")

    summary = registry.load(tmp_path)

    assert names(summary.loaded) == names(registry.list()) == ["tug"]
    assert [each.path.rpartition("/")[2] for each in summary.skipped] == ["README.md", "notes.md"]
    assert [(each.path, each.line) for each in summary.errors] == [(str(broken), 3)]


def test_a_missing_folder_is_an_error(registry, tmp_path):
    with pytest.raises(NotFound, match="nowhere"):
        registry.load(tmp_path / "nowhere")


def test_a_link_back_to_a_parent_folder_is_followed_once(registry, tmp_path):
    save(tmp_path / "sub/tug.md")
    (tmp_path / "sub/loop").symlink_to(tmp_path)

    summary = registry.load(tmp_path)

    assert (names(summary.loaded), summary.skipped) == (["tug"], ())


def test_discovery_prefers_the_project_then_the_user_then_plugins(registry, tmp_path):
    project, home = tmp_path / "repo", tmp_path / "home"
    (project / ".git").mkdir(parents=True)
    (project / "src").mkdir()
    save(tmp_path / ".claude/agents/outside.md")
    save(project / ".claude/agents/a.md", body="project")
    for name in "ab":
        save(home / f".jido_code/agents/team/{name}.md", body="user")
    for name in "abc":
        save(project / f".greenroom/plugins/kit/agents/{name}.md", body="plugin")

    summary = registry.discover(project / "src", home=home)

    assert [each.prompt for each in registry.list()] == ["project", "user", "plugin"]
    assert len(summary.skipped) == 3
    assert "is taken by" in summary.skipped[0].message


def test_a_reload_adds_changes_and_removes_but_leaves_a_snapshot_alone(registry, tmp_path):
    save(tmp_path / "changed.md", body="old")
    gone = save(tmp_path / "gone.md")
    registry.load(tmp_path)
    before = registry.offered()
    save(tmp_path / "changed.md", body="new")
    save(tmp_path / "added.md")
    gone.unlink()

    registry.reload()

    assert names(registry.list()) == ["added", "changed"]
    assert (registry.get("changed").prompt, before["changed"].prompt) == ("new", "old")


@pytest.mark.parametrize("half_saved", ["", "---\nname: tug\ntools: [Re"])
def test_a_file_that_breaks_keeps_its_last_good_version(registry, tmp_path, half_saved):
    path = save(tmp_path / "tug.md", body="good")
    registry.load(tmp_path)
    path.write_text(half_saved)

    assert len(registry.reload().errors) == 1
    assert registry.get("tug").prompt == "good"


def test_a_reload_does_not_undo_what_the_host_did(registry, tmp_path):
    save(tmp_path / "tug.md")
    save(tmp_path / "crane.md")
    registry.load(tmp_path)
    registry.register(TUG, replace=True)
    registry.unregister("crane")

    registry.reload()

    assert registry.list() == [TUG]


async def test_watching_reloads_edits_and_new_folders(registry, bus, tmp_path):
    save(tmp_path / "tug.md", body="first")
    registry.load(tmp_path)
    recorder = SignalRecorder(bus)
    watching = asyncio.create_task(registry.watch())
    try:
        save(tmp_path / "tug.md", body="second")
        await recorder.wait_for("agent.registered")
        save(tmp_path / "new/crane.md")
        await recorder.wait_for("agent.registered", 2)
    finally:
        watching.cancel()
        await asyncio.wait([watching])

    assert [each.prompt for each in registry.list()] == ["You help.", "second"]
