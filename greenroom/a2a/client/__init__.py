"""This package offers a remote agent as a sub-agent."""
