"""The SDK's own client, over both bindings, against our server."""

import asyncio
from functools import partial

import pytest
from a2a import types
from a2a.utils import errors

from greenroom import Definition, Message, ModelReply, Runtime, Usage, tool
from greenroom.a2a.server import views
from greenroom.teams.bi import ArtifactStore, BiTeam, sample
from greenroom.testing import ScriptedModel, call, fail
from tests.a2a import support
from tests.a2a.support import State, answer_in, http, ours, states, text

CLERK = Definition(name="clerk", tools=["ask_user_question", "task", "hold"])
ASKS = call("ask_user_question", question="Which order?")


@pytest.fixture(params=["JSONRPC", "HTTP+JSON"])
def peer(request):
    return partial(support.peer, binding=request.param)


def runtime(script, **options):
    model = ScriptedModel(script) if isinstance(script, list | dict) or callable(script) else script
    return Runtime(model=model, definitions=[CLERK, Definition(name="aide")], **options)


def holding():
    gate = asyncio.Event()

    @tool
    async def hold() -> str:
        """Wait."""
        await gate.wait()
        return "ok"

    return gate, hold


def echo(request):
    return " | ".join(each.text for each in request.messages if each.role != "assistant")


async def test_a_blocking_send_returns_the_answer_as_an_artifact(peer):
    async with runtime(["Shipped."]) as rt, ours(rt) as url, peer(url) as client:
        task = await client.send("Order 7?", id="m1")
        assert await client.get(task.id) == task
        assert (await (await rt.get_run(task.id, tenant="acme")).result()).output == "Shipped."
    assert task.status.state == State.TASK_STATE_COMPLETED
    assert [(each.name, text(each)) for each in task.artifacts] == [("answer", "Shipped.")]
    assert [(each.message_id, text(each)) for each in task.history] == [("m1", "Order 7?")]


async def test_a_stream_has_the_task_then_only_the_agents_own_answer(peer):
    script = {
        "clerk": [["Let me see.", call("task", subagent_type="aide", prompt="7")], "It has gone."],
        "aide": ["Private notes."],
    }
    async with runtime(script) as rt, ours(rt) as url, peer(url) as client:
        events = [each async for each in client.stream("Order 7?")]
    assert events[0].HasField("task")
    assert (states(events)[-1], answer_in(events)) == (State.TASK_STATE_COMPLETED, "It has gone.")
    assert "Private" not in str(events)


async def test_a_retried_model_request_leaves_no_doubled_text(peer):
    may_write = asyncio.Event()

    class Retrying:
        async def complete(self, request, stream):
            await may_write.wait()
            stream.delta("It has")
            stream.reset()
            stream.delta("It has ")
            stream.delta("gone.")
            return ModelReply(Message.assistant("It has gone."), "m", Usage(requests=1))

    async with runtime(Retrying()) as rt, ours(rt) as url, peer(url) as client:
        stream = client.stream("Order 7?")
        events = [await anext(stream)]
        may_write.set()
        events += [each async for each in stream]
    drafts = list(dict.fromkeys(answer_in(events[:end]) for end in range(len(events))))
    assert drafts == ["", "It has", "It has ", "It has gone."]
    assert events[-2].artifact_update.last_chunk


async def test_subscribers_of_a_task_that_was_not_waited_for_hear_the_same(peer):
    gate, hold = holding()
    async with (
        runtime([call("hold"), "It has gone."], tools=[hold]) as rt,
        ours(rt) as url,
        peer(url) as client,
    ):
        task = await client.send("Order 7?", return_immediately=True)
        assert task.status.state in (State.TASK_STATE_SUBMITTED, State.TASK_STATE_WORKING)
        streams = [client.subscribe(task.id) for _ in range(3)]
        assert [(await anext(each)).task.id for each in streams] == [task.id] * 3
        with pytest.raises(errors.UnsupportedOperationError, match="needs input"):
            await client.send("Hurry", task=task.id)
        await streams.pop().aclose()
        gate.set()
        first, second = [[event async for event in each] for each in streams]
    assert first == second
    assert (states(first), answer_in(first)) == ([State.TASK_STATE_COMPLETED], "It has gone.")


async def test_a_question_needs_input_and_a_subscriber_follows_it_to_the_end(peer):
    async with runtime([ASKS, echo]) as rt, ours(rt) as url, peer(url) as client:
        asked = [each async for each in client.stream("Where?")]
        assert states(asked)[-1] == State.TASK_STATE_INPUT_REQUIRED
        task = await client.get(asked[0].task.id)
        assert text(task.status.message) == "Which order?"
        watching = client.subscribe(task.id)
        heard = [await anext(watching)]
        answered = [each async for each in client.stream("7", task=task.id)]
        heard += [each async for each in watching]
        done = await client.get(task.id)
        shorter = [await client.get(task.id, history_length=length) for length in (0, 1)]
    assert states(answered)[-1] == State.TASK_STATE_COMPLETED
    assert (answer_in(heard), done.context_id) == ("Where? | 7", task.context_id)
    assert [State.Name(each)[11:] for each in states(heard)] == [
        "INPUT_REQUIRED",
        "WORKING",
        "COMPLETED",
    ]
    assert [text(each) for each in done.history] == ["Where?", "Which order?", "7"]
    assert [[text(each) for each in task.history] for task in shorter] == [[], ["7"]]


@pytest.mark.parametrize("reply", [call("hold"), ASKS])
async def test_cancel_ends_a_task_and_an_ended_task_takes_nothing_more(peer, reply):
    async with runtime([reply], tools=[holding()[1]]) as rt, ours(rt) as url, peer(url) as client:
        task = await client.send("Where?", return_immediately=reply is not ASKS)
        assert (await client.cancel(task.id)).status.state == State.TASK_STATE_CANCELED
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel(task.id)
        with pytest.raises(errors.UnsupportedOperationError):
            await client.send("7", task=task.id)
        with pytest.raises(errors.UnsupportedOperationError):
            await anext(client.subscribe(task.id))


async def test_a_failed_run_is_a_failed_task_with_no_answer(peer):
    async with runtime([fail(401)]) as rt, ours(rt) as url, peer(url) as client:
        task = await client.send("Where?")
    assert (task.status.state, list(task.artifacts)) == (State.TASK_STATE_FAILED, [])
    assert task.status.message.metadata["kind"] == "unauthorized"


async def test_another_process_gets_follows_answers_and_cancels_tasks(peer, tmp_path):
    store = f"sqlite:///{tmp_path}/runs.db"
    async with runtime([ASKS, ASKS], store=store) as rt, ours(rt) as url, peer(url) as client:
        kept, dropped = await client.send("Where?"), await client.send("When?")
    async with (
        runtime([echo], store=store) as one,
        runtime([], store=store, resume=False) as two,
        ours(one) as first,
        ours(two) as second,
        peer(first) as client,
        peer(second) as watcher,
    ):
        watching = watcher.subscribe(kept.id)
        assert (await anext(watching)).task == kept
        await client.send("7", task=kept.id)
        assert answer_in([each async for each in watching]) == "Where? | 7"
        assert (await watcher.cancel(dropped.id)).status.state == State.TASK_STATE_CANCELED


async def test_a_context_is_a_session_that_nobody_else_shares(peer):
    async with runtime(echo) as rt, ours(rt) as url, peer(url) as client:
        await rt.run("clerk", "host", tenant="acme", session="c1")
        await client.send("one", context="c1")
        for who in ("max", "zed"):
            async with peer(url, who) as other:
                assert text((await other.send(who, context="c1")).artifacts[0]) == who
        task = await client.send("two", context="c1")
        assert (task.context_id, text(task.artifacts[0])) == ("c1", "one | two")
        with pytest.raises(errors.InvalidParamsError, match="another contextId"):
            await client.send("three", task=task.id, context="c2")


async def test_a_repeated_message_gives_one_run(peer):
    async with runtime(echo) as rt, ours(rt, deduplicate=True) as url, peer(url) as client:
        tasks = await asyncio.gather(*(client.send("Where?", id="m1") for _ in range(3)))
        assert len({each.id for each in tasks}) == len(await rt.list_runs(tenant="acme")) == 1
        assert text((await client.send("When?", id="m1")).artifacts[0]) == "When?"


async def test_without_deduplication_every_message_is_a_task():
    async with runtime(echo) as rt, ours(rt) as url, support.peer(url) as client:
        assert (await client.send("Hi", id="m1")).id != (await client.send("Hi", id="m1")).id


async def test_tasks_are_listed_by_their_last_change_in_pages_and_filtered(peer, clock):
    script = [ASKS, "b", "c", "not a task", "a"]
    async with runtime(script, clock=clock) as rt, ours(rt) as url, peer(url) as client:
        made = {}
        for name, context in (("a", "x"), ("b", "y"), ("c", "y")):
            made[name] = await client.send(name, context=context)
            await clock.advance(1)
        await rt.run("clerk", "Hi", tenant="acme")

        async def names(**options):
            return "".join(text(each.history[0]) for each in (await client.list(**options)).tasks)

        assert await names(status=State.TASK_STATE_INPUT_REQUIRED) == "a"
        await client.send("7", task=made["a"].id)
        first = await client.list(page_size=2)
        last = await client.list(page_size=2, page_token=first.next_page_token, history_length=0)
        assert (await names(), first.total_size, last.next_page_token) == ("acb", 3, "")
        assert [(t.id, list(t.history), list(t.artifacts)) for t in last.tasks] == [
            (made["b"].id, [], [])
        ]
        assert await names(context_id="y") == "cb"
        assert await names(status_timestamp_after=made["c"].status.timestamp) == "ac"
        assert await names(status=State.TASK_STATE_REJECTED) == ""
        assert text((await client.list(include_artifacts=True)).tasks[0].artifacts[0]) == "a"
        for bad in ({"page_size": 0}, {"page_size": 101}, {"page_token": "?"}):
            with pytest.raises(errors.InvalidParamsError):
                await client.list(**bad)


async def test_parts_become_a_prompt_and_links_are_never_fetched(peer):
    fetched = []

    async def site(scope, receive, send):
        fetched.append(scope["path"])

    async with (
        support.serving(lambda _: site) as elsewhere,
        runtime(lambda request: repr(request.messages[-1].content)) as rt,
        ours(rt) as url,
        peer(url) as client,
    ):
        task = await client.send(
            {"order": 7},
            types.Part(url=f"{elsewhere}/a.png", media_type="image/png"),
            types.Part(raw="\ufeffTé".encode(), media_type="text/plain; charset=utf-8"),
            types.Part(raw=b"png", media_type="image/png"),
        )
        with pytest.raises(errors.ContentTypeNotSupportedError):
            await client.send(types.Part(raw=b"x", media_type="application/zip"))
        with pytest.raises(errors.InvalidParamsError, match="not UTF-8"):
            await client.send(types.Part(raw=b"\xff", media_type="text/plain"))
    assert text(task.artifacts[0]) == (
        f"""('{{"order": 7}}', '[A link, which was not opened: {elsewhere}/a.png]', 'Té', """
        "Image(url='data:image/png;base64,cG5n', detail='auto'))"
    )
    assert fetched == []


async def test_charts_and_exports_are_artifacts_and_a_workbook_is_attached(tmp_path):
    sql = "SELECT customer_id AS c, sum(amount) AS s FROM sales GROUP BY 1 LIMIT 3"
    script = {
        "bi-lead": [
            call("task", subagent_type="sql-analyst", prompt="Rank"),
            call("draw_chart", handle="result-1", kind="bar", x="c", y="s", title="Top"),
            call("export", handle="result-1", format="csv", name="top"),
            lambda request: request.messages[1].text,
        ],
        "sql-analyst": [call("sql_execute", sql=sql), "result-1"],
    }
    files = ArtifactStore(tmp_path / "files")
    attached = types.Part(raw=b"a,b\n1,2\n", media_type="text/csv", filename="../plan.csv")
    async with runtime(script) as rt:
        BiTeam(database=sample.write_database(tmp_path / "s.db"), artifacts=files).install(rt)
        async with ours(rt, "bi-lead", "/x", artifacts=files) as url, support.peer(f"{url}/x") as c:
            events = [each async for each in c.stream("Chart it", attached)]
            task = await c.get(events[0].task.id)
            link = (await c.list(include_artifacts=True)).tasks[0].artifacts[1].parts[0].url
            async with http(url) as owner, http(url, "max") as other:
                download, refused = await owner.get(link), await other.get(link)
    assert [each.name for each in task.artifacts] == [views.ANSWER, "top.png", "top.svg", "top.csv"]
    assert [each.artifact_update.artifact for each in events[-4:-1]] == list(task.artifacts[1:])
    assert text(task.artifacts[0]) == "Chart it\n[Attached: plan.csv]"
    assert download.content == task.artifacts[1].parts[0].raw
    assert (download.content[:4], refused.status_code) == (b"\x89PNG", 404)
