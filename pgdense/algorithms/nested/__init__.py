"""Orderings, hierarchies, and the search for parameters."""
