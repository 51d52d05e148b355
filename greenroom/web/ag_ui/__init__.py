"""This package streams runs to front ends in the AG-UI protocol."""
