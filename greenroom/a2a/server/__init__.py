"""This package serves an agent over A2A, with a run for each task."""
