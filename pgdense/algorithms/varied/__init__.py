"""Clusters of varied density."""
