"""This package is the `greenroom` command.

Modules that declare commands import only Typer at the top, so that `--help` is quick.
"""

import io
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> None:
    from greenroom.cli.app import app
    from greenroom.cli.logs import errors_as_one_line

    if isinstance(sys.stdout, io.TextIOWrapper):  # No answer is lost to a narrow encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    with errors_as_one_line():
        app(arguments, prog_name="greenroom")
