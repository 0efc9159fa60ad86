"""DBSCAN on points."""

import subprocess
import sys
from functools import partial

import numpy as np

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row, seconds, versus

COLUMNS = ("Work", "pgdense, s", "Peer, s", "Faster by", "Target")

# Linux keeps a child's ru_maxrss from before it ran exec, so the child reports its own peak.
PEAK = """
import re, sys, pgdense
pgdense.dbscan(sys.argv[1], sys.argv[2], output="ours", eps=sys.argv[3], min_points=10,
               memory=sys.argv[4])
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def ours(bench: Bench, table: str, eps: object, repeats: int = 5, **arguments: object) -> float:
    arguments = {"output": "ours", "eps": eps, "min_points": 10} | arguments
    return bench.seconds_to_write(
        partial(pgdense.dbscan, bench.url, table, **arguments), repeats=repeats
    )


def load_city(bench: Bench) -> None:
    """In UTM zone 33, where the plane is true to scale."""
    for table, count in (("city", 1_000_000), ("hamlet", 1000)):
        bench.load(table, data.city(count) + np.array([450_000, 5_000_000]), 32633)


def arrays(bench: Bench) -> None:
    from dbscan import DBSCAN

    heading("Arrays, city 1M, beside PyPI `dbscan`", *COLUMNS)
    points = data.city(1_000_000)
    for eps in (20, 50, 200):
        mine = seconds(partial(pgdense.arrays.dbscan, points, eps=eps, min_points=10), repeats=5)
        peer = seconds(partial(DBSCAN, points, eps=eps, min_samples=10), repeats=5)
        versus(f"eps {eps}", mine, peer, "2x, aiming at 4x")


def tables(bench: Bench) -> None:
    load_city(bench)
    heading("Table to table, city 1M, beside ST_ClusterDBSCAN", *COLUMNS)
    for eps, target in ((20, "5x"), (50, "10x"), (200, "50x")):
        once = {"repeats": 1} if eps == 200 else {}  # it takes minutes
        peer = bench.st_clusterdbscan("city", eps, **once)
        versus(f"Python, eps {eps}", ours(bench, "city", eps), peer, target)
        if eps == 50:
            command = f"dbscan city --output ours --eps {eps} --min-points 10 --db"
            run = partial(command_line, *command.split(), bench.url)
            versus(f"Whole CLI process, eps {eps}", bench.seconds_to_write(run), peer, "5x")


def real(bench: Bench) -> None:
    heading("Real data on the spheroid, beside ST_ClusterDBSCAN in degrees", *COLUMNS)
    bench.load("places", data.geonames_places(), 4326)
    bench.load("ships", np.vstack(data.ais_tracks()), 4326)
    for table, name, eps, degrees in (
        ("places", "GeoNames places", "11 km", 0.1),
        ("ships", "AIS positions", "500 m", 0.005),
    ):
        peer = bench.st_clusterdbscan(table, degrees)
        versus(f"{name}, {eps} ({degrees} deg)", ours(bench, table, eps), peer, "2.5x")


def small(bench: Bench) -> None:
    load_city(bench)
    heading("Small inputs", "Work", "Seconds", "Target")
    row(
        "1,000 rows from Python, connecting included",
        ours(bench, "hamlet", "2 km", 21),
        "about 0.05",
    )
    row("`pgdense --help`", seconds(partial(command_line, "--help")), "about 0.3")


def variants(bench: Bench) -> None:
    load_city(bench)
    bench.derive(
        "varied",
        "SELECT id, geom, (id % 100000)::int AS lot, 'lot ' || id % 100000 AS lot_name,"
        " id % 3 AS weight,"
        " ST_Transform(geom, 4326)::geography(Point, 4326) AS geog,"
        " ST_Transform(geom, 3857)::geometry(Point, 3857) AS mercator FROM city",
    )
    # Tight groups, so that each is a cluster with an outline and a row of its own.
    bench.derive(
        "stops",
        "SELECT id, id / 10 AS lot,"
        " ST_Point(450000 + id / 10 + id * id % 7, 5000000 + id % 10, 32633)"
        "::geometry(Point, 32633) AS geom FROM city",
    )
    heading("Other kinds of input, 1M rows at 50 m", "Input", "Seconds", "Of the plain run")
    plain = ours(bench, "varied", "50 m", geometry="geom")
    row("plain", plain, "1.0x")
    for name, table, arguments in (
        ("100,000 groups, integer", "varied", {"group_by": "lot"}),
        ("100,000 groups, text", "varied", {"group_by": "lot_name"}),
        ("100,000 groups, each a cluster", "stops", {"group_by": "lot"}),
        ("weights", "varied", {"weight": "weight"}),
        ("geography", "varied", {"geometry": "geog"}),
        ("Web Mercator, on the spheroid", "varied", {"geometry": "mercator"}),
        ("`memory => '50 MB'`, indexed", "city", {"memory": "50 MB"}),
    ):
        took = ours(bench, table, "50 m", 3, **{"geometry": "geom"} | arguments)
        row(name, took, f"{took / plain:.1f}x")


def memory(bench: Bench) -> None:
    load_city(bench)
    heading("Peak memory of the Python process", "Run", "MB")
    runs = [("hamlet", 50, "2 GB"), *(("city", eps, "2 GB") for eps in (20, 50, 200, 20_000))]
    for table, eps, budget in [*runs, ("city", 50, "50 MB")]:
        bench.drop("ours")
        command = [sys.executable, "-c", PEAK, bench.url, table, str(eps), budget]
        rows = "1,000 rows" if table == "hamlet" else "city 1M"
        row(f"{rows}, eps {eps}, memory {budget}", int(subprocess.check_output(command)))


def command_line(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "pgdense", *arguments], check=True, capture_output=True)


BENCHMARKS = (arrays, tables, real, small, variants, memory)
