"""A grid of points, on which DBSCAN stores no pairs and measures few."""
