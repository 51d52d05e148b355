"""This package holds the supervisors, which start actors and restart the ones that fail."""
