"""This package describes a cluster by its centre, outline and area."""
