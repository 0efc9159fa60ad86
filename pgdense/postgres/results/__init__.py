"""This package writes, finds and reads result tables."""
