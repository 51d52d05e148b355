"""A remote agent as a sub-agent."""
