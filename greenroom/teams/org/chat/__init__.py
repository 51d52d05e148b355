"""This package holds conversations with the assistant, or with a group of agents."""
