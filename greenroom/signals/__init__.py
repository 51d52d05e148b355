"""This package holds signals, their patterns, and the bus that carries them."""
