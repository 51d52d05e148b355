"""The web console: pages that work over the REST API."""

from greenroom.web.console.router import create_console

__all__ = ["create_console"]
