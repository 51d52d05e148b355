"""Charts of a query's result."""
