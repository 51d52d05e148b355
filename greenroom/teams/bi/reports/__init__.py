"""This package writes a report of text, tables and charts as HTML, PDF or Word."""
