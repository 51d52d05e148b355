"""This package holds conversations with a model: their facts, their agent and its executors."""
