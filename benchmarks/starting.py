"""Whole processes of the `pgdense` command, with and without compiled kernels."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import shapely

from benchmarks.data import ais_tracks, geonames_places
from benchmarks.harness import Bench, heading, row, seconds
from pgdense.compute.cache_directory import SHARED
from pgdense.embedded.programs import POSTGRESQL, fetch
from pgdense.embedded.server import EmbeddedServer


def command(cache: str | None, *arguments: str, **variables: str) -> None:
    """Run a command on a cache of kernels, which is by default a new one."""
    with tempfile.TemporaryDirectory() as empty:
        subprocess.run(
            [sys.executable, "-m", "pgdense", *arguments],
            env=os.environ | {"NUMBA_CACHE_DIR": cache or empty, **variables},
            cwd=empty,
            capture_output=True,
            check=True,
        )


def demo_seconds() -> float:
    """The demo makes a new server from the programs that are there, and so downloads nothing."""
    usual = EmbeddedServer()
    fetch(POSTGRESQL, usual.programs)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        home.chmod(0o755)
        for programs in (usual.programs, *usual.home.glob("python-*")):
            (home / programs.name).symlink_to(programs)
        try:
            return seconds(partial(command, None, "demo", PGDENSE_HOME=folder), False, 1)
        finally:
            EmbeddedServer(home).stop()


def starting(bench: Bench) -> None:
    if SHARED.exists():
        sys.exit(f"No run is cold while {SHARED} is there.")
    places = geonames_places()
    bench.load("some_places", places[:: len(places) // 52_000][:52_000], 4326)
    tracks = [shapely.LineString(track) for track in ais_tracks() if len(track) > 1]
    bench.load("some_tracks", shapely.simplify(tracks, 1e-3), 4326)

    def dbscan(table: str, eps: str, cache: str | None, repeats: int) -> float:
        arguments = ["dbscan", table, "--output=ours", f"--eps={eps}", "--min-points=10"]
        work = partial(command, cache, *arguments, PGDENSE_DB=bench.url)
        return bench.seconds_to_write(work, warm_up=False, repeats=repeats)

    heading("A whole process of the command", "Work", "Seconds")
    row("dbscan on 52,000 GeoNames places, cold", dbscan("some_places", "25km", None, 3))
    row("dbscan on AIS tracks, cold", dbscan("some_tracks", "100m", None, 3))
    row("demo, cold, less its download", demo_seconds())
    with tempfile.TemporaryDirectory() as cache:
        row("compile", seconds(partial(command, cache, "compile"), False, 1))
        row("dbscan on those places after compile", dbscan("some_places", "25km", cache, 9))


BENCHMARKS = (starting,)
