"""Whether every algorithm, cut and outline keeps to a small `memory`, or refuses."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import psycopg

import pgdense
from benchmarks.harness import Bench, heading, row
from benchmarks.scale import megabytes_of
from benchmarks.variants import CALLS as VARIANTS
from benchmarks.variants import MEASURES
from pgdense.compute.budget import OverBudgetError

MEGABYTES = 64
ROWS = 400_000
SIDE = 22_000  # metres, which gives a row six others within 50 m
TABLES = ("uniform", "stacked")

_FEW = 2000
_PLAIN = {"eps": "50 m", "min_points": 8}
_TINY = {"eps": "15 m", "min_points": 1}
_WIDE = {"eps": "150 m", "min_points": 8}  # one cluster holds nearly all the rows
_CUTS = ("eom", "leaf", "parameter_change", "alpha_shape")
_OWN_SCHEMA = "-c search_path=results,public"
# A name that ends in one of these measures that, on the result of its call.
_AGAIN = {"refresh": pgdense.refresh, "recut": partial(pgdense.recut, min_cluster_size=7)}
CALLS = {
    "dbscan": _PLAIN,
    "dbscan, tiny clusters": _TINY,
    "dbscan, one cluster": _WIDE,
    "dbscan, concave": {"eps": "50 m", "min_points": 12, "outline": "concave"},
    "dbscan, one concave": _WIDE | {"outline": "concave"},
    "dbscan, one dissolve": _WIDE | {"outline": "dissolve"},
    "dbscan, text key and groups": _PLAIN | {"key": "name", "group_by": "kind"},
    "dbscan, refresh": _PLAIN,
    "dbscan, tiny clusters, refresh": _TINY,
    "optics, xi": {},
    "optics, eps": _PLAIN,
    "optics, recut": {},
    **{f"hdbscan, {cut}": {"cut": cut} for cut in _CUTS},
    "hdbscan, eps": _PLAIN,
    "hdbscan, recut": {},
    "hdbscan, refresh": {},
    **{f"eps_hdbscan, {cut}": {"eps": "50 m", "cut": cut} for cut in _CUTS},
    # At this min_points most rows are in clusters, and there are many of those.
    **{
        name: given | ({"min_points": 7} if "min_points" in given else {})
        for name, given in VARIANTS.items()
        if name != "eps_hdbscan"
    },
    "fuzzy_border_dbscan, far": {"eps_low": "15 m", "eps_high": "80 m", "min_points": 2},
    "suggest": {},
}


def load(bench: Bench) -> None:
    """Uniform rows on the plane; and in degrees, with three quarters of them in stacks."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, SIDE, (ROWS, 2))
    bench.load("even", points + np.array([490_000, 5_000_000]), 32633)
    popularity = rng.pareto(1.2, ROWS // 100) + 1
    stacks = rng.choice(len(popularity), ROWS * 3 // 4, p=popularity / popularity.sum())
    points[ROWS // 4 :] = points[stacks]
    bench.load("piled", rng.permutation(points) / 111_000, 4326)
    # The rows up to any `northward` have the density of them all.
    columns = f"id, geom, row_number() OVER (ORDER BY ST_Y(geom)) AS northward, {MEASURES}"
    columns += ", md5(id::text) AS name, 'kind ' || id % 2 AS kind"
    for table, plain in zip(TABLES, ("even", "piled"), strict=True):
        bench.derive(table, f"SELECT {columns} FROM {plain} ORDER BY id")
        bench.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
        bench.sql(f"CREATE INDEX ON {table} USING gist (geom)")


def _runs(db: psycopg.Connection, name: str, table: str) -> tuple[int, Callable, Callable]:
    """The most rows that the call accepts, which is its hardest case; a small run; and that one."""
    algorithm, memory = name.replace(",", " ").split()[0], f"{MEGABYTES} MB"
    run = partial(getattr(pgdense, algorithm), db, table, **CALLS[name], memory=memory)
    # suggest has no dry run, and accepts as many rows as optics does.
    sized = partial(pgdense.optics, db, table, memory=memory) if algorithm == "suggest" else run
    dry_run, rows = partial(sized, output="unwritten", dry_run=True), ROWS
    try:
        dry_run()
    except pgdense.ParameterError:
        rows = MEGABYTES * 2**20 * _FEW // dry_run(filter=f"northward <= {_FEW}").plan["memory"]
    small = partial(run, output="small", filter=f"northward <= {_FEW}")
    return rows, small, partial(run, output="large", filter=f"northward <= {rows}")


def _measure(url: str, name: str, table: str) -> None:
    with psycopg.connect(url, autocommit=True, options=_OWN_SCHEMA) as db:
        rows, small, large = _runs(db, name, table)
        if again := _AGAIN.get(name.split()[-1]):
            small, large = (
                partial(again, db, result, memory=f"{MEGABYTES} MB")
                for result in ("small", "large")
            )
        small()  # loads all that an idle process has
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
        idle, verdict = megabytes_of("self", "VmHWM"), ""
        try:
            large()
        except OverBudgetError as refusal:
            verdict = ", refuses for " + refusal.hint.split("'")[1]
    peak = megabytes_of("self", "VmHWM") - idle
    print(f"{rows:,} | {peak}{verdict}{' OVER' * (peak > MEGABYTES)}")


def measure(url: str, name: str, table: str, may_compile: bool = True) -> str:
    """In a process of its own, and once more if that had to compile."""
    with psycopg.connect(url, autocommit=True, options=_OWN_SCHEMA) as db:
        db.execute("DROP SCHEMA IF EXISTS results CASCADE; CREATE SCHEMA results")
        if name.split()[-1] in _AGAIN:
            for run in _runs(db, name, table)[1:]:
                run()
    command = [sys.executable, "-m", "benchmarks.budgets", url, name, table]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode:
        raise RuntimeError(outcome.stderr)
    if may_compile and "Compiling" in outcome.stderr:
        return measure(url, name, table, may_compile=False)
    return outcome.stdout.strip()


def budgets(bench: Bench) -> None:
    load(bench)
    title = f"Peak above idle with memory at {MEGABYTES} MB"
    heading(title, "Run", "Uniform: rows", "MB", "Stacked: rows", "MB")
    for name in CALLS:
        row(name, *(measure(bench.url, name, table) for table in TABLES))


BENCHMARKS = (budgets,)

if __name__ == "__main__":
    _measure(*sys.argv[1:])
