"""Signals, their patterns, and the bus that carries them."""
