"""The clusters around a place, beside a run on the whole table."""

from functools import partial

import numpy as np

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row
from benchmarks.scale import ORIGIN

_SIZES = ((10, 100), (100, 1000), (1000, 10_000))
_PLACES = """
SELECT geom::text FROM ours_clusters JOIN {} ON id = representative
WHERE size > {} AND size <= {} ORDER BY md5(cluster_id::text) LIMIT 9
"""


def around(bench: Bench) -> None:
    """Each place is the middle row of a cluster of the full run, drawn at random by its size."""
    columns = ("Rows read", "Range queries", "Seconds", "Full run, s", "Faster by", "At worst")
    heading("Medians of up to nine places, at eps 10", "Table", "Cluster's rows", *columns)
    for name, count in (("city", 1_000_000), ("city10", 10_000_000)):
        bench.load(name, data.city(count) + ORIGIN, 32633)
        call = partial(pgdense.dbscan, bench.url, name, output="ours", eps=10, min_points=10)
        full = bench.seconds_to_write(partial(call, memory="4 GB"), warm_up=False, repeats=1)
        places = [bench.sql(_PLACES.format(name, *sizes)).fetchall() for sizes in _SIZES]
        for (low, high), some in zip(_SIZES, places, strict=True):
            if not some:
                continue
            runs = []
            for (place,) in some:
                took = bench.seconds_to_write(partial(call, around=place))
                [(counts,)] = bench.sql("SELECT counts FROM ours_run")
                runs.append([counts["rows_read"], counts["range_queries"], took])
            read, queries, took = np.median(runs, axis=0).tolist()
            ratios = (f"{full / each:.0f}x" for each in (took, np.max(runs, axis=0)[2]))
            row(name, f"{low:,} to {high:,}", int(read), queries, took, full, *ratios)


BENCHMARKS = (around,)
