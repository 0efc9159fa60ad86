"""VMDBSCAN and VDDBSCAN (Elbatta, Bolbol and Ashour, 2012 and 2013), in our own reading.

F(x) is the mean distance from x to a cluster's members, and the cluster's *heart* is the member
with the least. A row's misfit in a cluster is how far its F is from the heart's. In each round
every clustered row that fits another cluster better moves a step towards that heart. Only a copy
of the coordinates moves, and the last clustering of that copy is the answer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.rivals import clustered_rows, nearest_clusters
from pgdense.algorithms.varied.vdbscan import Dmdbscan, by_levels
from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.pool import CHUNK_ROWS, chunks
from pgdense.compute.ragged import grouped, least_of_each
from pgdense.compute.rows import row_hashes

SAMPLE = 64  # members over which F is taken
RIVALS = 4  # clusters that a row is compared with, its own included
_BYTES_PER_ROW = 700


@dataclass(frozen=True)
class Vmdbscan:
    min_points: int
    eta: float
    rounds: int

    bytes_per_row = _BYTES_PER_ROW

    def on_population(self, population: Population) -> Components:
        def cluster(moved: Floats | None) -> Components:
            return population.dbscan(population.space.eps, self.min_points, moved=moved)

        return _vibrate(population, cluster, self.eta, self.rounds)


@dataclass(frozen=True, kw_only=True)
class Vddbscan(Dmdbscan):
    eta: float
    rounds: int

    bytes_per_row = _BYTES_PER_ROW

    def on_population(self, population: Population) -> Components:
        levels = self.levels(population, self.min_points)

        def cluster(moved: Floats | None) -> Components:
            return by_levels(population, levels, self.min_points, moved)

        return _vibrate(population, cluster, self.eta, self.rounds)


def _vibrate(
    population: Population, cluster: Callable[[Floats | None], Components], eta: float, rounds: int
) -> Components:
    points, found = population.coordinates(of_shapes=False).copy(), cluster(None)
    groups = population.usable_groups
    sizes = np.bincount(groups)[groups]
    for number in range(1, rounds + 1 if eta else 0):
        rows, targets = _attractions(population, points, found)
        if not len(rows):
            break
        sigma = np.exp(-number / (10 * sizes[rows]))
        steps = eta * np.exp(-1 / (2 * sigma**2))
        points[rows] += steps[:, None] * (points[targets] - points[rows])
        found = cluster(points)
    return found


def _attractions(population: Population, points: Floats, found: Components) -> tuple[Ints, Ints]:
    """The rows that fit another cluster better than their own, and that cluster's heart."""
    rows, own, firsts = clustered_rows(found)
    if len(firsts) < 2:
        return rows[:0], rows[:0]
    members, pool = points[rows], population.pool
    order = np.lexsort((row_hashes(population.rows.keys[rows]), own))
    sizes = np.bincount(own)
    starts = sizes.cumsum() - sizes
    sample = members[order[np.arange(len(rows)) - np.repeat(starts, sizes) < SAMPLE]]
    sample_starts = np.concatenate(([0], np.minimum(sizes, SAMPLE).cumsum()))

    def mean_distances(clusters: Ints) -> Floats:
        means = np.empty(clusters.shape)
        shared = (members, clusters, sample, sample_starts, means)
        tasks = chunks(len(rows), CHUNK_ROWS // members.shape[1] + 1)  # each soon over
        pool.map(_mean_distances, [(*chunk, *shared) for chunk in tasks])
        return means

    own_means = mean_distances(own[:, None].copy())
    by_cluster, _ = grouped(own, len(firsts))
    hearts = by_cluster[least_of_each(own[by_cluster], own_means[by_cluster, 0])]
    groups = population.usable_groups[rows[firsts]]
    clusters = nearest_clusters(members, own, members[hearts], groups, RIVALS, pool)
    means = np.hstack([own_means, mean_distances(np.ascontiguousarray(clusters[:, 1:]))])
    best = np.abs(means - own_means[hearts, 0][clusters]).argmin(axis=1)
    moving = np.flatnonzero(best)
    return rows[moving], rows[hearts[clusters[moving, best[moving]]]]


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
