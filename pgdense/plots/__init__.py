"""This package draws figures and the HTML report of a stored result."""
