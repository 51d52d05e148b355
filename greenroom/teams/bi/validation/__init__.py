"""This package checks a table, a result or an attachment, and counts what is wrong with it."""
