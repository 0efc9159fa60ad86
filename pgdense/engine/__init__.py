"""Runs an algorithm on rows that are in memory. Tables and arrays both come through here."""
