"""This package serves a small model on loopback. It needs the `local` extra."""

from greenroom.local.errors import LocalModelError
from greenroom.local.server import DEFAULT_MODEL, LocalModel, local_model

__all__ = ["DEFAULT_MODEL", "LocalModel", "LocalModelError", "local_model"]
