"""Filter and refinement, for distances that are costly."""
