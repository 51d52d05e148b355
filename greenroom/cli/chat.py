"""The `greenroom chat` command talks to an agent in a session."""

from typing import Annotated

from typer import Argument

from greenroom.cli.options import AsJson, HostOptions, RequestOptions, with_groups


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
