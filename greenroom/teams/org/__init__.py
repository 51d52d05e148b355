"""Specialists that answer questions about an organization, from its own data."""
