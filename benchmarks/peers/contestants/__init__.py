"""Each module has `enter(job)`: a context manager that gives a function for doing one run."""
