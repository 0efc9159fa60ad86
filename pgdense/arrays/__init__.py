"""The algorithms on plain arrays, with no database."""

from pgdense.arrays.clustering import Clustering
from pgdense.arrays.crisp import dbscan, gdbscan, st_dbscan
from pgdense.arrays.fuzzy import (
    fdbscan,
    fn_dbscan,
    fuzzy_border_dbscan,
    fuzzy_core_dbscan,
    fuzzy_dbscan,
    soft_dbscan,
)
from pgdense.arrays.nested import ao_dbscan, eps_hdbscan, hdbscan, optics, suggest
from pgdense.arrays.varied import dmdbscan, dvbscan, vdbscan, vddbscan, vmdbscan

__all__ = [
    "Clustering",
    "ao_dbscan",
    "dbscan",
    "dmdbscan",
    "dvbscan",
    "eps_hdbscan",
    "fdbscan",
    "fn_dbscan",
    "fuzzy_border_dbscan",
    "fuzzy_core_dbscan",
    "fuzzy_dbscan",
    "gdbscan",
    "hdbscan",
    "optics",
    "soft_dbscan",
    "st_dbscan",
    "suggest",
    "vdbscan",
    "vddbscan",
    "vmdbscan",
]
