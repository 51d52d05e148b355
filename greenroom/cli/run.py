"""These commands work on runs: `run`, `chat` and `serve` start some, and others continue one."""

from typing import Annotated

from typer import Argument, Option

from greenroom.cli.options import AsJson, HostOptions, RequestOptions, ServeOptions, with_groups
from greenroom.cli.runs import RunId
from greenroom.cli.terminal import is_interactive


@with_groups
def run(
    agent: Annotated[str, Argument(help="Such as bi-lead, or one of yours.")],
    prompt: Annotated[str, Argument(help="Or -, to read standard input.")],
    options: HostOptions,
    request: RequestOptions,
    as_json: AsJson = False,
) -> None:
    """Put one prompt to an agent. Exits with 0 only if it completes."""
    import sys

    from greenroom import InvalidInput
    from greenroom.cli.following import run_once
    from greenroom.cli.host import hosting

    if not (prompt := sys.stdin.read() if prompt == "-" else prompt).strip():
        raise InvalidInput("the prompt is empty")
    with hosting(options) as host:
        run_once(host, agent, prompt, request, asks=is_interactive(), as_json=as_json)


@with_groups
def chat(
    agent: Annotated[str, Argument(metavar="[AGENT]")] = "bi-lead",
    *,
    options: HostOptions,
    request: RequestOptions,
    as_json: AsJson = False,
) -> None:
    """Talk to an agent. Ctrl-C cancels a turn, and Ctrl-D leaves."""
    from greenroom.cli.chat_loop import converse
    from greenroom.cli.host import hosting

    with hosting(options) as host:
        converse(host, agent, request, as_json=as_json)


@with_groups
def resume(
    run_id: Annotated[str | None, Argument(metavar="[RUN_ID]")] = None,
    *,
    options: HostOptions,
    request: RequestOptions,
    as_json: AsJson = False,
) -> None:
    """Continue an interrupted run, or every one."""
    from greenroom.cli.stored_runs import resume_all, resume_one, stored_host

    with stored_host(options) as host:
        if run_id is None:
            resume_all(host, request.tenant, as_json=as_json)
        else:
            resume_one(host, run_id, request.tenant, as_json=as_json)


@with_groups
def retry(
    run_id: RunId,
    options: HostOptions,
    request: RequestOptions,
    as_json: AsJson = False,
) -> None:
    """Continue a failed run from its last good step. The --max options raise its budget."""
    from greenroom.cli.host import budget_of
    from greenroom.cli.stored_runs import retry_one, stored_host

    with stored_host(options) as host:
        retry_one(host, run_id, request.tenant, budget_of(request), as_json=as_json)


@with_groups
def answer(
    run_id: RunId,
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="Answers a question.")] = None,
    approve: Annotated[bool, Option("--approve", help="Let the call run.")] = False,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="Approve it with these arguments.")
    ] = None,
    deny: Annotated[bool, Option("--deny", help="Refuse, with TEXT as the reason.")] = False,
    pause: Annotated[str | None, Option(metavar="ID", help="Which, if several wait.")] = None,
    by: Annotated[str | None, Option(metavar="NAME", help="Who answers. By default, you.")] = None,
    *,
    options: HostOptions,
    request: RequestOptions,
    as_json: AsJson = False,
) -> None:
    """Answer a waiting run, and continue it if a model is set. With no answer given, it asks."""
    from greenroom.cli.stored_runs import answer_one, chosen_answer, stored_host

    given = chosen_answer(text, approve=approve, arguments=arguments, deny=deny)
    with stored_host(options, needs_model=False) as host:
        answer_one(host, run_id, request.tenant, given, pause_id=pause, by=by, as_json=as_json)


@with_groups
def serve(server: ServeOptions, options: HostOptions) -> None:
    """Serve the REST API and the console. The store is greenroom.db unless you name one."""
    from greenroom.cli.serving import serve_until_stopped

    serve_until_stopped(server, options)
