"""The clusters around a place, beside a run on the whole table."""

from functools import partial

import numpy as np
import shapely

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row
from benchmarks.scale import ORIGIN

_PLACES = 60
_REACHED = ((0, 100), (100, 1000), (1000, 10_000))


def around(bench: Bench) -> None:
    """The places are views 200 m wide about rows drawn at random, so dense parts have most."""
    columns = (
        "Rows in the result",
        "Views",
        "Rows read",
        "Range queries",
        "Seconds",
        "Full run, s",
    )
    heading("Medians of views, at eps 10", "Table", *columns, "Faster by", "At worst")
    for name, count in (("city", 1_000_000), ("city10", 10_000_000)):
        points = data.city(count) + ORIGIN
        bench.load(name, points, 32633)
        call = partial(pgdense.dbscan, bench.url, name, output="ours", eps=10, min_points=10)
        full, runs = bench.seconds_to_write(partial(call, memory="4 GB"), repeats=1), []
        for place in shapely.points(points[:_PLACES]):
            view = partial(call, around=place.buffer(100).envelope)
            bench.drop("ours")
            counts = view().counts
            if counts["rows"] <= _REACHED[-1][1]:
                took = bench.seconds_to_write(view, warm_up=False)
                runs.append([*(counts[n] for n in ("rows", "rows_read", "range_queries")), took])
        table = np.array(runs)
        for low, high in _REACHED:
            if len(some := table[(table[:, 0] > low) & (table[:, 0] <= high)]):
                _, read, queries, took = np.median(some, axis=0).tolist()
                ratios = (f"{full / each:.0f}x" for each in (took, some[:, 3].max()))
                row(name, f"to {high:,}", len(some), int(read), queries, took, full, *ratios)


BENCHMARKS = (around,)
