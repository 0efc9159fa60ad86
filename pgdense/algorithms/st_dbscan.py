"""ST-DBSCAN (Birant and Kut, Data and Knowledge Engineering 2007).

Neighbours are close in space, in time and, optionally, in value. The density factor describes a
cluster and does not steer it. With delta, a cluster admits only values near its running mean.
"""

import math
from typing import Annotated

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.prediction import CoreRule
from pgdense.compute.heap import heapify, pop
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.errors import ParameterError
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Unassigned
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import DURATION, LIMIT, Parameter
from pgdense.spec.parameters import Eps, MinPoints
from pgdense.spec.tables import FLOAT, TIME, Aggregate, Column

_DECIMAL_SLACK = 1 + 1e-9  # so that 1.1 and 1.0 are within 0.1, as they are in decimals
_TIME_SLACK = 5e-7  # seconds since 1970 are rounded by less than half a microsecond


@algorithm(
    radius="eps",
    halo=2,
    whole_if="delta",
    bytes_per_row=800,
    clusters=[
        Column("started_at", TIME, "The earliest member's time.", Aggregate("min", "time")),
        Column("ended_at", TIME, "The latest member's time.", Aggregate("max", "time")),
        Column(
            "density_factor",
            FLOAT,
            "1 over the mean of farthest over nearest neighbour.",
            Aggregate("inverse mean", "density_distance"),
        ),
    ],
    k_distance=False,
)
class StDbscan(Algorithm):
    """Find clusters of events that are close in space, in time and, if asked, in value."""

    eps: Eps
    time_eps: Annotated[
        float,
        Parameter(
            "Neighbours are at most this far apart in time: '30 minutes'.",
            DURATION,
            loosen="larger",
        ),
    ]
    min_points: MinPoints = 5
    time_column: Annotated[
        str | None,
        Parameter(
            "A timestamp, date or numeric column. Default: the only timestamp or date.",
            measure="time",
        ),
    ] = None
    value_column: Annotated[
        str | None, Parameter("A numeric column, for value_eps and delta.", measure="value")
    ] = None
    value_eps: Annotated[
        float | None,
        Parameter("Neighbours' values differ by at most this.", LIMIT, loosen="larger"),
    ] = None
    delta: Annotated[
        float | None,
        Parameter("A cluster admits only values within this of its mean so far.", LIMIT),
    ] = None

    def __post_init__(self) -> None:
        if (self.value_column is None) != (self.value_eps is None and self.delta is None):
            raise ParameterError(
                "a column of values goes with value_eps or delta, and they with it",
                "Give the values and at least one of those two, or leave all three out.",
            )

    def core_rule(self) -> CoreRule:
        limits = {"time": self.time_eps + _TIME_SLACK}
        if self.value_column is not None:
            limits["value"] = (
                math.inf if self.value_eps is None else self.value_eps * _DECIMAL_SLACK
            )
        return CoreRule.crisp(self.eps, self.min_points)._replace(limits=limits)

    def fit(self, neighbours: Neighbours) -> Fit:
        neighbours = self.core_rule().restrict(neighbours)
        if self.delta is None:
            labels, is_core = neighbours.dbscan(self.eps, self.min_points)
        else:
            is_core = neighbours.cores(self.eps, self.min_points)
            values, stack = neighbours.rows.measures["value"], np.empty(len(is_core), np.int64)
            shared = (is_core, values, self.delta * _DECIMAL_SLACK, stack)
            labels = neighbours.grow(self.eps, np.flatnonzero(is_core), _grow, *shared)
        nearest, farthest = neighbours.distance_range(self.eps, labels != NONE).T
        return Fit(labels, is_core, {"density_distance": farthest / nearest})


@kernel
def _grow(
    free: Unassigned,
    seeds: Ints,
    labels: Ints,
    is_core: Flags,
    values: Floats,
    delta: float,
    stack: Ints,
) -> None:
    """The order is part of the definition: seeds by key, and neighbours by distance, then key."""
    rows, distances = free.batch.indices, free.batch.distances
    for seed in seeds:
        if labels[seed] != NONE:
            continue
        labels[seed], stack[0], waiting = seed, seed, 1
        free.remove(free.state, seed)
        size = free.multiplicity[seed]
        total = values[seed] * size
        while waiting:
            waiting -= 1
            count = free.search(free.state, stack[waiting], free.batch)
            count = _keep_admissible(free, count, values, total / size, size, delta)
            heapify(distances, rows, count)
            for left in range(count, 0, -1):
                row = pop(distances, rows, left)
                if abs(values[row] - total / size) <= delta:
                    labels[row] = seed
                    free.remove(free.state, row)
                    total += values[row] * free.multiplicity[row]
                    size += free.multiplicity[row]
                    if is_core[row]:
                        stack[waiting], waiting = row, waiting + 1


@inline
def _keep_admissible(
    free: Unassigned, count: int, values: Floats, mean: float, size: float, delta: float
) -> int:
    """Spare the sort those neighbours that the mean cannot drift near enough to."""
    rows, distances, joining, kept = free.batch.indices, free.batch.distances, 0.0, 0
    for entry in range(count):
        joining += free.multiplicity[rows[entry]]
    for entry in range(count):
        rows[kept], distances[kept] = rows[entry], distances[entry]
        kept += abs(values[rows[kept]] - mean) <= delta * (1 + joining / size)
    return kept
