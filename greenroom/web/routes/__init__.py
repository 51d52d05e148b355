"""This package has the routes, in one file for each kind of resource."""
