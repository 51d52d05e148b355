"""A chat starts one run for each line that is typed, all in one session."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn

import typer

from greenroom import Run, RunResult, Scope
from greenroom.cli.following import Follower, exit_status, report
from greenroom.cli.host import Host
from greenroom.cli.options import RequestOptions
from greenroom.cli.terminal import ask, is_interactive, note, write

_EXIT_COMMANDS = ("/exit", "/quit")


def converse(host: Host, agent: str, request: RequestOptions, *, as_json: bool) -> NoReturn:
    scope = host.prepare(agent, request, in_session=True)
    if is_interactive():
        note(f"Talking to {agent}. Ctrl-C cancels a turn, and Ctrl-D leaves.")
    status = 0
    for run in _runs(host, agent, scope, request):
        follower = Follower(host, run, asks=True)
        result = follower.finish_or_cancel()
        if result.status == "completed":
            host.forget_attachments()
        _report(host, run, result, as_json=as_json)
        status = status or exit_status(result)
        if result.status == "waiting":  # The input has ended.
            break
        if follower.was_interrupted and not is_interactive():
            raise KeyboardInterrupt
    if host.options.store is not None:
        note(f"To go on with this chat later, pass --session {scope.session}")
    # A person has seen each failure and carried on. A script has not.
    raise typer.Exit(0 if is_interactive() else status)


def _runs(host: Host, agent: str, scope: Scope, request: RequestOptions) -> Iterator[Run[Any]]:
    # A session takes no new run while an earlier one waits, or is left unfinished.
    earlier = host.blocking.list_runs(tenant=scope.tenant, session=scope.session)
    for info in reversed(earlier):
        if info.status in ("queued", "running", "waiting"):
            note(f"First, the session's unfinished run {info.id}:")
            run = host.blocking.wait(host.runtime.get_run(info.id, tenant=scope.tenant))
            host.prepare_to_resume(run)
            yield run
    for prompt in _prompts():
        yield host.start(agent, prompt, scope, request)


def _prompts() -> Iterator[str]:
    while True:
        try:
            line = ask("> ").strip()
        except EOFError:
            line = _EXIT_COMMANDS[0]
            if is_interactive():
                note("")
        except KeyboardInterrupt:
            if not is_interactive():
                raise
            note("\nCtrl-D leaves.")
            continue
        if line in _EXIT_COMMANDS:
            return
        if line:
            yield line


def _report(host: Host, run: Run[Any], result: RunResult[Any], *, as_json: bool) -> None:
    report(host, run, result, as_json=as_json)
    if as_json:
        write(json.dumps(result.to_json()))
    if is_interactive():
        note("")
