"""A command follows a run to its end: it shows progress, asks its questions and reports."""

import asyncio
import json
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import typer

from greenroom import Run, RunResult, facts
from greenroom.cli.host import Host
from greenroom.cli.options import RequestOptions
from greenroom.cli.pauses import ask_for_answer, describe
from greenroom.cli.plain import PlainLines
from greenroom.cli.terminal import note, one_line, write, write_json
from greenroom.cli.tree import RunTree

WAITING = 3
INTERRUPTED = 130


class Follower:
    """A follower shows one run's progress and, if it `asks`, puts its pauses to the person."""

    def __init__(
        self, host: Host, run: Run[Any], *, asks: bool, past: Sequence[facts.Entry] = ()
    ) -> None:
        self._host, self._run, self._asks = host, run, asks
        self._tree = RunTree(past)
        self.was_interrupted = False

    def finish(self) -> RunResult[Any]:
        """Until the run ends, or waits for an answer that nobody here can give."""
        while (result := asyncio.run(self._watch())).status == "waiting" and self._asks:
            try:
                for pause in result.pauses:
                    ask_for_answer(self._host, self._run, pause)
            except EOFError:
                note("")
                waiting = self._host.blocking.wait(self._run.info()).result
                return waiting or asyncio.run(self._watch())
        return result

    def finish_or_cancel(self) -> RunResult[Any]:
        try:
            return self.finish()
        except KeyboardInterrupt:
            self.was_interrupted = True
            return self._host.blocking.wait(self._run.cancel())

    async def _watch(self) -> RunResult[Any]:
        resuming = asyncio.create_task(self._run.resume())
        showing = asyncio.create_task(self._show())
        try:
            result = await resuming
            if result.error is None or result.error.kind not in ("store", "interrupted"):
                await showing
            return result
        finally:
            showing.cancel()
            await asyncio.gather(showing, return_exceptions=True)

    async def _show(self) -> None:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from greenroom.cli.live import LiveTree

            view: LiveTree | PlainLines = LiveTree(self._tree, self._host.runtime.clock)
        else:
            view = PlainLines(self._tree)
        with view:
            async for signal in self._run.signals(self._tree.cursor):
                view.show(signal)
                self._tree.cursor = signal.sequence or self._tree.cursor


def run_once(
    host: Host, agent: str, prompt: str, request: RequestOptions, *, asks: bool, as_json: bool
) -> NoReturn:
    run = host.start(agent, prompt, host.prepare(agent, request), request)
    follower = Follower(host, run, asks=asks)
    result = follower.finish_or_cancel()
    conclude(host, run, result, as_json=as_json, interrupted=follower.was_interrupted)


def report(host: Host, run: Run[Any], result: RunResult[Any], *, as_json: bool) -> None:
    """The answer goes to standard output, and everything about it to standard error."""
    if (result.status == "completed" or result.output) and not as_json:
        output = result.output
        write(output if isinstance(output, str) else json.dumps(result.to_json()["output"]))
    for source in result.sources:
        note(f"from {source.handle or 'the query'}: {source.query}")
    for path in host.files_of(run):
        note(f"saved {path}")
    for warning in result.warnings:
        note(one_line(f"warning: {warning.message}"))
    if result.status == "waiting":
        _explain_the_wait(host, run, result)
    elif result.status == "cancelled":
        note("cancelled")
    elif result.error is not None:
        note(one_line(f"error: {result.error.message} ({result.error.kind})"))


def conclude(
    host: Host, run: Run[Any], result: RunResult[Any], *, as_json: bool, interrupted: bool = False
) -> NoReturn:
    report(host, run, result, as_json=as_json)
    if as_json:
        write_json(result.to_json())
    raise typer.Exit(INTERRUPTED if interrupted else exit_status(result))


def exit_status(result: RunResult[Any]) -> int:
    return {"completed": 0, "waiting": WAITING}.get(result.status, 1)


def _explain_the_wait(host: Host, run: Run[Any], result: RunResult[Any]) -> None:
    for pause in result.pauses:
        note(f"[{pause.id}] {describe(pause)}")
    if host.options.store is None:
        note("Nobody could answer, and with no --store the run ends here.")
    else:
        note(f"The run waits. With the same options, continue it by: greenroom answer {run.id}")
