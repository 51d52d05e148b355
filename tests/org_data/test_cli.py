import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from greenroom.cli.org import app


@pytest.fixture
def org(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GREENROOM_STORE", raising=False)
    return lambda command: CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.slow
def test_data_goes_in_is_checked_and_comes_out_unchanged(org):
    Path("people.csv").write_bytes("name;allocated hours\nZoë;50,5\n".encode("cp1252"))
    assert "encoding" in org("import people.csv --org acme").stderr
    assert "1 records: 1 added" in org("import people.csv --org acme --encoding cp1252").stdout
    assert "critical  Zoë is overloaded: 50.5 hours" in org("findings --org acme").stdout
    assert org("template out.xlsx --org acme").exit_code == 0
    assert json.loads(org("import out.xlsx --org acme --json").stdout)["changes"] == [
        {"scope": "resources", "records": 1, "added": 0, "changed": 0, "removed": 0}
    ]


def test_bad_rows_exit_with_1_and_a_dry_run_stores_nothing(org):
    Path("roles.json").write_text('[{"name": "A"}, {"name": "a"}]')
    refused = org("import roles.json --org acme --json")
    [problem] = json.loads(refused.stdout)["problems"]
    assert (refused.exit_code, problem["sheet"], problem["line"]) == (1, "roles", 2)
    Path("roles.json").write_text('[{"name": "A"}]')
    assert "dry run" in org("import roles.json --org acme --dry-run").stdout
    missing = org("findings --org acme")
    assert missing.exit_code == 2
    assert "no data for 'acme'" in missing.stderr


def test_the_template_overwrites_a_file_only_when_forced(org):
    Path("org.xlsx").write_text("a day's typing")
    assert "--force overwrites it" in org("template --sample").stderr
    assert Path("org.xlsx").read_text() == "a day's typing"
    assert org("template --sample --force").exit_code == 0
    assert Path("org.xlsx").read_bytes().startswith(b"PK")


@pytest.mark.slow
def test_history_causes_alerts_and_memories_are_all_on_the_command_line(org):
    def out(command):
        result = org(f"{command} --org acme")
        assert result.exit_code == 0, result.stderr
        return result.stdout

    out("sample")
    assert "already has data" in org("sample --org acme").stderr
    assert "allocated_hours 56 to 58" in out("changes --limit 1")
    assert "began: Priya Raman" in out("trends --since 2020-01-01")
    assert "only one who can do Firmware signing" in out("explain 'Firmware release'")
    assert "2,160,000" in out("impact 'Brindle Circuits'")
    assert '"digest": "0 8 * * MON"' in out("settings 'digest=0 8 * * MON' advice=false")
    first = json.loads(out("alerts --check --json"))[0]["id"]
    for command, status in (("acknowledge", "acknowledged"), ("snooze", "snoozed")):
        out(f"{command} {first}")
        assert out(f"alerts --status {status}").startswith(first)
    assert "Since last week" in out("digest")
    memory = out("prefer 'Hire slowly.' --specialist people").strip()
    assert out("memories") == f"{memory}  people  Hire slowly.\n"
    out(f"forget {memory}")
    assert out("memories") == out("recommendations") == ""
    assert "no recommendation 'x'" in org("accept x --reason Yes --org acme").stderr
    Path("roles.json").write_text('[{"name": "A"}]')
    assert (
        "replace the whole sample" in org("import roles.json --org acme --as-of 2025-01-01").stderr
    )
    assert "Undid import 1, of 2025-01-01: roles" in out("undo")
