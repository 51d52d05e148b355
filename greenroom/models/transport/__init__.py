"""The transport moves bytes to and from a provider. It is loaded on first use."""
