"""A database across a network, and the keys that applications have."""

from functools import partial
from itertools import cycle, product

import numpy as np
import psycopg

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row, seconds, versus
from benchmarks.points import COLUMNS, load_city, ours
from benchmarks.relay import Relay


def _peer(bench: Bench, url: str, table: str, geometry: str, eps: float, repeats: int) -> float:
    def run() -> None:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(
                "SET work_mem = '1GB'; CREATE TABLE peer AS"
                f" SELECT id, ST_ClusterDBSCAN({geometry}, {eps}, 10) OVER () FROM {table}"
            )

    drop = partial(bench.sql, "DROP TABLE IF EXISTS peer")
    return seconds(run, warm_up=False, repeats=repeats, before=drop)


def distant(bench: Bench) -> None:
    places = data.geonames_places()
    in_europe = (np.abs(places - [7, 48]) < [12, 7]).all(axis=1)
    some = np.random.default_rng(0).choice(np.flatnonzero(in_europe), 52_000, replace=False)
    bench.load("towns", places[np.sort(some)], 4326)
    columns = (*COLUMNS[:-1], "Round trips", "Target")
    heading("52,000 European places, with 30 ms to the server and back", *columns)
    with Relay(bench.url, round_trip=0.03) as relay:
        call = partial(pgdense.dbscan, relay.url, "towns", output="ours", min_points=10)
        for km, replace in product((5, 25), (False, True)):
            peer = _peer(bench, relay.url, "towns", "ST_Transform(geom, 3035)", 1000 * km, 5)
            distances = cycle([f"{km} km", f"{km + replace} km"])

            def work(distances=distances, replace=replace) -> None:
                call(eps=next(distances), replace=replace)

            before = (lambda: None) if replace else partial(bench.drop, "ours")
            took = seconds(work, repeats=5, before=before)
            before()
            counted = relay.round_trips
            work()
            counted, most = relay.round_trips - counted, 14 if replace else 10
            name = f"{km} km, {'`replace`' if replace else 'a new output'}"
            row(name, took, peer, f"{peer / took:.1f}x", counted, f"1x; {most} round trips")


def narrow(bench: Bench) -> None:
    load_city(bench)
    heading("City 1M at 50 m, over 100 Mbit/s with 30 ms to the server and back", *COLUMNS)
    with Relay(bench.url, round_trip=0.03, bits_per_second=1e8) as relay:
        call = partial(pgdense.dbscan, relay.url, "city", output="ours", eps=50, min_points=10)
        peer = _peer(bench, relay.url, "city", "geom", 50, 1)
        versus("A new output", bench.seconds_to_write(call), peer, "2x")


def keys(bench: Bench) -> None:
    load_city(bench)
    heading(
        "Keys, city 1M at 50 m", "Key", "Seconds", "Of an integer key", "Target", "`refresh`, s"
    )
    plain = ours(bench, "city", 50)
    row("bigint", plain, "", "", seconds(partial(pgdense.refresh, bench.url, "ours")))
    for number, (name, key, target) in enumerate(
        [
            ("uuid", "md5(id::text)::uuid", 1.4),
            ("text, such as order-123456", "'order-' || id", 1.8),
            ("text, 32 random characters", "md5(id::text)", 1.8),
        ]
    ):
        bench.derive(f"keyed_{number}", f"SELECT {key} AS id, geom FROM city")
        took = ours(bench, f"keyed_{number}", 50)
        again = seconds(partial(pgdense.refresh, bench.url, "ours"))
        row(name, took, f"{took / plain:.2f}", f"at most {target}", again)


BENCHMARKS = (distant, narrow, keys)
