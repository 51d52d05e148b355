"""Durable agents are agents in code that outlive their process."""
