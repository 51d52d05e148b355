import json
from pathlib import Path

from greenroom import BlockingRuntime, Definition, Scope
from greenroom.teams.bi import ArtifactStore
from greenroom.testing import ScriptedModel


def test_a_session_is_listed_shown_cut_back_and_deleted_with_its_files(greenroom, monkeypatch):
    monkeypatch.setenv("GREENROOM_STORE", "runs.db")
    with BlockingRuntime(model=ScriptedModel(["A", "B"]), store="runs.db") as rt:
        for prompt in "ab":
            rt.run(Definition(name="desk"), prompt, session="s")
    ArtifactStore("runs.db-artifacts").save(Scope(session="s"), "bill.csv", b"total")

    assert greenroom("sessions", "list").out == "s  2 turns\n"
    assert greenroom("sessions", "truncate", "s", "--turns", "-1").status == 0
    assert greenroom("sessions", "show", "s").out == "user: a\nassistant: A\n"
    assert greenroom("sessions", "delete", "s").err == "Deleted s.\n"
    assert json.loads(greenroom("runs", "list", "--json").out) == []
    assert list(Path("runs.db-artifacts").rglob("bill.csv")) == []
