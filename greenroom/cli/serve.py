"""`greenroom serve`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from greenroom.cli.options import HostOptions, with_groups


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Anything but loopback needs an API key first.")
    ] = "127.0.0.1"
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000
    demo: Annotated[
        bool, Option("--demo", help="Add a sample company and, with no endpoint, a local model.")
    ] = False
    a2a: Annotated[
        str | None, Option("--a2a", metavar="AGENT", help="Also serve this agent over A2A.")
    ] = None
    a2a_deduplicate: Annotated[
        bool, Option("--a2a-deduplicate", help="Give a retried A2A message its earlier task.")
    ] = False
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Do the runs on this Ray cluster, as HOST:PORT.")
    ] = None
    shards: Annotated[int, Option(metavar="N", min=1, help="Processes to start on Ray.")] = 1
    max_model_requests: Annotated[
        int | None,
        Option(metavar="N", min=1, help="In flight at once, over all shards.  [default: 64]"),
    ] = None
    pool_size: Annotated[int, Option(metavar="N", min=1, help="Workers in the pool.")] = 20
    pool_cooldown: Annotated[
        float, Option(metavar="SECONDS", min=0, help="A worker's rest after each job.")
    ] = 1.0
    requests_per_minute: Annotated[
        int | None, Option(metavar="N", min=1, help="For each user.  [default: 3000]")
    ] = None
    runs_per_minute: Annotated[
        int | None, Option(metavar="N", min=1, help="For each organization.  [default: 600]")
    ] = None


@with_groups
def serve(server: ServeOptions, options: HostOptions) -> None:
    """Serve the REST API and the console. The store is greenroom.db unless you name one."""
    from greenroom.cli.serving import serve_until_stopped

    serve_until_stopped(server, options)
