"""A definition that is spawned by name becomes a long-lived agent, which starts runs."""
