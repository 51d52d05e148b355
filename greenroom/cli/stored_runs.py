"""These functions resume and answer stored runs. Ctrl-C hands a run back, and never cancels it.

`resume` waits until a dead owner's lease ends, and follows a run whose owner is alive.
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import typer

from greenroom import (
    Approve,
    Budget,
    Conflict,
    Deny,
    InvalidInput,
    Pause,
    Refused,
    Run,
    RunError,
    RunResult,
)
from greenroom.cli.endpoint import is_configured, require_endpoint
from greenroom.cli.following import Follower, conclude, exit_status, report
from greenroom.cli.host import DEFAULT_TENANT, Host, hosting
from greenroom.cli.options import HostOptions
from greenroom.cli.pauses import ask_for_answer, parse_arguments, user_name
from greenroom.cli.runs import existing_store
from greenroom.cli.terminal import is_interactive, note, write_json

Answer = str | Approve | Deny


@contextmanager
def stored_host(options: HostOptions, *, needs_model: bool = True) -> Iterator[Host]:
    existing_store(options.store)
    if needs_model and not _has_model(options):
        require_endpoint(options)
        raise InvalidInput("no model is named: set GREENROOM_MODEL, or pass --model")
    with hosting(options, needs_model=needs_model) as host:
        try:
            yield host
        except KeyboardInterrupt:
            note("Stopped. What was unfinished stays in the store, for resume or cancel.")
            raise


def resume_one(host: Host, run_id: str, tenant: str | None, *, as_json: bool) -> NoReturn:
    run = _find(host, run_id, tenant)
    conclude(host, run, _continue(host, run), as_json=as_json)


def retry_one(
    host: Host, run_id: str, tenant: str | None, budget: Budget, *, as_json: bool
) -> NoReturn:
    host.prepare_to_resume(failed := _find(host, run_id, tenant))
    again = host.blocking.wait(failed.retry(budget=budget))
    note(f"retrying as {again.id}")
    conclude(host, again, _continue(host, again), as_json=as_json)


def resume_all(host: Host, tenant: str | None, *, as_json: bool) -> NoReturn:
    results = []
    for run in host.blocking.wait(host.runtime.unfinished_runs()):
        if tenant in (None, run.tenant):
            note(f"resuming {run.id} of tenant {run.tenant}")
            results.append(result := _continue(host, run))
            report(host, run, result, as_json=as_json)
    if not results:
        note("No run is interrupted.")
    if as_json:
        write_json([result.to_json() for result in results])
    raise typer.Exit(min(filter(None, map(exit_status, results)), default=0))


def chosen_answer(
    text: str | None, *, approve: bool, arguments: str | None, deny: bool
) -> Answer | None:
    if approve or arguments is not None:
        if deny or text is not None:
            raise InvalidInput("an approval takes neither --deny nor TEXT")
        return Approve(None if arguments is None else parse_arguments(arguments))
    if deny:
        return Deny(text or "")
    if text is None and not is_interactive():
        raise InvalidInput("give an answer: TEXT for a question, or --approve or --deny")
    return text


def answer_one(
    host: Host,
    run_id: str,
    tenant: str | None,
    answer: Answer | None,
    *,
    pause_id: str | None,
    by: str | None,
    as_json: bool,
) -> NoReturn:
    run, wait = _find(host, run_id, tenant), host.blocking.wait
    info = host.prepare_to_resume(run)
    pauses = [p for p in host.blocking.list_pauses(tenant=run.tenant) if p.run_id == run.id]
    if not pauses:
        raise Conflict(f"run {run.id} waits for no answer: it is {info.status}")
    follower = Follower(host, run, asks=is_interactive(), past=wait(run.entries()))
    if answer is not None:
        pause = _only(pauses, pause_id)
        _check_fit(pause, answer)
        wait(run.answer(pause.id, answer, by=by or user_name()))
    else:
        try:
            ask_for_answer(host, run, _only(pauses, pause_id or pauses[0].id))
        except EOFError:
            raise InvalidInput("no answer was given") from None
    if not _has_model(host.options):
        _exit_without_continuing(host, run, as_json=as_json)
    conclude(host, run, _finish(run, follower), as_json=as_json)


def _has_model(options: HostOptions) -> bool:
    return is_configured(options) and bool(options.model)


def _exit_without_continuing(host: Host, run: Run[Any], *, as_json: bool) -> NoReturn:
    tenant = [] if run.tenant == DEFAULT_TENANT else ["--tenant", run.tenant]
    note(
        "The answer is recorded, but no model is set here. A runtime on this store will continue "
        "the run. Or set OPENAI_BASE_URL or OPENAI_API_KEY, and GREENROOM_MODEL, and with the "
        f"run's options: {shlex.join(['greenroom', 'resume', run.id, *tenant])}"
    )
    if as_json:
        write_json({"run_id": run.id, "status": host.blocking.wait(run.info()).status})
    raise typer.Exit


def _find(host: Host, run_id: str, tenant: str | None) -> Run[Any]:
    tenant = DEFAULT_TENANT if tenant is None else tenant
    return host.blocking.wait(host.runtime.get_run(run_id, tenant=tenant))


def _continue(host: Host, run: Run[Any]) -> RunResult[Any]:
    info = host.prepare_to_resume(run)
    if info.status == "queued" and info.session is not None:
        for ahead in host.blocking.list_runs(
            tenant=run.tenant, session=info.session, status="waiting"
        ):
            return _interrupted(
                run, f"run {run.id} is queued behind {ahead.id}, which waits for a person"
            )
    past = host.blocking.wait(run.entries())
    return _finish(run, Follower(host, run, asks=is_interactive(), past=past))


def _finish(run: Run[Any], follower: Follower) -> RunResult[Any]:
    try:
        return follower.finish()
    except Refused as error:
        advice = "It stays in the store: resume it with the options it was started with"
        return _interrupted(run, f"{error}. {advice}")


def _interrupted(run: Run[Any], why: str) -> RunResult[Any]:
    return RunResult(run.id, "failed", error=RunError("interrupted", why, retryable=True))


def _only(pauses: Sequence[Pause], wanted: str | None) -> Pause:
    found = [pause for pause in pauses if wanted in (None, pause.id)]
    if len(found) != 1:
        choices = ", ".join(f"{pause.id} ({pause.tool})" for pause in pauses)
        raise InvalidInput(f"choose what to answer with --pause: {choices}")
    return found[0]


def _check_fit(pause: Pause, answer: Answer) -> None:
    if pause.kind == "approval" and isinstance(answer, str):
        raise InvalidInput(f"the call to {pause.tool} takes --approve or --deny, not text")
    if pause.kind == "question" and isinstance(answer, Approve):
        raise InvalidInput("a question takes TEXT or --deny, not an approval")
