"""Save the labels of a large result as files."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pgdense
from benchmarks.harness import Bench, heading, row
from benchmarks.points import load_city

# A process started from this one would report this one's peak memory as its own.
_LAUNCHER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
    " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def exports(bench: Bench) -> None:
    load_city(bench)
    heading("`pgdense export` of City's labels, with their points", "File", "Rows", "Seconds", "MB")
    for rows in (250_000, 1_000_000):
        bench.drop("ours")
        pgdense.dbscan(bench.url, "city", output="ours", eps=50, filter=f"id < {rows}")
        bench.sql("VACUUM ANALYZE ours")
        for suffix in ("csv", "gpkg", "geojson"):
            with tempfile.TemporaryDirectory() as folder:
                command = ["-m", "pgdense", "export", "ours", "--table", "labels", "--to"]
                started = time.perf_counter()
                peak = subprocess.check_output(
                    [
                        sys.executable,
                        "-c",
                        _LAUNCHER,
                        sys.executable,
                        *command,
                        Path(folder, f"ours.{suffix}"),
                    ],
                    env=os.environ | {"PGDENSE_DB": bench.url},
                )
                megabytes = int(peak) // (2**20 if sys.platform == "darwin" else 2**10)
                row(suffix, f"{rows:,}", time.perf_counter() - started, megabytes)


BENCHMARKS = (exports,)
