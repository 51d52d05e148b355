import json

import pytest
from typer.testing import CliRunner

from greenroom.cli.agents import app
from tests.registry.files import save


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    folder = tmp_path / ".claude/agents"
    save(folder / "tug.md", "description: Pulls: barges\ntools: Read, WebFetch\nmodel: haiku")
    save(folder / "pilot.md", "description: Guides [bold]ships", "Steer \x1b[2J well.")
    return folder


def agents(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_check_gives_values_as_written_and_fails_on_a_broken_file(folder):
    assert agents("check", folder).exit_code == 0
    broken = save(folder / "broken.md", "name: b\ntools: [Read")
    save(folder / "README.md")

    result = agents("check", folder, "--json")

    report = json.loads(result.stdout)
    assert report["loaded"][0]["tools"] is None
    assert report["loaded"][1] == {
        "path": str(folder / "tug.md"),
        "name": "tug",
        "description": "Pulls: barges",
        "tools": ["Read", "WebFetch"],
        "model": "haiku",
    }
    assert len(report["skipped"]) == 1
    assert [(each["path"], each["line"]) for each in report["errors"]] == [(str(broken), 3)]
    assert result.exit_code == 1


def test_check_gives_each_files_values_when_names_repeat_and_warns_of_the_clash(folder):
    twin = save(folder / "more/twin.md", "name: tug\ntools: Grep")

    report = json.loads(agents("check", folder, "--json").stdout)

    tugs = [each["tools"] for each in report["loaded"] if each["name"] == "tug"]
    assert (tugs, report["skipped"]) == ([["Read", "WebFetch"], ["Grep"]], [])
    [clash] = report["warnings"]
    assert clash["path"] == str(twin)
    assert clash["message"] == f"the name 'tug' is taken by {folder / 'tug.md'}"


def test_check_names_the_tools_that_are_not_built_in():
    assert "must supply: WebFetch\n2 loaded, 0 skipped, 0 broken" in agents("check").stdout


def test_list_discovers_unless_it_is_given_a_folder(tmp_path):
    save(tmp_path / "other/crane.md")

    assert agents("list").stdout == "pilot  Guides [bold]ships\ntug    Pulls: barges\n"
    assert agents("list", "--agents", "other").stdout == "crane  Helps\n"


def test_show_prints_a_prompt_that_the_terminal_does_not_obey():
    assert agents("show", "pilot").stdout.endswith("Steer \\x1b[2J well.\n")
    assert json.loads(agents("show", "tug", "--json").stdout)["model"] == "haiku"


def test_find_takes_several_words_and_fails_when_nothing_matches():
    assert agents("find", "pulls", "barges").stdout.startswith("tug")
    assert agents("find", "zebra").exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["show", "pilott"], "did you mean 'pilot'"), (["check", "nowhere"], "no file or folder")],
)
def test_a_mistake_is_one_line_on_standard_error(arguments, cause):
    result = agents(*arguments)

    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_check_names_every_key_that_has_no_effect_and_fails_on_broken_settings(folder):
    save(folder / "tug.md", "tools: Bash(git:*)\ncolor: red\nhooks: {Stop: []}")
    save(folder.parent / "skills/pdf/SKILL.md", "description: Fills forms\nallowed-tools: Read")
    settings = folder.parent / "settings.json"
    settings.write_text('{"model": "opus", "permissions": {"allow": ["Bash"], "deny": ["Edit"]}}')

    report = agents("check", folder)

    keys = [line.split("`")[1] for line in report.stdout.splitlines() if "has no effect" in line]
    assert keys == ["color", "hooks.Stop", "model", "permissions.allow", "allowed-tools"]
    assert (report.exit_code, "must supply" in report.stdout) == (0, False)
    settings.write_text("{")
    assert agents("check").exit_code == 1
