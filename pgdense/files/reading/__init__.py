"""This package turns a file into typed columns and geometries, for `load`."""
