"""Reads a source and finds its components: where the database and the algorithms meet."""
