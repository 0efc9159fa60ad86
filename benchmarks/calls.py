"""CALL from SQL, in the server and by a worker."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pgdense
from benchmarks.harness import Bench, heading, row, versus
from benchmarks.points import COLUMNS, load_city
from pgdense.embedded.server import EmbeddedServer

CALL = "CALL pgdense.dbscan('{}', output => 'ours', eps => {}, min_points => 10)"


@contextmanager
def both_runners(bench: Bench) -> Iterator[None]:
    python = None if "PGDENSE_BENCH_DB" in os.environ else EmbeddedServer().interpreter()
    pgdense.install(bench.url, runner="server", python=python)
    command = [sys.executable, "-m", "pgdense", "worker", "--db", bench.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert any("Serving" in line for line in worker.stderr)
            yield
        finally:
            worker.terminate()


def calls(bench: Bench) -> None:
    load_city(bench)
    peer = bench.st_clusterdbscan("city", 50)
    large, small = {}, {}
    with both_runners(bench):
        for runner in ("server", "worker"):
            bench.sql(f"SET pgdense.runner = {runner}")
            large[runner] = bench.seconds_to_write(
                partial(bench.sql, CALL.format("city", 50)), repeats=5
            )
            small[runner] = bench.seconds_to_write(
                partial(bench.sql, CALL.format("hamlet", 2000)), repeats=21
            )
    heading("CALL on city 1M at eps 50, beside ST_ClusterDBSCAN", *COLUMNS)
    versus("In the server", large["server"], peer, "7x")
    versus("By a worker", large["worker"], peer, "7x")
    heading("A repeated CALL on 1,000 rows", "Work", "Seconds", "Target")
    row("In the server", small["server"], "about 0.05")
    row("By a worker", small["worker"], "under 0.3")


BENCHMARKS = (calls,)
