"""Density-based clustering of PostGIS tables, in place and in true metres."""

from pgdense import arrays
from pgdense.admin import doctor, install, uninstall
from pgdense.api import dbscan, drop, gdbscan
from pgdense.errors import (
    DatabaseError,
    OutputError,
    ParameterError,
    PgdenseError,
    ServerError,
    SourceError,
)
from pgdense.run import Run

__version__ = "0.1.0"

__all__ = [
    "DatabaseError",
    "OutputError",
    "ParameterError",
    "PgdenseError",
    "Run",
    "ServerError",
    "SourceError",
    "arrays",
    "dbscan",
    "doctor",
    "drop",
    "gdbscan",
    "install",
    "uninstall",
]
