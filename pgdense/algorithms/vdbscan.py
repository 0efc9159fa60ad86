"""VDBSCAN (Liu, Zhou and Wu, 2007) and DMDBSCAN (Elbatta and Ashour, 2013).

Both run DBSCAN at one eps for each level of density, densest first, on the rows that no earlier
level has clustered. They differ in the curve from which the levels are read.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.k_distances import density_levels
from pgdense.algorithms.steps.resolution import find_min_eps
from pgdense.compute.kernels import Floats
from pgdense.compute.rows import NONE
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import DISTANCES, FLAG, Parameter
from pgdense.spec.parameters import MinPoints, Standardise
from pgdense.spec.tables import FLOAT, Aggregate, Column

_SAMPLE = 100  # Chowdhury's k grows with the rows, so a sample also caps it

EpsLevels = Annotated[
    Sequence[float] | None,
    Parameter(
        "One eps for each density: '20 m, 80 m'. Default: found from the data.",
        DISTANCES,
        loosen="larger",
    ),
]
LEVEL = Column("eps", FLOAT, "The level that found it.", Aggregate("max", "eps"))


@algorithm(radius="eps", clusters=[LEVEL])
class Vdbscan(Algorithm):
    """DBSCAN at one eps for each level of density, densest first."""

    eps: EpsLevels = None
    min_points: MinPoints = 5
    auto_min_points: Annotated[bool, Parameter("Choose min_points from the data too.", FLAG)] = (
        False
    )

    def fit(self, neighbours: Neighbours) -> Fit:
        min_points = (self.auto_min_points and _choose_min_points(neighbours)) or self.min_points
        return find_levels(neighbours, self.eps, min_points, _core_distances).cluster(neighbours)


@algorithm(radius="eps", clusters=[LEVEL])
class Dmdbscan(Algorithm):
    """As vdbscan, with levels from the mean distance to the three nearest neighbours."""

    eps: EpsLevels = None
    min_points: MinPoints = 4
    standardise: Standardise = False

    def fit(self, neighbours: Neighbours) -> Fit:
        levels = find_levels(neighbours, self.eps, self.min_points, mean_distances)
        return levels.cluster(neighbours)


def _core_distances(neighbours: Neighbours, min_points: int) -> Floats:
    return neighbours.core_distances(min_points)


def mean_distances(neighbours: Neighbours, min_points: int) -> Floats:
    """At a min_points of 4, this rests on the mean distance to the three nearest rows."""
    distances = [neighbours.core_distances(min_points * share) for share in (0.5, 0.75, 1)]
    # On an even plane, that mean is about four fifths of the distance that makes a core.
    return 1.25 * np.mean(distances, axis=0)


class Levels(NamedTuple):
    groups: Mapping[float, Sequence[int] | None]  # those that use each eps; None for all
    min_points: int
    chosen: Mapping[str, Any] = {}

    def cluster(self, neighbours: Neighbours) -> Fit:
        count = len(neighbours)
        labels, is_core, found_at = (
            np.full(count, NONE),
            np.zeros(count, np.bool_),
            np.full(count, np.nan),
        )
        for eps, groups in sorted(self.groups.items()):
            left = (labels == NONE) & (groups is None or np.isin(neighbours.groups, groups or ()))
            own, cores = neighbours.subset(left).dbscan(eps, self.min_points)
            labels = np.where(own == NONE, labels, own + labels.max() + 1)
            is_core[left], found_at[left] = cores[left], eps
        levels = [float(f"{eps:.15g}") for eps in sorted(self.groups)]
        chosen = {"eps": levels, "min_points": self.min_points, **self.chosen}
        return Fit(labels, is_core, {"eps": found_at}, chosen, radii=found_at[labels != NONE])


def find_levels(
    neighbours: Neighbours,
    given: Sequence[float] | None,
    min_points: int,
    curve: Callable[[Neighbours, int], Floats],
) -> Levels:
    """Read each group's levels off the sorted distances that `curve` gives for its rows."""
    if given:
        return Levels(dict.fromkeys(given), min_points)
    distances = curve(neighbours, min_points)
    min_eps = find_min_eps(neighbours, min_points, distances)
    usable = min_eps.as_eps(distances, neighbours.rounding_errors())
    groups, weights = neighbours.groups, neighbours.rows.weights
    has_any = np.bincount(groups, np.isfinite(usable))[groups] > 0
    distances = np.where(has_any, usable, distances)
    mean_weights = np.bincount(groups, weights)[groups] / np.bincount(groups)[groups]
    order = np.argsort(groups, kind="stable")
    order = order[np.isfinite(distances[order])]
    levels = defaultdict(list)
    for own in np.split(order, np.unique(groups[order], return_index=True)[1])[1:]:
        for eps in density_levels(distances[own], max(min_points / mean_weights[own[0]], 1)):
            levels[eps].append(int(groups[own[0]]))
    return Levels(levels, min_points, min_eps.if_any())


def _choose_min_points(neighbours: Neighbours) -> int | None:
    """Follow Chowdhury and others (2010), and take the commonest rank of the neighbour whose
    distance is nearest to half the mean distance. Ties go to the smaller rank.
    """
    sample = np.random.default_rng(0).permutation(len(neighbours))[:_SAMPLE]
    distances = np.sort(neighbours.pairwise(sample), axis=1)[:, 1:]
    distances = distances[np.isfinite(distances).any(axis=1)]
    if not distances.size:
        return None
    ranks = np.abs(distances - distances.mean(where=np.isfinite(distances)) / 2).argmin(axis=1)
    rows = int(np.bincount(ranks).argmax()) + 2  # ranks start at 0, and the row counts itself
    weights = neighbours.rows.weights
    return rows if weights is None else math.ceil(rows * min(weights.mean(), 1e15))
