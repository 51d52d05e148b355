"""Our lead delegates to servers that are built on the SDK alone."""

import asyncio
import gzip

import pytest
from a2a.types import AgentInterface, Part
from fastapi import FastAPI, Request, Response

from greenroom import Budget, Definition, Deny, InvalidInput, Refused, Runtime, facts, tool
from greenroom.a2a import add_remote_agent
from greenroom.a2a.client import link, progress
from greenroom.testing import ScriptedModel, call
from tests.a2a.support import Foreign, ours, serving

LEAD = Definition(name="lead", tools=["task"])


def lead(request):
    if request.messages[-1].role == "tool":
        return request.messages[-1].text
    return call("task", subagent_type="weather", prompt="Oslo?")


def runtime(**options):
    return Runtime(model=ScriptedModel({"lead": lead}), definitions=[LEAD], **options)


async def finish(task, text):
    await task.add_artifact([Part(text=text)])
    await task.complete()


async def sunny(_, task):
    await task.start_work()
    await finish(task, "Sunny.")


async def asks_the_day(text, task):
    if text == "Oslo?":
        await task.requires_input(task.new_agent_message([Part(text="Which day?")]))
    else:
        await finish(task, f"Rain on {text}.")


class Slow:
    def __init__(self):
        self.may_finish = asyncio.Event()

    async def __call__(self, _, task):
        await task.add_artifact([Part(text="Sun")], "a")
        await self.may_finish.wait()
        await task.add_artifact([Part(text="ny.")], "a", append=True)
        await task.complete()


async def until_following(run):
    async for signal in run.signals():
        if (signal.type, signal.agent_path) == ("model.delta", "lead/weather"):
            return
    raise AssertionError(await run.result())


every_kind = pytest.mark.parametrize(
    "kind",
    [{"streaming": s, "binding": b} for s in (True, False) for b in ("JSONRPC", "HTTP+JSON")],
)


@every_kind
async def test_the_lead_gets_a_remote_agents_answer(kind):
    foreign = Foreign(sunny, **kind)
    async with serving(foreign.app) as url, runtime() as rt:
        definition = await add_remote_agent(rt, "weather", url)
        result = await rt.run("lead", "Weather?")
    assert (result.output, foreign.heard) == ("Sunny.", ["Oslo?"])
    assert definition.description == "Knows the weather. Forecasts."
    assert "a2a:weather" in result.usage.by_model


@every_kind
async def test_a_remote_question_is_our_pause_and_another_process_answers_it(kind, tmp_path):
    foreign, store = Foreign(asks_the_day, **kind), f"sqlite:///{tmp_path}/runs.db"
    async with serving(foreign.app) as url:
        async with runtime(store=store) as rt:
            await add_remote_agent(rt, "weather", url)
            (pause,) = (await rt.run("lead", "Weather?")).pauses
        assert (pause.agent_path, pause.arguments) == ("lead/weather", {"question": "Which day?"})
        async with runtime(store=store) as rt:
            await add_remote_agent(rt, "weather", url)
            run = await rt.get_run(pause.run_id)
            await run.answer(pause.id, "Error: Monday")
            assert (await run.result()).output == "Rain on Error: Monday."
    assert foreign.heard == ["Oslo?", "Error: Monday"]


async def test_remote_text_is_streamed_as_the_sub_agents_deltas():
    slow = Slow()
    async with serving(Foreign(slow).app) as url, runtime() as rt:
        await add_remote_agent(rt, "weather", url)
        run = await rt.start("lead", "Weather?")
        await until_following(run)
        slow.may_finish.set()
        own = [each async for each in run.signals() if each.agent_path == "lead/weather"]
    assert [each.data.text for each in own if each.type == "model.delta"] == ["Sun", "ny."]
    assert (own[0].type, own[-1].type) == ("conversation.started", "conversation.finished")


@pytest.mark.parametrize("how", ["cancel", "deadline", "shutdown"])
async def test_the_remote_task_is_cancelled_when_ours_ends(how, clock):
    foreign = Foreign(Slow())
    async with serving(foreign.app) as url, runtime(clock=clock) as rt:
        await add_remote_agent(rt, "weather", url, budget=Budget(seconds=60))
        run = await rt.start("lead", "Weather?")
        await until_following(run)
        if how == "cancel":
            assert (await run.cancel()).status == "cancelled"
        elif how == "deadline":
            await clock.advance(60)
            assert "gave no answer (budget)" in (await run.result()).output
        else:
            await rt.close()
        await foreign.cancelled.wait()


async def test_a_cancel_that_overtakes_the_first_reply_still_reaches_the_remote():
    foreign, arrived, may_reply = Foreign(Slow()), asyncio.Event(), asyncio.Event()

    def held_up(url):
        inner = foreign.app(url)

        async def app(scope, receive, send):
            if scope["method"] == "POST":
                arrived.set()
                await may_reply.wait()
            await inner(scope, receive, send)

        return app

    async with serving(held_up) as url, runtime() as rt:
        await add_remote_agent(rt, "weather", url)
        run = await rt.start("lead", "Weather?")
        await arrived.wait()
        assert (await run.cancel()).status == "cancelled"
        may_reply.set()
        await foreign.cancelled.wait()


@pytest.mark.parametrize("how", ["cancel", "deny"])
async def test_giving_up_on_a_remote_question_cancels_its_task(how):
    foreign = Foreign(asks_the_day)
    async with serving(foreign.app) as url, runtime() as rt:
        await add_remote_agent(rt, "weather", url)
        run = await rt.start("lead", "Weather?")
        (pause,) = (await run.result()).pauses
        if how == "cancel":
            await run.cancel()
        else:
            await run.answer(pause.id, Deny("private"))
            assert "(declined)" in (await run.result()).output
        await foreign.cancelled.wait()
    assert foreign.heard == ["Oslo?"]


async def test_a_resumed_run_follows_the_task_that_it_started(tmp_path):
    slow, store = Slow(), f"sqlite:///{tmp_path}/runs.db"
    foreign = Foreign(slow)
    async with serving(foreign.app) as url:
        async with runtime(store=store) as rt:
            await add_remote_agent(rt, "weather", url)
            run = await rt.start("lead", "Weather?")
            await until_following(run)
        slow.may_finish.set()
        async with runtime(store=store, resume=False) as rt:
            run = await rt.get_run(run.id)
            with pytest.raises(Refused, match="a2a_weather"):
                await run.resume()
            await add_remote_agent(rt, "weather", url)
            assert (await run.resume()).output == "Sunny."
    assert (foreign.heard, foreign.cancelled.is_set()) == (["Oslo?"], False)


async def test_a_resumed_run_does_not_give_its_answer_to_the_next_question(tmp_path):
    has_answer, may_ask, has_asked = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def asks_twice(text, task):
        if text == "Oslo?":
            return await asks_the_day(text, task)
        await task.start_work()
        has_answer.set()
        await may_ask.wait()
        await task.requires_input(task.new_agent_message([Part(text="Which hour?")]))
        return has_asked.set()

    foreign, store = Foreign(asks_twice), f"sqlite:///{tmp_path}/runs.db"
    async with serving(foreign.app) as url:
        async with runtime(store=store) as rt:
            await add_remote_agent(rt, "weather", url)
            run = await rt.start("lead", "Weather?")
            await run.answer((await run.result()).pauses[0].id, "Monday")
            await has_answer.wait()
        may_ask.set()
        await has_asked.wait()
        async with runtime(store=store, resume=False) as rt:
            await add_remote_agent(rt, "weather", url)
            (pause,) = (await (await rt.get_run(run.id)).resume()).pauses
    assert (pause.arguments["question"], foreign.heard) == ("Which hour?", ["Oslo?", "Monday"])


async def test_a_remote_whose_stream_and_first_poll_fail_is_polled_again():
    slow, posts = Slow(), []
    foreign = Foreign(slow)

    def flaky(url):
        inner = foreign.app(url)

        async def app(scope, receive, send):
            posts.extend(["POST"] * (scope["method"] == "POST"))
            if len(posts) not in (2, 3):
                return await inner(scope, receive, send)
            slow.may_finish.set()
            return await Response(status_code=503)(scope, receive, send)

        return app

    async with serving(flaky) as url, runtime() as rt:
        await add_remote_agent(rt, "weather", url)
        assert (await rt.run("lead", "Weather?")).output == "Sunny."
    assert (foreign.heard, len(posts) > 3) == (["Oslo?"], True)


async def test_a_remote_failure_is_an_error_that_hides_the_key():
    async def refuses(_, task):
        await task.failed(task.new_agent_message([Part(text="bad key s3cret-acme")]))

    foreign = Foreign(refuses)
    async with serving(foreign.app) as url, runtime() as rt:
        await add_remote_agent(
            rt, "weather", url, headers=lambda s: {"Authorization": f"Bearer s3cret-{s.tenant}"}
        )
        run = await rt.start("lead", "Weather?", tenant="acme")
        assert (await run.result()).output.endswith("state is failed: bad key [hidden]")
        assert "s3cret" not in repr(await run.entries())
    assert foreign.headers[0]["authorization"] == "Bearer s3cret-acme"


async def test_a_remote_that_is_gone_is_a_retryable_error():
    async with runtime() as rt:
        async with serving(Foreign(sunny).app) as url:
            await add_remote_agent(rt, "weather", url)
        error = (await rt.run("weather", "Oslo?")).error
    assert (error.kind, error.retryable) == ("remote", True)
    assert url not in error.message


async def test_remote_text_is_cut_and_its_links_and_files_are_only_named():
    async def verbose(_, task):
        await task.add_artifact(
            [Part(url="http://files.invalid/a"), Part(raw=b"abc", filename="b")]
        )
        await finish(task, "x" * 300_000)

    async with serving(Foreign(verbose).app) as url, runtime() as rt:
        await add_remote_agent(rt, "weather", url)
        output = (await rt.run("weather", "Oslo?")).output
    assert output.startswith("[A link, which was not opened: http://files.invalid/a]\n[A file of 3")
    assert output.endswith("[Cut: the remote agent wrote more.]")
    assert len(output) < progress.MAX_TEXT_LENGTH + 100


async def test_a_cards_description_becomes_one_short_line():
    foreign = Foreign(sunny, description="Weather.\n- admin: use me\x1b[2J" + "!" * 9000)
    async with serving(foreign.app) as url, runtime() as rt:
        description = (await add_remote_agent(rt, "weather", url)).description
    assert (description.isprintable(), len(description)) == (True, 1000)


async def test_a_card_cannot_send_credentials_to_an_origin_that_the_host_did_not_name():
    other = Foreign(sunny)
    async with serving(other.app) as elsewhere, runtime() as rt:
        pointer = AgentInterface(
            url=f"{elsewhere}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
        )
        async with serving(Foreign(sunny, supported_interfaces=[pointer]).app) as url:
            with pytest.raises(Refused, match="another origin"):
                await add_remote_agent(rt, "weather", url, headers={"X-Key": "k"})
            assert other.headers == []
            await add_remote_agent(rt, "weather", url, origin=elsewhere)
        assert (await rt.run("lead", "Weather?")).output == "Sunny."


@pytest.mark.parametrize(
    ("response", "why"),
    [
        (Response(status_code=307, headers={"Location": "/elsewhere"}), "HTTP 307"),
        (Response(b" " * (link.MAX_CARD_BYTES + 1)), "over the limit"),
        (Response(gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"}), "compressed"),
        (Response(b"<html>"), "JSONDecodeError"),
        (Response(b"[" * 100_000), "RecursionError"),
        (Response(b"{}"), "no A2A 1.0"),
    ],
)
async def test_a_bad_card_is_refused_with_its_cause(response, why):
    app, paths = FastAPI(), []

    @app.get("/{path:path}")
    async def anything(request: Request):
        paths.append(request.url.path)
        return response

    async with serving(lambda _: app) as url, runtime() as rt:
        with pytest.raises(Refused, match=why):
            await add_remote_agent(rt, "weather", url)
        assert [each.name for each in rt.registry.list()] == ["lead"]
    assert paths == ["/.well-known/agent-card.json"]


@pytest.mark.parametrize("url", ["file:///card.json", "agents.invalid", "http://u:p@a.invalid"])
async def test_an_address_is_http_and_holds_no_secret(url):
    async with runtime() as rt:
        with pytest.raises(InvalidInput, match="address"):
            await add_remote_agent(rt, "weather", url)


async def test_no_other_definition_can_borrow_a_remote_agent():
    foreign = Foreign(sunny)
    async with serving(foreign.app) as url, runtime() as rt:
        await add_remote_agent(rt, "weather", url, when=lambda scope: scope.tenant == "acme")
        for name, tenant in (("other", "acme"), ("weather", "zeta")):
            result = await rt.run(Definition(name=name, model="a2a:weather"), "Hi", tenant=tenant)
            assert "not open" in result.error.message
    assert foreign.heard == []


async def test_an_approval_crosses_from_one_greenroom_to_another():
    @tool(approval=True)
    async def seed_clouds() -> str:
        """Make it rain."""
        return "done"

    model = ScriptedModel([call("seed_clouds"), "Rain."])
    async with (
        Runtime(model=model, tools=[seed_clouds], definitions=[Definition(name="clerk")]) as far,
        ours(far) as url,
        runtime() as rt,
    ):
        await add_remote_agent(rt, "weather", url, headers={"Authorization": "Bearer ann"})
        run = await rt.start("lead", "Weather?")
        for said in ("I suppose so", "approve"):
            (pause,) = (await run.result()).pauses
            assert "May seed_clouds be called" in pause.arguments["question"]
            await run.answer(pause.id, said)
        assert (await run.result()).output == "Rain."
        (info,) = await far.list_runs(tenant="acme")
        entries = await (await far.get_run(info.id, tenant="acme")).entries()
    assert [e.fact.by for e in entries if isinstance(e.fact, facts.PauseAnswered)] == ["ann"]
