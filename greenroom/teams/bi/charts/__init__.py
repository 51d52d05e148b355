"""This package draws a query's result as a chart."""
