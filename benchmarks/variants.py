"""The algorithms that have no peer of their own."""

from functools import partial

import numpy as np

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row
from benchmarks.points import load_city

# Thirty days of times, values from 0 to 4, and accuracies from 2 to 30 m with most under 10.
MEASURES = (
    "timestamptz '2025-01-01' + abs(hashint8(id) % 43200) * interval '1 minute' AS at,"
    " abs(hashint8(id + 1) % 4000) / 1000.0::float8 AS level,"
    " 2 + 28 * (abs(hashint8(id + 2) % 1000) / 1000.0::float8) ^ 3 AS accuracy"
)
_PLAIN = {"eps": "50 m", "min_points": 10}
_COUNTS = {"min_points_low": 5, "min_points_high": 15}
CALLS = {
    "gdbscan": {"predicate": "ST_Intersects", "min_weight": 2},
    "eps_hdbscan": {"eps": "50 m", "min_cluster_size": 50},
    "ao_dbscan": {},
    "fuzzy_core_dbscan": {"eps": "50 m", **_COUNTS},
    "fuzzy_border_dbscan": {"eps_low": "25 m", "eps_high": "50 m", "min_points": 10},
    "fuzzy_dbscan": {"eps_low": "25 m", "eps_high": "50 m", **_COUNTS},
    "st_dbscan": _PLAIN | {"time_eps": "3 days"},
    "st_dbscan with delta": _PLAIN | {"time_eps": "3 days", "value_column": "level", "delta": 1},
    "fn_dbscan": {"eps": "50 m", "min_cardinality": 5},
    "fn_dbscan, relative": {"eps": "50 m", "relative_cardinality": 0.002},
    "soft_dbscan": _PLAIN,
    "fdbscan": _PLAIN | {"accuracy": "accuracy"},
    "dvbscan": _PLAIN,
    "vdbscan": {"min_points": 10},
    "dmdbscan": {"min_points": 10},
    "vmdbscan": _PLAIN,
    "vddbscan": {"min_points": 10},
}


def time_call(bench: Bench, name: str, table: str, repeats: int = 3, **arguments: object) -> float:
    function = getattr(pgdense, name.replace(",", " ").split()[0])
    call = partial(function, bench.url, table, output="ours", **arguments)
    return bench.seconds_to_write(call, repeats=repeats, warm_up=repeats > 1)


def families(bench: Bench) -> None:
    load_city(bench)
    bench.derive("events", f"SELECT id, geom, {MEASURES} FROM city")
    peer = bench.st_clusterdbscan("city", 50)
    title = f"Table to table, city 1M, beside plain ST_ClusterDBSCAN at eps 50 ({peer:.3g} s)"
    heading(title, "Algorithm", "Seconds", "Faster by", "Target")
    for name, arguments in CALLS.items():
        took = time_call(bench, name, "events", **arguments)
        target = "4x" if name.startswith("fuzzy") or name == "st_dbscan" else "1x"
        row(name, took, f"{peer / took:.1f}x", target)


def tenfold(bench: Bench) -> None:
    """Ten cities side by side have the density of one."""
    town = data.city(300_000) * 0.3**0.5 + np.array([400_000, 5_000_000])
    bench.load("town", town, 32633)
    shifts = np.array([(x, y) for x in range(2) for y in range(5)]) * 70_000
    bench.load("towns", (town + shifts[:, None]).reshape(-1, 2), 32633)
    for table in ("town", "towns"):
        bench.derive(f"{table}_events", f"SELECT id, geom, {MEASURES} FROM {table}")
    heading(
        "Ten times the rows at the density of city 1M", "Algorithm", "300k, s", "3M, s", "Times"
    )
    for name, arguments in CALLS.items():
        small = time_call(bench, name, "town_events", memory="8 GB", **arguments)
        large = time_call(bench, name, "towns_events", 1, memory="8 GB", **arguments)
        row(name, small, large, f"{large / small:.1f}")


def ships(bench: Bench) -> None:
    lonlat, times = data.ais_positions()
    bench.load("ships", lonlat, 4326)
    bench.connection.execute(
        "CREATE TABLE fixes AS SELECT id, geom, at FROM ships"
        " JOIN unnest(%s::timestamp[]) WITH ORDINALITY AS t(at, n) ON id = n - 1",
        [times],
    )
    heading(f"st_dbscan on {len(times):,} AIS positions, on the spheroid", "Work", "Seconds")
    for span in ("10 minutes", "1 day"):
        took = time_call(bench, "st_dbscan", "fixes", eps="500 m", time_eps=span, min_points=10)
        row(f"500 m and {span}", took)
    row("plain ST_ClusterDBSCAN at 0.005 deg", bench.st_clusterdbscan("ships", 0.005))


BENCHMARKS = (families, tenfold, ships)
