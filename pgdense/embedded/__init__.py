"""The embedded server is PostgreSQL with PostGIS and PL/Python. It needs no Docker or root."""
