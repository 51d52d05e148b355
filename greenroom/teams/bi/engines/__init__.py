"""Read-only connections, one module for each database engine."""
