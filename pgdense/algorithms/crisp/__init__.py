"""DBSCAN, and its forms for other neighbour rules."""
