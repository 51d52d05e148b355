import json
from pathlib import Path

from greenroom.testing import call


def test_a_runs_note_is_listed_and_deleted(greenroom, endpoint, monkeypatch):
    monkeypatch.setenv("GREENROOM_STORE", "runs.db")
    agent = "---\nname: desk\ndescription: The desk.\ntools: remember\n---\nWork.\n"
    Path(".greenroom/agents/desk.md").write_text(agent)
    endpoint([call("remember", text="Prefers email."), "Noted."])
    assert greenroom("run", "desk", "Email me.", "--subject", "ann").status == 0

    assert greenroom("memories", "list").out == "ann\n"
    [note] = json.loads(greenroom("memories", "list", "ann", "--json").out)
    assert note["text"] == "Prefers email."
    assert greenroom("memories", "forget", "bob", note["id"]).status == 2
    assert greenroom("memories", "erase", "ann").status == 0
    assert "no notes" in greenroom("memories", "list", "ann").err
