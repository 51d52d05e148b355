"""This module is what `python -m greenroom` runs."""

from greenroom.cli import main

main()
