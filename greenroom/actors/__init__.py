"""This package holds the actors: `Agent` and `State`, and the server and mailbox that run them."""
