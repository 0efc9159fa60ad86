"""Many small clusters: matching them by place, and indexing their outlines."""

from functools import partial
from itertools import count

import pgdense
from benchmarks.harness import Bench, heading, row, seconds

CLUSTERS = 300_000


def small_clusters(bench: Bench) -> None:
    bench.derive(
        "pairs",
        f"SELECT n AS id, ST_Point(n / 2 % 600 * 100 + n % 2, n / 1200 * 100, 32633) AS geom"
        f" FROM generate_series(0, {2 * CLUSTERS - 1}) AS n",
    )
    dbscan = partial(pgdense.dbscan, bench.url, output="ours", eps=5, min_points=2)
    heading(f"{CLUSTERS:,} clusters of two points", "Work", "Seconds")
    row("A new output", bench.seconds_to_write(partial(dbscan, "pairs"), repeats=1))
    row("`replace`", seconds(partial(dbscan, "pairs", replace=True), False, 1))
    bench.sql("VACUUM ANALYZE ours, ours_clusters")
    refresh = partial(pgdense.refresh, bench.url, "ours")
    row("`refresh` that changes nothing", seconds(refresh, False, 1))
    nights = count(1)

    def with_other_keys() -> None:
        query = f"SELECT id + {2 * CLUSTERS * next(nights)} AS id, geom FROM pairs"
        assert not any(dbscan(query=query, keep_ids=True).changed.values())

    row("`keep_ids` with every key new", seconds(with_other_keys, False, 1))


BENCHMARKS = (small_clusters,)
