"""Reads a source: whole, by region, or by probes."""
