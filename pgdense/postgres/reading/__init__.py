"""This package reads a source's rows."""
