"""This package is the REST API: a router to mount, and the app behind `greenroom serve`."""

from greenroom import needs_extra

with needs_extra("web"):
    from greenroom.web.access import KeyAccess
    from greenroom.web.ag_ui.router import create_ag_ui_router
    from greenroom.web.app import create_app
    from greenroom.web.caller import Caller
    from greenroom.web.console import create_console
    from greenroom.web.keys import ApiKeys
    from greenroom.web.limits import Limits
    from greenroom.web.router import create_router

__all__ = [
    "ApiKeys",
    "Caller",
    "KeyAccess",
    "Limits",
    "create_ag_ui_router",
    "create_app",
    "create_console",
    "create_router",
]
