import json
from pathlib import Path

from greenroom.testing import call, fail


def test_turns_share_a_history_and_a_failed_one_does_not_end_the_chat(greenroom, endpoint):
    endpoint(["Noted.", fail(400), lambda request: request.messages[1].text])
    ended = greenroom("chat", "boss", "--json", stdin="I am Zoë\n\nOops\nWho?\n/exit\nUnread\n")
    outputs = [json.loads(line)["output"] for line in ended.out.splitlines()]
    assert (ended.status, outputs) == (1, ["Noted.", None, "I am Zoë"])


def test_an_approval_is_asked_again_until_the_answer_is_clear(greenroom, endpoint):
    writes = [call("Write", file_path=name, content="x") for name in "abc"]
    server = endpoint([*writes, "Done."])
    edit = 'e {"file_path": "d", "content": "y"}'
    typed = ["Go", "", "yes but not there", "No, too risky", "Y", "e []", "e {}", edit]
    ended = greenroom("chat", "clerk", "--workspace", ".", stdin="\n".join(typed))
    assert ended.out == "Done.\n"
    assert [name for name in "abcd" if Path(name).exists()] == ["b", "d"]
    assert "too risky" in server.model.requests[1].messages[-1].text


def test_input_that_ends_at_a_question_leaves_the_run_waiting(greenroom, endpoint):
    endpoint([call("ask_user_question", question="Which year?")])
    ended = greenroom("chat", stdin="Sales?\n")
    assert ended.status == 3
    assert "bi-lead asks: Which year?" in ended.err


def test_attachments_are_named_until_a_turn_has_kept_them(greenroom, endpoint):
    server = endpoint([fail(400), "One.", "Two."])
    Path("sales.csv").write_text("n\n1\n")
    greenroom("chat", "--attach", "sales.csv", stdin="a\nb\nc\n")
    named = ["sales.csv" in request.messages[-1].text for request in server.model.requests]
    assert named == [True, True, False]


def test_parallel_questions_each_get_their_own_answer(greenroom, endpoint):
    questions = [call("ask_user_question", question=text) for text in ("Year?", "Month?")]
    endpoint([questions, lambda request: " ".join(m.text for m in request.messages[-2:])])
    ended = greenroom("chat", "boss", stdin="Sales?\n2031\nMay\n")
    assert (ended.out, ended.err.count(" asks: ")) == ("2031 May\n", 2)
