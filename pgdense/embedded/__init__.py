"""A private PostgreSQL with PostGIS and PL/Python. It needs neither Docker nor root."""
