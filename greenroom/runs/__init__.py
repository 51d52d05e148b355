"""Runs are started, journaled, followed and recovered here."""
