"""`greenroom demo` puts a question about the sample data to the BI team."""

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

_QUESTION = "Who are our top 3 customers by sales?"
_MAX_REQUESTS = 12  # It takes three or four. A small model that loses its way should stop soon.


@with_groups
def demo(
    question: Annotated[
        str | None,
        Argument(metavar="[QUESTION]", help="About customers, products or sales."),
    ] = None,
    *,
    options: ModelOptions,
    verbose: Verbose = False,
    as_json: AsJson = False,
) -> None:
    """Ask the BI team about sample data, with no key and no set-up."""
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from greenroom import needs_extra
    from greenroom.cli.endpoint import LOCAL, is_configured
    from greenroom.cli.following import run_once
    from greenroom.cli.host import hosting
    from greenroom.teams.bi import sample

    if not is_configured(options) and not options.model:
        note("No endpoint is set, so a small model will run on this machine.")
        options = ModelOptions(model=LOCAL)
        with needs_extra("local"):  # It has all that the demo needs, so name it before any other.
            import sqlalchemy  # noqa: F401
    request, prompt = RequestOptions(max_requests=_MAX_REQUESTS), question or _QUESTION
    with TemporaryDirectory(prefix="greenroom-") as folder:
        alone = HostOptions(
            **vars(options),
            db=sample.write_database(Path(folder, "sales.db")),
            agents=[],
            verbose=verbose,
        )
        with hosting(alone) as host:
            note(f"The data is two years of an invented tea merchant's sales.\n\n> {prompt}\n")
            run_once(host, "bi-lead", prompt, request, asks=False, as_json=as_json)
