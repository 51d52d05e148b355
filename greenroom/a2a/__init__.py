"""This package serves an agent over A2A 1.0, or delegates to one that is served elsewhere."""

from greenroom import needs_extra

with needs_extra("a2a"):
    from greenroom.a2a.client.remote import add_remote_agent
    from greenroom.a2a.server.router import create_a2a_router

__all__ = ["add_remote_agent", "create_a2a_router"]
