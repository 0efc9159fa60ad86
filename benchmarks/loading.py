"""`pgdense load` is compared with ogr2ogr, each as a whole process."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyogrio
import shapely

from benchmarks.data import city
from benchmarks.harness import REPEATS, Bench, heading, row

# A child starts with the peak of the process that made it, so a small one goes in between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""
_OURS = (sys.executable, "-m", "pgdense", "load")
_CSV_OPTIONS = ("X_POSSIBLE_NAMES=lon", "Y_POSSIBLE_NAMES=lat", "AUTODETECT_TYPE=YES")


def write_file(path: Path, rows: int) -> None:
    """Write points with an id, a name, a day and a number."""
    rng, ids = np.random.default_rng(0), np.arange(1, rows + 1)
    places = (city(rows) / 100_000 + [8, 47]).round(6)
    table = pa.table(
        {
            "id": ids,
            "name": pa.array([f"place {number}" for number in ids.tolist()]),
            "day": np.datetime64("2024-01-01") + rng.integers(0, 365, rows),
            "amount": rng.uniform(0, 500, rows).round(2),
        }
    )
    if path.suffix == ".csv":
        table = table.append_column("lon", [places[:, 0]]).append_column("lat", [places[:, 1]])
        pyarrow.csv.write_csv(table, path)
        return
    table = table.append_column("geom", pa.array(shapely.to_wkb(shapely.points(places))))
    layout = {"geometry_name": "geom", "geometry_type": "Point", "crs": "EPSG:4326"}
    unindexed = {"SPATIAL_INDEX": "NO"} if path.suffix == ".gpkg" else {}
    pyogrio.write_arrow(table, path, layer_options=unindexed, **layout)


def measure(*command: object) -> tuple[float, int]:
    """Return the seconds and the peak megabytes of a command."""
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, command)])
    return time.perf_counter() - started, int(peak)


def ours(bench: Bench, path: Path) -> tuple[float, int]:
    bench.sql("DROP TABLE IF EXISTS ours")
    return measure(*_OURS, path, "--table=ours", f"--db={bench.url}")


def ogr2ogr(bench: Bench, path: Path) -> tuple[float, int]:
    """It makes the same table: typed columns, a key and a spatial index."""
    bench.sql("DROP TABLE IF EXISTS peer")
    command = ["ogr2ogr", "-f", "PostgreSQL", f"PG:{bench.url}", path, "-nln", "peer"]
    command += ["--config", "PG_USE_COPY", "YES", "-gt", "unlimited", "-lco", "FID=id"]
    if path.suffix == ".csv":
        command += ["-a_srs", "EPSG:4326", *(part for o in _CSV_OPTIONS for part in ("-oo", o))]
    # Without the index it is quicker, so it gets one afterwards, as ours does.
    seconds, peak = measure(*command, "-lco", "SPATIAL_INDEX=NONE", "-lco", "GEOMETRY_NAME=geom")
    started = time.perf_counter()
    bench.sql("CREATE INDEX ON peer USING gist (geom); ANALYZE peer")
    return seconds + time.perf_counter() - started, peak


def loading(bench: Bench) -> None:
    if not shutil.which("ogr2ogr"):
        sys.exit("This needs ogr2ogr, which Debian has in gdal-bin.")
    heading("Loading 1M points", "File", "Ours, s", "ogr2ogr, s", "Ours / ogr2ogr", "Target")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("points.csv", "points.gpkg"):
            write_file(path := Path(folder, name), 1_000_000)
            turns = [(ours(bench, path)[0], ogr2ogr(bench, path)[0]) for _ in range(REPEATS)]
            mine, theirs = np.median(turns, axis=0)
            row(name, mine, theirs, mine / theirs, "at most 1.5")


def loading_memory(bench: Bench) -> None:
    heading("The peak memory of load", "File", "1M rows, MB", "3M rows, MB")
    for name in ("points.csv", "points.gpkg"):
        peaks = []
        for rows in (1_000_000, 3_000_000):
            with tempfile.TemporaryDirectory() as folder:
                write_file(path := Path(folder, name), rows)
                peaks.append(ours(bench, path)[1])
        row(name, *peaks)


BENCHMARKS = (loading, loading_memory)
