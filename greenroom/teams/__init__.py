"""This package holds ready-made teams of agents, built on the public API alone."""
