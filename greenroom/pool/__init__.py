"""A bounded set of named workers, lent to workflows and runs."""
