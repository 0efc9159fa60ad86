"""Other ways to give rows and to get them back, on city 1M."""

from functools import partial

import pgdense
from benchmarks.calls import both_runners
from benchmarks.harness import Bench, heading, row, seconds
from benchmarks.points import load_city

AGGREGATES = "count(DISTINCT vessel) AS vessels, mode() WITHIN GROUP (ORDER BY kind) AS usual"
IN_SQL = "'fleet', eps => 50, min_points => 10"


def _load(bench: Bench) -> None:
    load_city(bench)
    bench.derive("fleet", "SELECT *, id % 5000 AS vessel, 'kind ' || id % 7 AS kind FROM city")
    bench.derive("coordinates", "SELECT id, ST_X(geom) AS x, ST_Y(geom) AS y FROM city")
    bench.derive("keyless", "SELECT geom, vessel, kind FROM fleet")


def _from_python(bench: Bench, source: str | None = "fleet", **arguments: object) -> float:
    given = {"output": "ours", "eps": 50, "min_points": 10} | arguments
    return bench.seconds_to_write(partial(pgdense.dbscan, bench.url, source, **given), repeats=5)


def _by_call(bench: Bench, more: str = "") -> float:
    call = f"CALL pgdense.dbscan({IN_SQL}, output => 'ours'{more})"
    return bench.seconds_to_write(partial(bench.sql, call), repeats=5)


def sources(bench: Bench) -> None:
    _load(bench)
    heading("Sources and outputs, city 1M at 50 m", "Call", "Seconds", "Of the plain run")
    plain = _from_python(bench)
    srid = bench.sql("SELECT ST_SRID(geom) FROM city LIMIT 1").fetchone()[0]
    for name, arguments in {
        "plain": {},
        "`query`": {"source": None, "query": "TABLE fleet"},
        "`x` and `y`": {"source": "coordinates", "x": "x", "y": "y", "srid": srid},
        "`keep` of a text and the geometry": {"keep": "kind, geom"},
        "no key": {"source": "keyless"},
        "no output": {"output": None},
    }.items():
        took = _from_python(bench, **arguments) if arguments else plain
        row(name, took, f"{took / plain:.1f}x")


def functions(bench: Bench) -> None:
    _load(bench)
    by_hand = (
        f"SELECT cluster_id, {AGGREGATES} FROM fleet JOIN ours USING (id)"
        " WHERE cluster_id IS NOT NULL GROUP BY cluster_id"
    )
    with both_runners(bench):
        bench.sql("SET pgdense.runner = server")
        call = _by_call(bench)
        heading("Row functions on city 1M, beside CALL", "Function", "Seconds", "CALL, s", "Target")
        for part in ("labels", "clusters"):
            query = f"SELECT count(result) FROM pgdense.dbscan_{part}({IN_SQL}) AS result"
            row(f"`dbscan_{part}`", seconds(partial(bench.sql, query)), call, "no slower")
        added = {
            "CALL": _by_call(bench, f", aggregates => '{AGGREGATES}'") - call,
            "Python": _from_python(bench, aggregates=AGGREGATES) - _from_python(bench),
        }
    bench.sql("VACUUM ANALYZE ours")
    peer = seconds(partial(bench.sql, by_hand), repeats=5)
    heading("What two aggregates add", "Through", "Seconds", "GROUP BY by hand, s", "Target")
    for name, took in added.items():
        row(name, took, peer, "no more")


BENCHMARKS = (sources, functions)
