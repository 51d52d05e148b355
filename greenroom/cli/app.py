"""The Typer application registers the commands, in the order that `--help` lists them."""

from typing import Annotated

import typer

from greenroom.cli import agents, demo, keys, memories, org, run, runs, schedules, sessions

app = typer.Typer(
    help="Run LLM agents that delegate to one another, and look after their runs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"greenroom {version('greenroom')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


app.command()(demo.demo)
app.command()(run.run)
app.command()(run.chat)
app.command()(run.resume)
app.command()(run.answer)
app.command()(run.retry)
app.command()(runs.send)
app.command()(runs.cancel)
app.command()(run.serve)
app.add_typer(runs.app, name="runs")
app.add_typer(sessions.app, name="sessions")
app.add_typer(memories.app, name="memories")
app.add_typer(schedules.app, name="schedules")
app.add_typer(agents.app, name="agents")
app.add_typer(org.app, name="org")
app.add_typer(keys.app, name="keys")
