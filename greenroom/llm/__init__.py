"""Conversations with a model, delegation between them, and the gateway to providers."""
