"""Agents in code that outlive their process."""
