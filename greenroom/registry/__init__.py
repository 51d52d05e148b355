"""Agent definitions: reading them from markdown, and finding them by name."""
