"""This package stores runs, with their journals, pauses and sessions, and what tenants spent."""
