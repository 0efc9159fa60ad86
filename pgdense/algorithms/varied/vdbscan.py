"""VDBSCAN (Liu, Zhou and Wu, 2007) and DMDBSCAN (Elbatta and Ashour, 2013).

Both run DBSCAN at one eps for each level of density, densest first, on the rows that no earlier
level has clustered. They differ in the curve from which the levels are read.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.k_distances import density_levels
from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.resolution import find_min_eps, rounding_errors
from pgdense.compute.kernels import Floats
from pgdense.spec.units import Distance

_SAMPLE = 100  # Chowdhury's k grows with the rows, so a sample also caps it


class Levels(NamedTuple):
    # For each eps, in the space's unit, the groups that use it; None for all.
    users: Mapping[float, Sequence[int] | None]
    chosen: Mapping[str, Any] = {}


@dataclass(frozen=True, kw_only=True)
class Vdbscan:
    eps: Sequence[Distance] | None
    min_points: int
    auto_min_points: bool = False

    def on_population(self, population: Population) -> Components:
        min_points = self.auto_min_points and _choose_min_points(population)
        min_points = min_points or self.min_points
        return by_levels(population, self.levels(population, min_points), min_points)

    def curve(self, population: Population, min_points: int) -> Floats:
        """A distance for each place."""
        return population.core_distances(min_points)

    def levels(self, population: Population, min_points: int) -> Levels:
        space = population.space
        if self.eps:
            return Levels(dict.fromkeys(space.measure("eps", each) for each in self.eps))
        distances = population.lengths(population.in_key_order(self.curve(population, min_points)))
        min_eps = find_min_eps(population, min_points, distances)
        telling = min_eps.as_eps(distances, rounding_errors(population))
        groups, weights = population.usable_groups, population.rows.weights
        has_any = np.bincount(groups, np.isfinite(telling))[groups] > 0
        distances = np.where(has_any, telling, distances)
        mean_weights = np.bincount(groups, weights)[groups] / np.bincount(groups)[groups]
        order = np.argsort(groups, kind="stable")
        order = order[np.isfinite(distances[order])]
        levels = defaultdict(list)
        for own in np.split(order, np.unique(groups[order], return_index=True)[1])[1:]:
            for eps in density_levels(distances[own], max(min_points / mean_weights[own[0]], 1)):
                levels[eps / space.reported_per_unit].append(int(groups[own[0]]))
        return Levels(levels, min_eps.if_any())


@dataclass(frozen=True, kw_only=True)
class Dmdbscan(Vdbscan):
    def curve(self, population: Population, min_points: int) -> Floats:
        """At a min_points of 4, this rests on the mean distance to the three nearest rows."""
        distances = [population.core_distances(min_points * share) for share in (0.5, 0.75, 1)]
        # On an even plane, that mean is about four fifths of the distance that makes a core.
        return 1.25 * np.mean(distances, axis=0)


def by_levels(
    population: Population, levels: Levels, min_points: int, moved: Floats | None = None
) -> Components:
    count, groups = len(population), population.usable_groups
    component, core, epses = np.full(count, NONE), np.zeros(count, np.bool_), np.full(count, np.nan)
    limit = pairs = distances = 0
    for eps, users in sorted(levels.users.items()):
        among = (component == NONE) & (users is None or np.isin(groups, users or ()))
        found = population.dbscan(eps, min_points, among=among, moved=moved)
        component[among] = np.where(found.component == NONE, NONE, found.component + limit)
        core[among], epses[among] = found.core, eps * population.space.reported_per_unit
        limit += found.limit
        pairs, distances = pairs + found.candidate_pairs, distances + found.exact_distances
    chosen = {
        "eps": [
            float(f"{eps * population.space.reported_per_unit:.15g}")
            for eps in sorted(levels.users)
        ],
        "min_points": min_points,
        **levels.chosen,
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
    rows = int(np.bincount(ranks).argmax()) + 2  # ranks start at 0, and the row counts itself
    weights = population.rows.weights
    return rows if weights is None else math.ceil(rows * min(weights.mean(), 1e15))
