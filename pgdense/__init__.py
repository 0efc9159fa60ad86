"""Density-based clustering of PostGIS tables, in place and in true metres."""

from pgdense import arrays
from pgdense.admin import doctor, install, uninstall
from pgdense.api import (
    ao_dbscan,
    dbscan,
    drop,
    eps_hdbscan,
    gdbscan,
    hdbscan,
    optics,
    recut,
    suggest,
)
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
    "ao_dbscan",
    "arrays",
    "dbscan",
    "doctor",
    "drop",
    "eps_hdbscan",
    "gdbscan",
    "hdbscan",
    "install",
    "optics",
    "recut",
    "suggest",
    "uninstall",
]
