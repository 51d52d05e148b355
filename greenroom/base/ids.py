"""Identifiers."""

import secrets


def new_id(prefix: str) -> str:
    """An id that cannot be guessed, and that no other process will make."""
    return f"{prefix}_{secrets.token_hex(12)}"
