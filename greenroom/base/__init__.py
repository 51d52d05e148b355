"""This package holds what every other one uses: time, ids, errors and shared protocols."""
