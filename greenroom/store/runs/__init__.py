"""Runs, with their journals, pauses and sessions, and what tenants have spent."""
