"""Supervisors, which start actors and restart the ones that fail."""
