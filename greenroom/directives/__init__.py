"""Effects as data, and the router that takes each to its executor."""
