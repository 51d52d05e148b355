"""What the orchestrator does unasked: alerts, advice, digests, and learning from decisions."""
