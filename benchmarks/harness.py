"""Loading, timing and printing, shared by the benchmarks."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import psycopg
import shapely
from psycopg.conninfo import make_conninfo

from pgdense.embedded.server import EmbeddedServer
from pgdense.spec.tables import PARTS

REPEATS = 3


class Bench:
    def __init__(self, url: str) -> None:
        self.url = url
        self.connection = psycopg.connect(url, autocommit=True)

    def sql(self, statement: str) -> psycopg.Cursor:
        return self.connection.execute(statement)

    def load(self, table: str, geometries: np.ndarray, srid: int) -> None:
        """An indexed table of coordinates or shapely geometries, unless it is there already."""
        if self.sql(f"SELECT to_regclass('{table}')").fetchone()[0]:
            return
        kind = geometries[0].geom_type if geometries.dtype == object else "Point"
        self.sql(f"CREATE TABLE {table} (id bigint, geom geometry({kind}, {srid}))")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for first in range(0, len(geometries), 500_000):
                some = geometries[first : first + 500_000]
                shapes = shapely.set_srid(
                    some if some.dtype == object else shapely.points(some), srid
                )
                texts = shapely.to_wkb(shapes, hex=True, include_srid=True)
                copy.write("".join(f"{key}\t{text}\n" for key, text in enumerate(texts, first)))
        self.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
        self.sql(f"CREATE INDEX ON {table} USING gist (geom)")
        self.sql(f"VACUUM ANALYZE {table}")

    def derive(self, table: str, query: str) -> None:
        self.sql(f"CREATE TABLE IF NOT EXISTS {table} AS {query}")
        self.sql(f"VACUUM ANALYZE {table}")

    def drop(self, output: str) -> None:
        self.sql(
            f"DROP TABLE IF EXISTS {', '.join(output + table.suffix for table in PARTS.values())}"
        )

    def seconds_to_write(
        self, work: Callable[[], object], warm_up: bool = True, repeats: int = REPEATS
    ) -> float:
        """The median time of a call whose output, `ours`, is new each time."""
        return seconds(work, warm_up, repeats, before=lambda: self.drop("ours"))

    @cache  # noqa: B019
    def st_clusterdbscan(
        self, table: str, eps: float, min_points: int = 10, repeats: int = REPEATS
    ) -> float:
        """The peer's seconds, into a table with no key and no cluster summaries."""
        self.sql("SET work_mem = '1GB'")

        def run() -> None:
            self.sql("DROP TABLE IF EXISTS peer")
            self.sql(
                f"CREATE TABLE peer AS SELECT id, ST_ClusterDBSCAN(geom, {eps}, {min_points})"
                f" OVER () FROM {table}"
            )

        try:
            return seconds(run, warm_up=False, repeats=repeats)
        finally:
            self.sql("RESET work_mem")


@contextmanager
def bench_database() -> Iterator[Bench]:
    """A database of its own, on PGDENSE_BENCH_DB's server or else on the embedded one."""
    url = os.environ.get("PGDENSE_BENCH_DB")
    if not url:
        server = EmbeddedServer()
        server.start()
        url = server.url()
    name = f"pgdense_bench_{os.getpid()}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            bench = Bench(make_conninfo(url, dbname=name))
            bench.sql("CREATE EXTENSION postgis")
            yield bench
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def seconds(
    work: Callable[[], object],
    warm_up: bool = True,
    repeats: int = REPEATS,
    before: Callable[[], object] = lambda: None,
) -> float:
    """The median time of some work. What comes `before` each run of it is not timed."""
    times = []
    for _ in range(warm_up + repeats):
        before()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[warm_up:])


def heading(title: str, *columns: str) -> None:
    row(f"\n{title}\n\n| {columns[0]}", *columns[1:], start="")
    row(*["---"] * len(columns))


def row(*cells: object, start: str = "| ") -> None:
    """One line of a Markdown table, ready for docs/benchmarks.md."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(start + " | ".join(texts) + " |", flush=True)


def versus(work: str, ours: float, peer: float, target: str) -> None:
    row(work, ours, peer, f"{peer / ours:.1f}x", target)
