"""This is where durable agents keep their state, their unfinished directives and their mail."""
