"""Dissolved and concave outlines."""

from functools import partial

import numpy as np

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row, seconds
from pgdense.cli import demo

COLUMNS = (
    "Work",
    "pgdense, s",
    "Of that, to summarise",
    "Peer, s",
    "Faster by",
    "Vertices",
    "Peer's",
    "Target",
)
UTM_ORIGIN = np.array([450_000, 5_000_000])


def outlines(bench: Bench) -> None:
    """The peer is given the labels, and only draws."""
    rng = np.random.default_rng(0)
    demo.load_places(bench.url)
    bench.load("crowd", rng.uniform(0, 2000, (100_000, 2)) + UTM_ORIGIN, 32633)
    corners = np.indices((100, 100)).reshape(2, -1).T.repeat(5, axis=0) * 500
    bench.load("fives", corners + rng.uniform(0, 30, corners.shape) + UTM_ORIGIN, 32633)
    bench.load("ships", np.vstack(data.ais_tracks()), 4326)
    # Each has its eps and min_points, and half of eps in its coordinates.
    inputs = (
        ("The demo's towns, 25 km", demo.TABLE, "25 km", 8, 0.1125),
        ("The demo's towns, 100 km", demo.TABLE, "100 km", 8, 0.45),
        ("AIS positions, 500 m", "ships", "500 m", 10, 0.00225),
        ("One cluster of 100,000 points", "crowd", 20, 5, 10),
        ("10,000 clusters of 5 points", "fives", 15, 2, 7.5),
    )
    heading("`dissolve`, beside ST_Union of ST_Buffer with 16 sides", *COLUMNS)
    for name, table, eps, min_points, radius in inputs:
        call = partial(pgdense.dbscan, bench.url, table, eps=eps, min_points=min_points)
        _compare(
            bench,
            name,
            partial(call, outline="dissolve"),
            f"ST_Union(ST_Buffer(geom, {radius}, 4))",
        )
    heading("`concave`, beside ST_ConcaveHull at 0.1", *COLUMNS)
    for name, table, eps, min_points, _ in inputs:
        call = partial(pgdense.dbscan, bench.url, table, eps=eps, min_points=min_points)
        _compare(
            bench, name, partial(call, outline="concave"), "ST_ConcaveHull(ST_Collect(geom), 0.1)"
        )


def _compare(bench: Bench, name: str, call: partial, outline: str) -> None:
    runs = []
    ours = bench.seconds_to_write(lambda: runs.append(call(output="ours")))
    drawing = float(np.median([run.timings["summarise"] for run in runs[1:]]))
    statement = (
        f"CREATE TABLE peer AS SELECT cluster_id, {outline} AS outline"
        f" FROM {call.args[1]} JOIN ours USING (id) WHERE cluster_id IS NOT NULL GROUP BY 1"
    )
    bench.sql("SET work_mem = '1GB'")
    drop = partial(bench.sql, "DROP TABLE IF EXISTS peer")
    peer = seconds(partial(bench.sql, statement), warm_up=False, before=drop)
    bench.sql("RESET work_mem")
    vertices = (
        bench.sql(f"SELECT sum(ST_NPoints(outline)) FROM {table}").fetchone()[0]
        for table in ("ours_clusters", "peer")
    )
    is_whole = call.keywords["outline"] == "dissolve"
    ratio, target = (peer / ours, "1x") if is_whole else (peer / drawing, "1x, to summarise")
    row(name, ours, drawing, peer, f"{ratio:.1f}x", *vertices, target)


BENCHMARKS = (outlines,)
