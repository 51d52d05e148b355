"""This package holds effects as data, and the router that takes each to its executor."""
