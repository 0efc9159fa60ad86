"""OPTICS and HDBSCAN."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pgdense
from benchmarks import data, slow_strategies
from benchmarks.harness import Bench, heading, row, seconds, versus
from benchmarks.objects import EXPERIMENT, compare, integrated_cost, track_setting
from benchmarks.points import COLUMNS, load_city
from benchmarks.slow_strategies import Cost
from pgdense.embedded.programs import fetch
from pgdense.embedded.server import default_home
from pgdense.neighbours.metrics import SHAPE_METRICS, shape_metric

R_OPTICS = """
given <- commandArgs(TRUE)
x <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), ncol = 2, byrow = TRUE)
seconds <- function(rule, bucket) system.time(dbscan::optics(
    x, eps = as.numeric(given[2]), minPts = 10, splitRule = rule, bucketSize = bucket
))[["elapsed"]]
invisible(loadNamespace("dbscan"))
times <- sapply(given[-(1:3)], \\(rule) median(replicate(as.numeric(given[3]), seconds(rule, 30))))
cat(min(times))
"""


def r_optics(points: np.ndarray, max_eps: float, repeats: int = 1) -> float:
    """R's seconds. Where a run is short enough to repeat, it takes the better of two trees."""
    prefix = default_home() / "r"
    fetch(["r-dbscan"], prefix)
    with tempfile.TemporaryDirectory() as folder:
        points.tofile(path := Path(folder, "points"))
        given = [path, str(max_eps), str(repeats), "STD", *["SUGGEST"] * (repeats > 1)]
        return float(subprocess.check_output([prefix / "bin/Rscript", "-e", R_OPTICS, *given]))


def optics(bench: Bench) -> None:
    heading("OPTICS on arrays, beside R's `dbscan::optics`", *COLUMNS)
    small, large = data.city(100_000), data.city(1_000_000)
    run = partial(pgdense.arrays.optics, min_points=10)
    peer = r_optics(small, 500)
    versus("city 100k, max_eps 500", seconds(partial(run, small, max_eps=500)), peer, "20x")
    versus(
        "city 1M, max_eps 50", seconds(partial(run, large, max_eps=50)), r_optics(large, 50), "20x"
    )
    versus("city 1M, no max_eps, beside R's 100k", seconds(partial(run, large)), peer, "1x")


def sparse_optics(bench: Bench) -> None:
    heading("OPTICS on sparse and real data, beside R's `dbscan::optics`", *COLUMNS)
    run = partial(pgdense.arrays.optics, min_points=10)
    for name, points, max_eps in (
        ("GeoNames", data.geonames_places(), 0.2),
        ("AIS", data.ais_positions()[0], 0.005),
        ("city 1M", data.city(1_000_000), 10),
    ):
        ours, peer = seconds(partial(run, points, max_eps=max_eps)), r_optics(points, max_eps, 3)
        versus(f"{name}, max_eps {max_eps}", ours, peer, "4x")
        if name == "AIS":  # R does not look for the spacing of stacks
            ours = seconds(partial(run, points, max_eps=max_eps, min_eps=0))
            versus(f"{name}, max_eps {max_eps}, min_eps 0", ours, peer, "")


def hdbscan(bench: Bench) -> None:
    from hdbscan_rs import HDBSCAN

    heading("HDBSCAN on arrays, beside `hdbscan-rs`", *COLUMNS)
    points = data.city(1_000_000)
    ours = seconds(partial(pgdense.arrays.hdbscan, points, min_points=10, min_cluster_size=50))
    peer = seconds(partial(HDBSCAN(min_cluster_size=50, min_samples=10).fit_predict, points))
    versus("city 1M, min_cluster_size 50", ours, peer, "2x")


def nested_tables(bench: Bench) -> None:
    load_city(bench)
    heading("Table to table, city 1M", "Work", "Seconds", "More than on arrays", "Target")
    points = data.city(1_000_000)
    for name, arguments, change in (
        ("optics", {"max_eps": 50}, {"xi": 0.1}),
        ("hdbscan", {"min_cluster_size": 50}, {"cut": "leaf"}),
    ):
        arguments = arguments | {"min_points": 10}
        alone = seconds(partial(getattr(pgdense.arrays, name), points, **arguments))
        run = partial(getattr(pgdense, name), bench.url, "city", output="ours", **arguments)
        whole = bench.seconds_to_write(run)
        row(name, whole, whole - alone, "at most 2")
        row(
            f"recut of {name}",
            seconds(partial(pgdense.recut, bench.url, "ours", **change), False, 1),
            "",
            "",
        )


def track_optics(bench: Bench) -> None:
    eps = 0.05
    figures, candidates, filtering = track_setting(bench, eps)
    for name in ("hausdorff", "frechet"):
        arguments = {"output": "ours", "max_eps": f"{eps} deg", "metric": name}
        run = partial(pgdense.optics, bench.connection, "tracks", **arguments)
        metric = shape_metric(SHAPE_METRICS[name], figures)
        refined = slow_strategies.refine(metric, candidates, eps, stop_early=False)
        heading(f"OPTICS on 1,395 ship tracks, {name}, max_eps {eps} deg", *EXPERIMENT)
        compare(
            integrated_cost(bench, run),
            ST_DWithin_then_refine=Cost(filtering + refined.seconds, refined.exact_distances),
            full_scan=slow_strategies.full_scan(metric, eps, 20_000, stop_early=False),
        )


BENCHMARKS = (optics, sparse_optics, hdbscan, nested_tables, track_optics)
