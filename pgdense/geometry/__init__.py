"""This package holds reference systems, shapes, their distances and outlines, and no SQL."""
