"""The terms in which an operation declares itself. This package imports nothing heavy."""
