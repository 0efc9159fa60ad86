"""Sources that outgrow the budget."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psycopg

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row
from benchmarks.points import load_city

ORIGIN = np.array([450_000, 5_000_000])


def peaks(bench: Bench, table: str, output: str, eps: float, memory: str) -> tuple[float, ...]:
    """In a process of its own: seconds, blocks, its MB above idle, and the backend's own MB."""
    bench.drop(output)
    command = [sys.executable, "-m", "benchmarks.scale", bench.url, table, output, str(eps), memory]
    return tuple(map(float, subprocess.check_output(command).split()))


def megabytes_of(pid: object, field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def _measure(url: str, table: str, output: str, eps: str, memory: str) -> None:
    with psycopg.connect(url, autocommit=True) as db:
        run = partial(pgdense.dbscan, db, min_points=10)
        # This loads all that an idle process has.
        run("hamlet", output="pg_temp.warm", eps=2000, memory="50 kB")
        idle = megabytes_of("self", "VmHWM")
        made = run(table, output=output, eps=eps, memory=memory)
        backend = db.info.backend_pid
        private = megabytes_of(backend, "VmHWM") - megabytes_of(backend, "RssShmem")
    print(
        made.timings["total"], made.counts["blocks"], megabytes_of("self", "VmHWM") - idle, private
    )


COLUMNS = ("Run", "Seconds", "Blocks", "Client above idle, MB", "Backend, MB")


def _report(name: str, runs: list[tuple[float, ...]]) -> float:
    took, *others = np.median(runs, axis=0).tolist()
    row(name, took, *map(round, others))
    return took


def budget(bench: Bench) -> None:
    load_city(bench)
    bench.load("city10", data.city(10_000_000) + ORIGIN, 32633)
    heading("City 10M at eps 10", *COLUMNS)
    whole = _report("one block", [peaks(bench, "city10", "whole", 10, "4 GB") for _ in range(3)])
    ours = _report("256 MB", [peaks(bench, "city10", "ours", 10, "256 MB") for _ in range(3)])
    differing = sum(
        bench.sql(f"SELECT count(*) FROM (TABLE ours{part} EXCEPT TABLE whole{part}) t").fetchone()[
            0
        ]
        for part in ("", "_clusters")
    )
    peer = bench.st_clusterdbscan("city10", 10, repeats=1)
    row("ST_ClusterDBSCAN, once", peer, "", "", "")
    print(
        f"\nIn blocks it takes {ours / whole:.2f} times as long, is {peer / ours:.1f}x faster than"
        f" the peer, and differs in {differing} rows."
    )


def fifty_million(bench: Bench) -> None:
    load_city(bench)
    bench.load("city50", data.city(50_000_000) + ORIGIN, 32633)
    heading("City 50M at eps 5, once", *COLUMNS)
    _report("256 MB", [peaks(bench, "city50", "ours", 5, "256 MB")])


def dask(bench: Bench) -> None:
    from distributed import Client, LocalCluster

    bench.load("city10", data.city(10_000_000) + ORIGIN, 32633)
    heading(
        "City 10M at eps 10 and 256 MB, by step",
        "Run",
        "Seconds",
        "Plan",
        "Blocks and summaries",
        "Write",
    )
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        for name, scheduler in (("one process", None), ("two Dask workers", client)):
            arguments = {"eps": 10, "min_points": 10, "memory": "256 MB", "scheduler": scheduler}
            runs = []
            for _ in range(3):
                bench.drop("ours")
                runs.append(pgdense.dbscan(bench.url, "city10", output="ours", **arguments).timings)
            total, plan, write = (
                np.median([t[s] for t in runs]) for s in ("total", "plan", "write")
            )
            row(name, total, plan, total - plan - write, write)


BENCHMARKS = (budget, fifty_million, dask)

if __name__ == "__main__":
    _measure(*sys.argv[1:])
