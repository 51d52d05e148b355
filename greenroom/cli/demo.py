"""`greenroom demo`."""

from typing import Annotated

from typer import Argument

from greenroom.cli.options import (
    AsJson,
    HostOptions,
    ModelOptions,
    RequestOptions,
    Verbose,
    with_groups,
)
from greenroom.cli.terminal import note

_MAX_REQUESTS = 12  # It takes four. A small model that loses its way should stop soon.


@with_groups
def demo(
    question: Annotated[
        str | None,
        Argument(metavar="[QUESTION]", help="About a country's best customer, or a tea's price."),
    ] = None,
    *,
    options: ModelOptions,
    verbose: Verbose = False,
    as_json: AsJson = False,
) -> None:
    """A real delegated run on sample data, with no key and no set-up."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from greenroom import ModelSettings
    from greenroom.cli import demo_team
    from greenroom.cli.endpoint import LOCAL, is_configured, is_local
    from greenroom.cli.following import Follower, conclude
    from greenroom.cli.host import hosting
    from greenroom.teams.bi import sample

    if not is_configured(options) and not options.model:
        note("No endpoint is set, so a small model will run on this machine.")
        options = ModelOptions(model=LOCAL)
    # Hosted models that reason refuse a temperature, and need more room.
    settings = ModelSettings(temperature=0, max_output_tokens=120) if is_local(options) else None
    request = RequestOptions(max_requests=_MAX_REQUESTS)
    alone = HostOptions(model=options.model, base_url=options.base_url, agents=[], verbose=verbose)
    with hosting(alone) as host, TemporaryDirectory(prefix="greenroom-") as folder:
        sample.write_database(database := Path(folder, "sales.db"))
        host.runtime.add_tools(demo_team.tools(database))
        for definition in demo_team.definitions(settings):
            host.runtime.registry.register(definition)
        prompt = question or demo_team.QUESTION
        note(f"The data is two years of an invented tea merchant's sales.\n\n> {prompt}\n")
        run = host.start(demo_team.LEAD, prompt, host.prepare(demo_team.LEAD, request), request)
        follower = Follower(host, run, asks=False)
        result = follower.finish_or_cancel()
        if result.status == "completed" and not question:
            truth = demo_team.find_best_customer(database, demo_team.COUNTRY)
            note(f"\nSQL alone says: {truth}\nThe lead says:")
        conclude(host, run, result, as_json=as_json, interrupted=follower.was_interrupted)
