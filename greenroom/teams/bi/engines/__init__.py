"""This package has a reader for each database engine."""
