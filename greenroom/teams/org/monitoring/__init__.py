"""Monitoring is what the orchestrator does unasked: alerts, advice, digests and learning."""
