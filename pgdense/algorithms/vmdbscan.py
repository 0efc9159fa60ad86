"""VMDBSCAN and VDDBSCAN (Elbatta, Bolbol and Ashour, 2012 and 2013), in our own reading.

F(x) is the mean distance from x to a cluster's members, and the cluster's *medoid* is the member
with the least. A row's misfit in a cluster is how far its F is from the medoid's. In each round
every clustered row that fits another cluster better moves a step towards that medoid. Only a copy
of the coordinates moves, and the last clustering of that copy is the answer.
"""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.candidate_clusters import clustered_rows, nearest_clusters
from pgdense.algorithms.vdbscan import LEVEL, EpsLevels, find_levels, mean_distances
from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.pool import CHUNK_ROWS, chunks
from pgdense.compute.ragged import grouped, least_of_each
from pgdense.compute.rows import NONE, row_hashes
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import DEGREE, WHOLE, Parameter
from pgdense.spec.parameters import FEATURES, POINTS, Eps, MinPoints

SAMPLE = 64  # members over which F is taken
CANDIDATES = 4  # clusters that a row is compared with, its own included

Eta = Annotated[
    float, Parameter("How far a row moves towards a rival cluster in each round.", DEGREE)
]
Rounds = Annotated[int, Parameter("Rounds of moving; with 0 nothing moves.", WHOLE)]


@algorithm(radius="eps", bytes_per_row=700, takes=[POINTS, FEATURES])
class Vmdbscan(Algorithm):
    """DBSCAN after drawing a copy of each point towards the cluster that it fits best."""

    eps: Eps
    min_points: MinPoints = 5
    eta: Eta = 0.005
    rounds: Rounds = 3

    def fit(self, neighbours: Neighbours) -> Fit:
        def cluster(moved: Neighbours) -> Fit:
            return Fit(*moved.dbscan(self.eps, self.min_points))

        return _vibrate(neighbours, cluster, self.eta, self.rounds)


@algorithm(radius="eps", bytes_per_row=700, takes=[POINTS, FEATURES], clusters=[LEVEL])
class Vddbscan(Algorithm):
    """dmdbscan after moving a copy of the points as vmdbscan does."""

    eps: EpsLevels = None
    min_points: MinPoints = 4
    eta: Eta = 0.005
    rounds: Rounds = 3

    def fit(self, neighbours: Neighbours) -> Fit:
        levels = find_levels(neighbours, self.eps, self.min_points, mean_distances)
        return _vibrate(neighbours, levels.cluster, self.eta, self.rounds)


def _vibrate(
    neighbours: Neighbours, cluster: Callable[[Neighbours], Fit], eta: float, rounds: int
) -> Fit:
    points, fit = neighbours.coordinates().copy(), cluster(neighbours)
    groups = neighbours.groups
    sizes = np.bincount(groups)[groups]
    for number in range(1, rounds + 1 if eta else 0):
        rows, targets = _attractions(neighbours, points, fit.labels)
        if not len(rows):
            break
        sigma = np.exp(-number / (10 * sizes[rows]))
        steps = eta * np.exp(-1 / (2 * sigma**2))
        points[rows] += steps[:, None] * (points[targets] - points[rows])
        fit = cluster(neighbours.moved(points))
    return fit


def _attractions(neighbours: Neighbours, points: Floats, labels: Ints) -> tuple[Ints, Ints]:
    """Return the rows that fit another cluster better than their own, and its medoid."""
    rows, own, firsts = clustered_rows(labels)
    if len(firsts) < 2:
        return rows[:0], rows[:0]
    members, pool = points[rows], neighbours.pool
    order = np.lexsort((row_hashes(neighbours.rows.keys[rows]), own))
    sizes = np.bincount(own)
    starts = sizes.cumsum() - sizes
    sample = members[order[np.arange(len(rows)) - np.repeat(starts, sizes) < SAMPLE]]
    sample_starts = np.concatenate(([0], np.minimum(sizes, SAMPLE).cumsum()))

    def means_to(clusters: Ints) -> Floats:
        means = np.empty(clusters.shape)
        shared = (members, clusters, sample, sample_starts, means)
        tasks = chunks(len(rows), CHUNK_ROWS // members.shape[1] + 1)  # each soon over
        pool.map(_mean_distances, [(*chunk, *shared) for chunk in tasks])
        return means

    own_means = means_to(own[:, None].copy())
    by_cluster, _ = grouped(own, len(firsts))
    medoids = by_cluster[least_of_each(own[by_cluster], own_means[by_cluster, 0])]
    groups = neighbours.groups[rows[firsts]]
    clusters = nearest_clusters(members, own, members[medoids], groups, CANDIDATES, pool)
    means = np.hstack([own_means, means_to(np.ascontiguousarray(clusters[:, 1:]))])
    best = np.abs(means - own_means[medoids, 0][clusters]).argmin(axis=1)
    moving = np.flatnonzero(best)
    return rows[moving], rows[medoids[clusters[moving, best[moving]]]]


@kernel
def _mean_distances(
    start: int, stop: int, points: Floats, clusters: Ints, sample: Floats, starts: Ints, out: Floats
) -> None:
    for row in range(start, stop):
        for choice, cluster in enumerate(clusters[row]):
            if cluster == NONE:
                out[row, choice] = math.inf
                continue
            total = 0.0
            for member in range(starts[cluster], starts[cluster + 1]):
                squared = 0.0
                for axis in range(points.shape[1]):
                    squared += (sample[member, axis] - points[row, axis]) ** 2
                total += math.sqrt(squared)
            out[row, choice] = total / (starts[cluster + 1] - starts[cluster])
