"""The event-loop actor, and the agents that run on it."""
