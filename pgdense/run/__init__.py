"""Carries out a request: reads the source, runs an algorithm on it, and writes the result."""
