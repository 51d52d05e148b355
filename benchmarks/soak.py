"""Kill a process with SIGKILL at random moments of a two-level delegated run, and audit the runs.

    python benchmarks/soak.py [--store PATH_OR_URL] [--kills 200] [--seed 1]

Each life is a child forked from this process. It notes every model request and tool call in a file,
and signs every reply and result, so the journal can be checked against what really happened.
"""

import argparse
import asyncio
import json
import os
import random
import secrets
import select
import signal
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path

from greenroom import Definition, Runtime, ToolContext, tool
from greenroom.llm.facts import ModelReplied, ToolFinished
from greenroom.testing import ScriptedModel, call

LEASE = 0.12
WORK = 0.004
PATIENCE = 60

TEAM = [
    Definition(name="lead", tools=["task", "pay"]),
    Definition(name="buyer", tools=["task", "look", "pay"]),
    Definition(name="clerk", tools=["look", "pay"]),
]
TURNS = {
    "lead": [[call("task", subagent_type="buyer", prompt="Buy.")] * 2, [call("pay")], []],
    "buyer": [[call("look"), call("task", subagent_type="clerk", prompt="Pay.")], []],
    "clerk": [[call("look"), call("pay")], [call("pay")], []],
}
REPLIES, CALLS = 3 + 2 * 2 + 2 * 3, 3 + 2 * 2 + 2 * 3


def build(store, log):
    async def act(kind, run, path, step):
        signature = secrets.token_hex(6)
        os.write(log, (json.dumps([kind, run, path, step, signature]) + "\n").encode())
        await asyncio.sleep(WORK)
        return signature

    async def reply(request):
        turn = sum(message.role == "assistant" for message in request.messages)
        signature = await act("model", request.scope.run_id, request.agent_path, turn)
        return [signature, *TURNS[request.agent][turn]]

    @tool(idempotent=True)
    async def look(context: ToolContext) -> str:
        """Look something up."""
        return await act("look", context.run_id, context.agent_path, context.call_id)

    @tool
    async def pay(context: ToolContext) -> str:
        """Pay for it."""
        return await act("pay", context.run_id, context.agent_path, context.call_id)

    model = ScriptedModel(reply)
    return Runtime(model=model, definitions=TEAM, tools=[look, pay], store=store, lease=LEASE)


async def live(runtime, tenant, key, say):
    """Say when the work begins, and when it is done."""
    runtime.bus.subscribe("run.resumed", lambda _: say(b"w"))
    async with runtime:
        known = await runtime.list_runs(tenant=tenant, limit=1)
        if not known or known[0].idempotency_key != key:
            say(b"w")
        await runtime.run("lead", "Go.", tenant=tenant, session=key, idempotency_key=key)
        say(b"d")


def one_life(store, log, tenant, key, seconds):
    """Return how long it worked, or `None` if it was killed after `seconds`."""
    heard, said = os.pipe()
    if (child := os.fork()) == 0:
        try:
            asyncio.run(live(build(store, log), tenant, key, lambda word: os.write(said, word)))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(said)

    def hear(timeout):
        return os.read(heard, 1) if select.select([heard], [], [], timeout)[0] else None

    try:
        word, began = hear(PATIENCE), time.monotonic()
        if word is None:
            raise RuntimeError(f"{key} was not taken up within {PATIENCE} s")
        while word == b"w":
            word = hear(seconds)
        if word == b"":
            raise RuntimeError("a child crashed by itself")
        return None if word is None else time.monotonic() - began
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(heard)


def audit_acts(acts, attempts):
    """Yield what is wrong with what one run did, and gather the signatures of each step."""
    latest_turn = Counter()
    for kind, _, path, step, signature in acts:
        attempts[path, step].append(signature)
        if kind == "pay" and len(attempts[path, step]) > 1:
            yield f"{path} paid twice for {step}"
        if kind == "model":
            if step < latest_turn[path]:
                yield f"{path} went back to turn {step}, so it had acted on an unrecorded reply"
            latest_turn[path] = step


def audit_run(info, entries, acts, tally):
    """Yield what is wrong with one run."""
    if info.status != "completed":
        yield f"it ended as {info.result or info.status}"
    attempts = defaultdict(list)
    yield from audit_acts(acts, attempts)
    tally["unrecorded steps done again"] += sum(len(each) - 1 for each in attempts.values())
    turns, calls = Counter(), Counter()
    for entry in entries:
        path, fact = entry.agent_path, entry.fact
        if isinstance(fact, ModelReplied):
            if attempts[path, turns[path]][-1:] != [fact.message.text]:
                yield f"turn {turns[path]} of {path} was asked for again after it was recorded"
            turns[path] += 1
        elif isinstance(fact, ToolFinished):
            calls[path, fact.call_id] += 1
            if (fact.tool, fact.outcome) == ("pay", "unknown"):
                tally["unknown outcomes"] += 1
            elif fact.outcome != "ok":
                yield f"{fact.tool} of {path} ended as {fact.text}"
            elif fact.tool != "task" and attempts[path, fact.call_id][-1:] != [fact.text]:
                yield f"{fact.tool} of {path} ran again after its result was recorded"
    if (turns.total(), calls.total(), len(calls)) != (REPLIES, CALLS, CALLS):
        yield f"it has {turns.total()} replies and {calls.total()} results"


async def audit(store, log_path, tenant, runs):
    acts, problems, tally = defaultdict(list), [], Counter()
    for act in map(json.loads, log_path.read_text().splitlines()):
        acts[act[1]].append(act)
    async with Runtime(model=ScriptedModel([]), store=store, resume=False) as runtime:
        infos = await runtime.list_runs(tenant=tenant, limit=runs + 1)
        if len(infos) != runs:
            problems.append(f"{runs} runs were started, and {len(infos)} are stored")
        for info in infos:
            entries = await runtime.store.entries(tenant, info.id)
            found = audit_run(info, entries, acts[info.id], tally)
            problems.extend(f"{info.id}: {problem}" for problem in found)
            if not await runtime.store.history(tenant, info.session):
                problems.append(f"{info.id}: its session is empty")
        if not problems:
            await runtime.erase_tenant(tenant)
    return {**tally, "problems": problems}


def soak(store, kills, seed, folder):
    chance, tenant, log_path = random.Random(seed), f"soak-{secrets.token_hex(4)}", folder / "acts"
    log = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    # Once here, so that every child starts with its imports and caches warm.
    asyncio.run(live(build(store, log), tenant, "run-0", lambda word: None))
    lengths = [one_life(store, log, tenant, f"run-{n}", PATIENCE) for n in (1, 2, 3)]
    length, runs, killed = sorted(lengths)[1], 4, 0
    while killed < kills:
        while True:
            seconds = chance.uniform(0, length) if killed < kills else PATIENCE
            if one_life(store, log, tenant, f"run-{runs}", seconds) is not None:
                break
            if seconds == PATIENCE:
                raise RuntimeError(f"run-{runs} did not end within {PATIENCE} s")
            killed += 1
        runs += 1
    os.close(log)
    return {"kills": killed, "runs": runs, **asyncio.run(audit(store, log_path, tenant, runs))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="a SQLite path or PostgreSQL URL; a new file by default")
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.store or f"{folder}/store.db"
        report = soak(store, options.kills, options.seed, Path(folder))
    print(json.dumps(report, indent=2))
    raise SystemExit(bool(report["problems"]))


if __name__ == "__main__":
    main()
