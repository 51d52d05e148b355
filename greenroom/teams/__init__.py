"""Ready-made teams of agents, built on the public API alone."""
