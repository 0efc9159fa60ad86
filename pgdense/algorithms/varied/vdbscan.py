"""VDBSCAN (Liu, Zhou and Wu, 2007) and DMDBSCAN (Elbatta and Ashour, 2013).

Both run DBSCAN at one eps for each level of density, densest first, on the rows that no earlier
level has clustered. They differ in the curve from which the levels are read.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pgdense.algorithms.k_distances import density_levels
from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.kernels import Floats
from pgdense.parameters.units import Distance

# Each eps, in the space's unit, and the groups that use it; None for all.
Levels = Mapping[float, Sequence[int] | None]

_SAMPLE = 100  # Chowdhury's k grows with the rows, so a sample also caps it


@dataclass(frozen=True, kw_only=True)
class Vdbscan:
    eps: Sequence[Distance] | None
    min_points: int
    auto_min_points: bool = False

    def on_population(self, population: Population) -> Components:
        min_points = self.auto_min_points and _choose_min_points(population)
        min_points = min_points or self.min_points
        return by_levels(population, self.levels(population, min_points), min_points)

    def curve(self, population: Population, min_points: int) -> tuple[Floats, int]:
        """A distance for each place, and the rows that it rests on."""
        return population.core_distances(min_points), min_points

    def levels(self, population: Population, min_points: int) -> Levels:
        space = population.space
        if self.eps:
            return dict.fromkeys(space.measure("eps", each) for each in self.eps)
        curve, support = self.curve(population, min_points)
        groups, distances = population.index.groups, population.lengths(curve)
        order = np.argsort(groups, kind="stable")
        order = order[np.isfinite(distances[order])]
        codes, firsts = np.unique(groups[order], return_index=True)
        levels = defaultdict(list)
        for code, own in zip(codes.tolist(), np.split(distances[order], firsts)[1:], strict=True):
            for eps in density_levels(own, support):
                levels[eps / space.reported_per_unit].append(code)
        return levels


@dataclass(frozen=True, kw_only=True)
class Dmdbscan(Vdbscan):
    def curve(self, population: Population, min_points: int) -> tuple[Floats, int]:
        """The mean distance to the three nearest rows, stretched to hold min_points on a plane."""
        mean = np.mean([population.core_distances(count) for count in (2, 3, 4)], axis=0)
        return mean * math.sqrt(0.6 * max(min_points - 1, 1)), 4


def by_levels(
    population: Population, levels: Levels, min_points: int, moved: Floats | None = None
) -> Components:
    count, groups = len(population), population.usable_groups
    component, core, epses = np.full(count, NONE), np.zeros(count, np.bool_), np.full(count, np.nan)
    limit = pairs = distances = 0
    for eps in sorted(levels):
        among = (component == NONE) & (levels[eps] is None or np.isin(groups, levels[eps] or ()))
        found = population.dbscan(eps, min_points, among=among, moved=moved)
        component[among] = np.where(found.component == NONE, NONE, found.component + limit)
        core[among], epses[among] = found.core, eps * population.space.reported_per_unit
        limit += found.limit
        pairs, distances = pairs + found.candidate_pairs, distances + found.exact_distances
    chosen = {
        "eps": [
            float(f"{eps * population.space.reported_per_unit:.15g}") for eps in sorted(levels)
        ],
        "min_points": min_points,
    }
    reach = epses[component != NONE]
    return Components(component, core, limit, pairs, distances, {"eps": epses}, None, chosen, reach)


def _choose_min_points(population: Population) -> int | None:
    """After Chowdhury and others (2010): the commonest rank of the neighbour whose distance is
    nearest to half the mean distance. Ties go to the smaller rank."""
    distances = np.sort(population.sample_distances(_SAMPLE)[1], axis=1)[:, 1:]
    distances = distances[np.isfinite(distances).any(axis=1)]
    if not distances.size:
        return None
    ranks = np.abs(distances - distances.mean(where=np.isfinite(distances)) / 2).argmin(axis=1)
    return int(np.bincount(ranks).argmax()) + 2  # ranks start at 0, and the row counts itself
