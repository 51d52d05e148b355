"""This package enforces permission rules and hooks on the tools that an agent gets."""
