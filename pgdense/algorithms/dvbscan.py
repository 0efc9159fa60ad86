"""DVBSCAN (Ram, Jalal, Jalal and Kumar, 2010): a cluster stops growing where density changes.

A row's density is the weight within eps of it. A core expands only if the densities of its
neighbours are near the cluster's mean, and near each other. The two formulas are our own reading.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.compute.heap import heapify, pop
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Batch, Unassigned
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import LIMIT, Parameter
from pgdense.spec.parameters import Eps, MinPoints


class _Densities(NamedTuple):
    own: Floats
    local_means: Floats  # of each core's neighbours
    local_variances: Floats
    may_expand: Flags


@algorithm(radius="eps")
class Dvbscan(Algorithm):
    """DBSCAN whose clusters stop growing where the density changes."""

    eps: Eps
    min_points: MinPoints = 5
    max_variance: Annotated[
        float | None,
        Parameter(
            "A core expands only if its neighbours' counts have at most this mean squared distance"
            " from the cluster's mean count. Default: it follows that mean.",
            LIMIT,
        ),
    ] = None
    max_range: Annotated[
        float | None,
        Parameter("And only if those counts span at most this. Default: no limit.", LIMIT),
    ] = None

    def fit(self, neighbours: Neighbours) -> Fit:
        own, is_core = neighbours.count(self.eps), neighbours.cores(self.eps, self.min_points)

        def describe(batch: Batch) -> tuple[Ints, Floats, Floats, Flags]:
            firsts, values = batch.starts[:-1], own[batch.indices]
            counts = neighbours.multiplicity[batch.indices]
            count, weighted = np.add.reduceat(counts, firsts), counts * values
            mean = np.add.reduceat(weighted, firsts) / count
            variance = np.add.reduceat(weighted * values, firsts) / count - mean**2
            if self.max_range is None:
                return batch.rows, mean, variance, np.ones(len(firsts), np.bool_)
            low, high = (end.reduceat(values, firsts) for end in (np.minimum, np.maximum))
            return batch.rows, mean, variance, high - low <= self.max_range

        cores, *of_cores = neighbours.pairs(self.eps, describe, is_core)
        densities = _Densities(own, np.zeros_like(own), np.zeros_like(own), is_core.copy())
        for column, values in zip(densities[1:], of_cores, strict=True):
            column[cores] = values
        seeds = cores[np.argsort(-own[cores], kind="stable")]
        most = math.nan if self.max_variance is None else self.max_variance
        queue = np.empty(len(own), np.int64)
        return Fit(neighbours.grow(self.eps, seeds, _grow, densities, most, queue), is_core)


@kernel
def _grow(
    free: Unassigned,
    seeds: Ints,
    labels: Ints,
    densities: _Densities,
    max_variance: float,
    queue: Ints,
) -> None:
    """The order is part of the definition: the densest seed first, and the nearest neighbour."""
    rows, distances = free.batch.indices, free.batch.distances
    for seed in seeds:
        if labels[seed] != NONE:
            continue
        labels[seed], queue[0], head, tail = seed, seed, 0, 1
        free.remove(free.state, seed)
        size = free.multiplicity[seed]
        total = densities.own[seed] * size
        while head < tail:
            core, head = queue[head], head + 1
            if core != seed and not _is_like(densities, core, total / size, max_variance):
                continue
            count = free.search(free.state, core, free.batch)
            heapify(distances, rows, count)
            for left in range(count, 0, -1):
                row = pop(distances, rows, left)
                labels[row] = seed
                free.remove(free.state, row)
                total += densities.own[row] * free.multiplicity[row]
                size += free.multiplicity[row]
                if densities.may_expand[row]:
                    queue[tail], tail = row, tail + 1


@inline
def _is_like(densities: _Densities, core: int, mean: float, max_variance: float) -> bool:
    if math.isnan(max_variance):
        # Counts in a uniform cluster vary by their mean. Allow half the mean in deviation besides.
        max_variance = mean * (1 + mean / 4)
    variance = densities.local_variances[core] + (densities.local_means[core] - mean) ** 2
    return variance <= max_variance * (1 + 1e-9)
