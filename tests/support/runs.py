"""These helpers run any algorithm on a table, and read its result."""

from datetime import date

import numpy as np
import pytest

import pgdense
from benchmarks.data import city

CALL = "CALL pgdense.dbscan('t', output => 'r', eps => {}, min_points => 2, replace => true)"


TRIO = ["fuzzy_core_dbscan", "fuzzy_border_dbscan", "fuzzy_dbscan"]


ARGUMENTS = {
    "fuzzy_core_dbscan": {"eps": "2 km", "min_points_low": 3, "min_points_high": 9},
    "fuzzy_border_dbscan": {"eps_low": "1 km", "eps_high": "3 km", "min_points": 3},
    "fuzzy_dbscan": {"eps_high": "3 km", "min_points_high": 6},
    "fn_dbscan": {"eps": "2 km", "relative_cardinality": 0.05},
    "soft_dbscan": {"eps": "2 km", "max_iterations": 9},
    "fdbscan": {"eps": "2 km", "accuracy": "accuracy", "seed": 7},
    "st_dbscan": {"eps": "3 km", "time_eps": "2 days", "value_column": "w", "value_eps": 1},
    "dvbscan": {"eps": "2 km", "max_range": "infinity"},
    "vdbscan": {},
    "dmdbscan": {"eps": "1 km, 3 km"},
    "vmdbscan": {"eps": "2 km", "eta": 0.2},
    "vddbscan": {"eta": 0.2},
}


def on_every_server(cases, *chosen):
    """Mark the chosen cases of a slow test to run on each version of PostgreSQL."""
    assert all(case in cases for case in chosen)
    return [pytest.param(c, marks=pytest.mark.every_server) if c in chosen else c for c in cases]


def call(db, name, source="t", **arguments):
    return getattr(pgdense, name)(db.url, source, **{"output": "r", "replace": True} | arguments)


def everything(db, result="r"):
    has_shares = f"{result}_memberships" in db.tables()
    shares = has_shares and db.column(f"SELECT t::text FROM {result}_memberships t ORDER BY t")
    return db.contents(result), shares


def load_events(db, count=1500):
    rng = np.random.default_rng(0)
    columns = {
        "k": ("text", [f"k{n}" for n in rng.permutation(count + 1)]),
        "g": ("text", rng.choice(["a", None], count + 1)),
        "w": ("float8", rng.choice([0.5, 1, 2, None], count + 1, p=[0.3, 0.3, 0.39, 0.01])),
        "accuracy": ("real", rng.uniform(0, 500, count + 1).tolist()),
        "at": ("date", [date(2020, 1, int(day)) for day in rng.integers(1, 9, count + 1)]),
    }
    db.points([None, *(city(count) / 1e5 + [179.5, 60]).tolist()], 4326, **columns)
