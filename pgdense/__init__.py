"""Density-based clustering of PostGIS tables, in place and in true metres."""

from pgdense import arrays
from pgdense.api.admin import doctor, install, uninstall
from pgdense.api.crisp import dbscan, gdbscan, st_dbscan
from pgdense.api.fuzzy import (
    fdbscan,
    fn_dbscan,
    fuzzy_border_dbscan,
    fuzzy_core_dbscan,
    fuzzy_dbscan,
    soft_dbscan,
)
from pgdense.api.nested import ao_dbscan, eps_hdbscan, hdbscan, optics, suggest
from pgdense.api.pictures import plot, report
from pgdense.api.run import Run
from pgdense.api.stored import assign, drop, recut, refresh
from pgdense.api.varied import dmdbscan, dvbscan, vdbscan, vddbscan, vmdbscan
from pgdense.errors import (
    DatabaseError,
    OutputError,
    ParameterError,
    PgdenseError,
    ServerError,
    SourceError,
)

__version__ = "0.3.0"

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
    "assign",
    "dbscan",
    "dmdbscan",
    "doctor",
    "drop",
    "dvbscan",
    "eps_hdbscan",
    "fdbscan",
    "fn_dbscan",
    "fuzzy_border_dbscan",
    "fuzzy_core_dbscan",
    "fuzzy_dbscan",
    "gdbscan",
    "hdbscan",
    "install",
    "optics",
    "plot",
    "recut",
    "refresh",
    "report",
    "soft_dbscan",
    "st_dbscan",
    "suggest",
    "uninstall",
    "vdbscan",
    "vddbscan",
    "vmdbscan",
]
