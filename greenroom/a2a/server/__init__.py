"""A defined agent as an A2A server."""
