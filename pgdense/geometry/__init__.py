"""Reference systems, shapes, the distances between them, and outlines. It holds no SQL."""
