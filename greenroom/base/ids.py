"""Identifiers are random, with a prefix that says what they identify."""

import secrets


def new_id(prefix: str) -> str:
    """An id that cannot be guessed, and that no other process will make."""
    return f"{prefix}_{secrets.token_hex(12)}"
