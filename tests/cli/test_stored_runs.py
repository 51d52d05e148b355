import json
from pathlib import Path

import pytest

from greenroom import BlockingRuntime, Definition, tool
from greenroom.cli.paths import artifact_folder_of
from greenroom.testing import ScriptedModel, call, fail, stall

pytestmark = pytest.mark.slow

ASK = call("ask_user_question", question="Which year?")


def repeat(request):
    return request.messages[-1].text


@pytest.fixture(scope="module", params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def is_postgres(request):
    """Starts the server before a test has moved the temporary folder out of its reach."""
    return request.param == "postgres" and bool(request.getfixturevalue("postgres_cluster"))


@pytest.fixture(autouse=True)
def store(is_postgres, project, monkeypatch, request):
    location = request.getfixturevalue("postgres_url") if is_postgres else str(project / "runs.db")
    monkeypatch.setenv("GREENROOM_STORE", location)
    return location


@pytest.fixture
def waiting(greenroom):
    def start(*arguments):
        ended = greenroom("run", *arguments, "--json")
        assert ended.status == 3, ended.err
        return json.loads(ended.out)

    return start


def interrupt(store, tenant="default", tools=()):
    """Leave a run as a deploy would."""
    with BlockingRuntime(
        model=ScriptedModel([stall("Hm")]), store=store, tools=tools, resume=False
    ) as rt:
        run = rt.start(Definition(name="slow"), "Hi", tenant=tenant)
        next(signal for signal in run.signals() if signal.type == "model.delta")
    return run.id


def test_an_attachment_is_still_there_for_an_answer_from_elsewhere(
    greenroom, endpoint, waiting, monkeypatch
):
    analyst = [ASK, call("artifact_reader", sql="SELECT sum(n) FROM counts"), repeat]
    task = call("task", subagent_type="excel-analyst", prompt="Add")
    server = endpoint({"bi-lead": [task, repeat], "excel-analyst": analyst})
    Path("counts.csv").write_text("n\n40\n2\n")
    run_id = waiting("bi-lead", "Total?", "--attach", "counts.csv")["run_id"]
    assert "counts.csv" in server.model.requests[0].messages[-1].text
    Path("counts.csv").unlink()
    monkeypatch.chdir("../home")
    ended = greenroom("answer", run_id, "2031", "--by", "zoe")
    assert (ended.status, ended.out.splitlines()[-1]) == (0, "[42]")
    assert "it is completed" in greenroom("answer", run_id, "2032").err

    shown = greenroom("runs", "show", run_id).out
    story = ["prompt: Total?", "bi-lead/excel-analyst", "by zoe: 2031", "[42]", "task returned"]
    assert sorted(story, key=shown.index) == story
    assert "tokens in" in shown
    recorded = json.loads(greenroom("runs", "show", run_id, "--json").out)
    assert recorded["entries"][-1]["type"] == "run.finished"


def test_parallel_approvals_are_answered_one_by_one(greenroom, endpoint, waiting):
    endpoint([[call("Write", file_path=name, content="x") for name in "ab"], repeat])
    result = waiting("clerk", "Write", "--workspace", ".")
    pause = {each["arguments"]["file_path"]: each["id"] for each in result["pauses"]}
    answer = ("answer", result["run_id"], "--pause")
    assert "--pause" in greenroom(*answer[:2], "--approve").err
    assert "--approve" in greenroom(*answer, pause["a"], "yes").err
    assert greenroom(*answer, pause["a"], "--arguments", "{}").status == 2
    edited = '{"file_path": "c", "content": "y"}'
    assert greenroom(*answer, pause["a"], "--arguments", edited).status == 3
    assert "Not today" in greenroom(*answer, pause["b"], "--deny", "Not today").out
    assert [name for name in "abc" if Path(name).exists()] == ["c"]


def test_with_no_model_a_waiting_run_can_be_cancelled_but_not_spoilt(
    greenroom, endpoint, waiting, monkeypatch
):
    endpoint([ASK])
    run_id = waiting("boss", "Hi", "--tenant", "acme")["run_id"]
    for variable in ("GREENROOM_MODEL", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable)
        assert "GREENROOM_MODEL" in greenroom("resume", run_id, "--tenant", "acme").err
    assert greenroom("runs", "list").out == ""
    assert f"{run_id}  waiting" in greenroom("runs", "list", "--tenant", "acme").out
    assert greenroom("cancel", run_id).status == 2
    assert greenroom("cancel", run_id, "--tenant", "acme").status == 0
    (listed,) = json.loads(greenroom("runs", "list", "--tenant", "acme", "--json").out)
    assert listed["status"] == "cancelled"


@pytest.mark.parametrize("unset", [["GREENROOM_MODEL"], ["OPENAI_BASE_URL", "OPENAI_API_KEY"]])
def test_with_no_model_an_answer_is_recorded_for_a_later_resume(
    greenroom, endpoint, waiting, monkeypatch, unset
):
    endpoint([ASK, repeat])
    run_id = waiting("boss", "Hi", "--tenant", "a b")["run_id"]
    with monkeypatch.context() as bare:
        for variable in unset:
            bare.delenv(variable, raising=False)
        ended = greenroom("answer", run_id, "2031", "--tenant", "a b", "--json")
    assert (ended.status, json.loads(ended.out)) == (0, {"run_id": run_id, "status": "running"})
    assert f"greenroom resume {run_id} --tenant 'a b'" in ended.err
    assert greenroom("resume", run_id, "--tenant", "a b").out == "2031\n"


def test_resume_does_not_wait_behind_a_run_that_waits_for_a_person(greenroom, endpoint, store):
    asker = Definition(name="asker", tools=["ask_user_question"])
    with BlockingRuntime(model=ScriptedModel([stall("Hm")]), store=store) as rt:
        first, second = (rt.start(asker, "Hi", session="s").id for _ in range(2))
    endpoint([ASK, "One.", "Two."])
    assert f"{second} is queued behind {first}" in greenroom("resume").err
    assert greenroom("answer", first, "2031").out == "One.\n"
    assert greenroom("resume").out == "Two.\n"


def test_only_resume_picks_up_interrupted_runs(greenroom, endpoint, store):
    ids = [interrupt(store, tenant) for tenant in ("default", "acme", "zeta")]
    server = endpoint({"boss": ["Hello."], "slow": ["One.", "Two.", "Three."]})
    greenroom("run", "boss", "Hi")
    assert len(server.bodies) == 1
    assert json.loads(greenroom("resume", ids[0], "--json").out)["output"] == "One."
    ended = greenroom("resume", "--json")
    assert (ended.status, [each["run_id"] for each in json.loads(ended.out)]) == (0, ids[1:])
    assert json.loads(greenroom("resume", "--json").out) == []
    assert "already completed" in greenroom("cancel", ids[0]).err


def test_a_run_whose_tools_are_lacking_is_left_and_the_rest_resume(greenroom, endpoint, store):
    @tool
    def lookup() -> str:
        """Look."""

    needy, _ = interrupt(store, tools=[lookup]), interrupt(store)
    endpoint(["Done."])
    ended = greenroom("resume")
    assert (ended.status, ended.out) == (1, "Done.\n")
    assert "tool:lookup" in ended.err
    assert needy in greenroom("runs", "list", "--status", "running").out


def test_a_session_goes_on_in_the_next_command(greenroom, endpoint):
    endpoint(["Noted.", lambda request: request.messages[1].text])
    greenroom("run", "boss", "I am Zoë", "--session", "s1")
    assert greenroom("run", "boss", "Who?", "--session", "s1").out == "I am Zoë\n"


def test_a_chat_first_finishes_what_its_session_waits_for(greenroom, endpoint, waiting):
    endpoint([ASK, repeat, "Bye."])
    waiting("boss", "Hi", "--session", "s1")
    ended = greenroom("chat", "boss", "--session", "s1", stdin="2031\nThanks\n")
    assert (ended.status, ended.out) == (0, "2031\nBye.\n")


def test_a_mistyped_store_is_not_created(greenroom):
    ended = greenroom("runs", "list", "--store", "sqlite:///rnus.db")
    assert (ended.status, Path("rnus.db").exists()) == (2, False)


def test_every_spelling_of_a_store_has_the_same_artifacts(project):
    store = str(project / "runs.db")
    assert len({*map(artifact_folder_of, (store, "runs.db", f"sqlite:///{store}"))}) == 1
    folder = artifact_folder_of("postgresql://me:secret@db/runs")
    assert folder == artifact_folder_of("postgresql://you@db/runs?password=secret")
    assert folder.name == "db-runs-artifacts"


def test_a_stored_run_takes_a_message_and_is_retried_after_it_fails(greenroom, endpoint, store):
    endpoint([fail(400), repeat])
    run_id = interrupt(store)
    assert greenroom("send", run_id, "I meant 8").status == 0
    assert greenroom("resume", run_id).status == 1
    assert "takes no message" in greenroom("send", run_id, "Hello?").err
    retried = greenroom("retry", run_id)
    assert (retried.status, retried.out) == (0, "I meant 8\n")
    assert "message: I meant 8" in greenroom("runs", "show", run_id).out
