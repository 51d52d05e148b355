"""This package is the web console, whose pages work over the REST API."""

from greenroom.web.console.router import create_console

__all__ = ["create_console"]
