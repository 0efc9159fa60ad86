"""Labels new rows against a finished clustering, which they leave as it is.

A newcomer meets the fitted rows as if it were one more of them, but alone: newcomers do not count
for each other, make no fitted row a core, and found no cluster. A copy of a fitted row is that row.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.algorithms.crisp.st_dbscan import StDbscan
from pgdense.algorithms.fuzzy.trio import FuzzyCore, FuzzyDbscan
from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.vicinity import Vicinity
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.ragged import pick
from pgdense.neighbours.multistep import Lists


def as_fuzzy(fitted: Dbscan | StDbscan | FuzzyDbscan) -> FuzzyDbscan:
    if isinstance(fitted, FuzzyDbscan):
        return fitted
    return FuzzyCore(min_points_low=int(fitted.min_points), min_points_high=int(fitted.min_points))


@dataclass(frozen=True)
class Newcomers:
    """Keys below `len(strengths)` are fitted rows, and index the arrays; the rest are newcomers."""

    fitted: Dbscan | StDbscan | FuzzyDbscan
    clusters: Ints  # NONE for a row that has no tie to any cluster
    strengths: Floats  # of a core, else 0

    def on_population(self, population: Population) -> Components:
        rule, rows, space = as_fuzzy(self.fitted), population.rows, population.space
        entries = np.minimum(rows.keys, len(self.strengths))
        is_new = entries == len(self.strengths)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        population = replace(population, rows=replace(rows, weights=np.where(is_new, 0, weights)))
        windows = self.fitted.windows(rows) if isinstance(self.fitted, StDbscan) else []
        vicinity = Vicinity(population, space.eps, windows)
        # A place stands for its lowest row, which is a fitted one if it has any.
        places, stored = vicinity.places, entries[vicinity.rows]
        strengths, clusters = (
            np.append(self.strengths, 0)[stored],
            np.append(self.clusters, NONE)[stored],
        )
        cores = np.where(strengths > 0, clusters, NONE)
        is_fresh = is_new[vicinity.rows]
        asking = np.zeros(len(stored), np.bool_)
        asking[places[is_new]] = True
        asking &= is_fresh | (clusters != NONE)

        ramp = rule.core_ramp(space)

        def would_link(lists: Lists) -> tuple[Any, list[Any]]:
            return ramp.falling(lists.bounds) > 0, [lists.bounds]

        component = vicinity.adopt(cores, would_link, asking).component
        around = vicinity.weigh(ramp.falling, rule.counts.high, np.flatnonzero(asking & is_fresh))
        own = rule.counts.rising(np.round(around[places] + weights, 8))
        degrees = np.where(is_fresh[places], own, strengths[places]) * (component != NONE)
        found = Components(component, degrees > 0, int(self.clusters.max(initial=0)) + 1)
        if not isinstance(self.fitted, FuzzyDbscan):
            takes_borders = not isinstance(self.fitted, Dbscan) or self.fitted.borders
            return found._replace(component=np.where(found.core | takes_borders, component, NONE))
        ties = rule.find_ties(vicinity, asking, cores, strengths)
        ties = pick(ties, ~found.core[ties.rows] | rule.cores_overlap)
        return found._replace(columns={"membership": degrees}, ties=ties, tie_rule=rule.tie_rule)
