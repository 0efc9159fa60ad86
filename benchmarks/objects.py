"""Polygons and tracks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import psycopg
import shapely

import pgdense
from benchmarks import data, slow_strategies
from benchmarks.harness import Bench, heading, row, seconds, versus
from benchmarks.points import COLUMNS, ours
from benchmarks.slow_strategies import Cost
from pgdense.compute.pool import Pool
from pgdense.compute.store import Store
from pgdense.geometry.prepared import PreparedShapes, prepare_shapes
from pgdense.geometry.shapes import from_geometries
from pgdense.neighbours.metrics import SHAPE_METRICS, shape_metric

PATIENCE = 100  # seconds
EXPERIMENT = ("Strategy", "Seconds", "Exact distances", "Integrated is faster by")


def land(bench: Bench) -> None:
    bench.load("land", data.gshhg_land(), 4326)
    heading("GSHHG land polygons, min_points 4", *COLUMNS)
    plane, spheroid = (ours(bench, "land", eps, min_points=4) for eps in ("0.1 deg", "10 km"))
    bench.sql(f"SET statement_timeout = '{PATIENCE} s'")
    try:
        versus(
            "0.1 deg, beside ST_ClusterDBSCAN", plane, bench.st_clusterdbscan("land", 0.1, 4), "20x"
        )
    except psycopg.errors.QueryCanceled:
        row(
            "0.1 deg, beside ST_ClusterDBSCAN",
            plane,
            f"over {PATIENCE}",
            f"over {PATIENCE / plane:.0f}x",
            "20x",
        )
    bench.sql("RESET statement_timeout")
    row(
        "10 km on the spheroid",
        spheroid,
        "",
        f"{spheroid / plane:.1f} times as long as the plane",
        "at most 3",
    )


def polygons(bench: Bench) -> None:
    centres = shapely.points(data.city(100_000) + np.array([450_000, 5_000_000]))
    bench.load("discs", shapely.buffer(centres, 20, quad_segs=8), 32633)
    heading("100,000 polygons of 33 vertices, beside ST_ClusterDBSCAN", *COLUMNS)
    versus(
        "radius 20, eps 100", ours(bench, "discs", 100), bench.st_clusterdbscan("discs", 100), "2x"
    )


def integrated_cost(bench: Bench, run: Callable[..., pgdense.Run]) -> Cost:
    return Cost(bench.seconds_to_write(run, repeats=5), run(replace=True).exact_distances)


def compare(integrated: Cost, **others: Cost) -> None:
    row("integrated", integrated.seconds, f"{integrated.exact_distances:,}", "")
    for name, cost in others.items():
        ratio = f"{cost.seconds / integrated.seconds:.1f}x"
        row(
            name.replace("_", " ").replace("ST D", "ST_D"),
            cost.seconds,
            f"{cost.exact_distances:,}",
            ratio,
        )


def track_setting(bench: Bench, eps: float) -> tuple[PreparedShapes, np.ndarray, float]:
    """Load the tracks. Returns them, the pairs that ST_DWithin lets through, and its seconds."""
    lines = np.array(
        [shapely.LineString(np.vstack([t, t])[: max(len(t), 2)]) for t in data.ais_tracks()]
    )
    bench.load("tracks", lines, 4326)
    with Pool() as pool:
        prepared = prepare_shapes(from_geometries(lines), None, Store(), pool)
    join = f"tracks a JOIN tracks b ON a.id < b.id AND ST_DWithin(a.geom, b.geom, {eps})"
    query = partial(bench.sql, f"SELECT a.id, b.id FROM {join}")
    return prepared, np.array(query().fetchall()), seconds(query)


def tracks(bench: Bench) -> None:
    """All on one open connection. The slow strategies neither read, expand nor write."""
    eps = 0.05
    prepared, candidates, filtering = track_setting(bench, eps)
    for name in ("hausdorff", "frechet"):
        arguments = {
            "output": "ours",
            "eps": f"{eps} deg",
            "min_points": 5,
            "metric": name,
        }
        run = partial(pgdense.dbscan, bench.connection, "tracks", **arguments)
        metric = shape_metric(SHAPE_METRICS[name], prepared)
        refined = slow_strategies.refine(metric, candidates, eps, stop_early=False)
        early = slow_strategies.refine(metric, candidates, eps)
        heading(f"1,395 ship tracks, {name}, eps {eps} deg, min_points 5", *EXPERIMENT)
        compare(
            integrated_cost(bench, run),
            ST_DWithin_then_refine=Cost(filtering + refined.seconds, refined.exact_distances),
            the_same_stopping_early=Cost(filtering + early.seconds, early.exact_distances),
            full_scan=slow_strategies.full_scan(metric, eps, 20_000, stop_early=False),
            full_scan_stopping_early=slow_strategies.full_scan(metric, eps, 200_000),
        )
        row(
            "integrated, on the spheroid at 5 km",
            bench.seconds_to_write(partial(run, eps="5 km")),
            "",
            "",
        )


BENCHMARKS = (land, polygons, tracks)
