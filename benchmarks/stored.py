"""Work on a result that exists: `replace`, `refresh` and `assign`."""

from collections.abc import Callable
from functools import partial
from itertools import count, cycle

import psycopg

import pgdense
from benchmarks import data
from benchmarks.calls import both_runners
from benchmarks.harness import Bench, heading, row, seconds
from benchmarks.points import load_city

COLUMNS = ("Work", "Seconds", "Of a new output", "Target")


def _rewrite(
    bench: Bench, title: str, dbscan: Callable[..., object], refresh: Callable[[], object]
) -> None:
    """`dbscan` takes a factor for its eps, and whether to replace."""
    heading(title, *COLUMNS)
    new = bench.seconds_to_write(partial(dbscan, 1, False), repeats=5)
    row("A new output", new, "", "")

    def report(name: str, work: Callable[[], object], target: str) -> None:
        took = seconds(work, repeats=5, before=lambda: bench.sql("VACUUM ours"))
        row(name, took, f"{took / new:.2f}", target)

    versions = "SELECT count(DISTINCT xmin::text), max(xmin::text) FROM ours"
    before = bench.sql(versions).fetchone()
    report("`refresh` that changes nothing", refresh, "at most 0.9")
    assert bench.sql(versions).fetchone() == before, "the refresh wrote labels"

    factors = cycle([2, 1])
    report("`replace`", lambda: dbscan(next(factors), True), "at most 2.5")
    with psycopg.connect(bench.url) as reader:
        reader.execute("LOCK ours IN ACCESS SHARE MODE")
        report("`replace` under a reader", lambda: dbscan(next(factors), True), "at most 2.5")
    bench.sql("ALTER TABLE ours ADD note text")
    report("`replace` that keeps a user's column", lambda: dbscan(next(factors), True), "")


def rewrites(bench: Bench) -> None:
    load_city(bench)
    bench.load("places", data.geonames_places(), 4326)
    for title, table, metres in (("City 1M", "city", 50), ("GeoNames", "places", 11_000)):
        _rewrite(
            bench,
            f"{title}, from Python",
            lambda factor, replace, table=table, metres=metres: pgdense.dbscan(
                bench.url,
                table,
                output="ours",
                eps=f"{factor * metres} m",
                min_points=10,
                replace=replace,
            ),
            partial(pgdense.refresh, bench.url, "ours"),
        )
    call = "CALL pgdense.dbscan('city', 'ours', {} * 50, 10, replace => {})"
    with both_runners(bench):
        bench.sql("SET pgdense.runner = server")
        _rewrite(
            bench,
            "City 1M, in the server",
            lambda factor, replace: bench.sql(call.format(factor, replace)),
            partial(bench.sql, "CALL pgdense.refresh('ours')"),
        )


def living(bench: Bench) -> None:
    load_city(bench)
    bench.derive("moving", "TABLE city")
    bench.sql("ALTER TABLE moving ADD PRIMARY KEY (id); CREATE INDEX ON moving USING gist (geom)")
    bench.derive(
        "arrivals",
        "SELECT id, ST_Translate(geom, 3, 4)::geometry(Point, 32633) AS geom"
        " FROM city WHERE id < 1000",
    )
    move, turns = "UPDATE moving SET geom = ST_Translate(geom, 90, 0) WHERE id % 1000 = {}", count()
    heading("A changing source, 1M rows at eps 50", *COLUMNS)
    for name, arguments in (
        ("dbscan", {"eps": 50, "min_points": 10}),
        ("fuzzy_dbscan", {"eps_high": 50}),
    ):
        fit = partial(getattr(pgdense, name), bench.url, "moving", output="ours", **arguments)
        new = bench.seconds_to_write(fit, repeats=5)
        assign = partial(pgdense.assign, bench.url, "ours", "arrivals", replace=True)
        took = seconds(assign, repeats=5)
        pgdense.drop(bench.url, "ours_assigned")
        row(f"`assign` of 1,000 rows, `{name}`", took, f"{took / new:.2f}", "under 0.5")
        refresh = partial(pgdense.refresh, bench.url, "ours")
        took = seconds(refresh, False, 5, before=lambda: bench.sql(move.format(next(turns))))
        row(f"`refresh` after 0.1% move, `{name}`", took, f"{took / new:.2f}", "at most 2")


def nested(bench: Bench) -> None:
    load_city(bench)
    arrivals = "SELECT id, ST_Translate(geom, 3, 4) AS geom FROM city WHERE id < {}"
    heading("New rows for a hierarchy of 1M rows", *COLUMNS)
    for name in ("hdbscan", "optics"):
        fit = partial(getattr(pgdense, name), bench.url, "city", output="ours", min_points=10)
        new = bench.seconds_to_write(fit, repeats=1)
        for rows, target in ((1000, "under 0.5"), (100_000, "")):
            assign = partial(
                pgdense.assign, bench.url, "ours", query=arrivals.format(rows), replace=True
            )
            took = seconds(assign)
            pgdense.drop(bench.url, "ours_assigned")
            row(f"`assign` of {rows:,} rows, `{name}`", took, f"{took / new:.2f}", target)


BENCHMARKS = (rewrites, living, nested)
