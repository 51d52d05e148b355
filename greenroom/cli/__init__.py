"""The `greenroom` command.

Modules that declare commands import only Typer at the top, so that `--help` is quick.
"""

from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    from greenroom.cli.app import app
    from greenroom.cli.logs import errors_as_one_line

    with errors_as_one_line():
        app(arguments, prog_name="greenroom")
