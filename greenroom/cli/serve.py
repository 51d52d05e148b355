"""The `greenroom serve` command starts the web server, which `serving` builds."""

from greenroom.cli.options import HostOptions, ServeOptions, with_groups


@with_groups
def serve(server: ServeOptions, options: HostOptions) -> None:
    """Serve the REST API and the console. The store is greenroom.db unless you name one."""
    from greenroom.cli.serving import serve_until_stopped

    serve_until_stopped(server, options)
