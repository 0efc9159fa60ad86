"""Density hierarchies (Dockhorn, Braune and Kruse, 2015 and 2016).

One fixes min_points and lets eps rise, which is HDBSCAN*'s tree. The other fixes eps and lets
min_points fall; its level is 1 / min_points, so that in both a higher level is a looser one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgdense.algorithms.labels import NONE, Components, Nodes
from pgdense.algorithms.nested import jump_cuts
from pgdense.algorithms.nested.condensed import condense
from pgdense.algorithms.nested.dendrogram import Dendrogram, build_dendrogram, coarsened
from pgdense.algorithms.nested.spanning import Links, spanning_forest
from pgdense.algorithms.population import Population
from pgdense.algorithms.resolution import find_min_eps, medians, rounding_errors
from pgdense.compute.kernels import Floats, Ints
from pgdense.errors import ParameterError
from pgdense.neighbours import nearest
from pgdense.neighbours.nearest import Index, fold_nodes
from pgdense.spec.units import Distance

_DISC_IN_CORE_DISTANCES = 2.0
_BYTES_PER_ROW = {"parameter_change": 900, "alpha_shape": 1800}


@dataclass(frozen=True)
class Hierarchy:
    min_points: int | None  # None if eps is what is fixed
    eps: Distance | None  # with min_points, a horizontal cut
    cut: str
    min_cluster_size: int | None
    quantile: float
    alpha: float | None
    min_eps: Distance | None = None
    stored: Mapping[str, Any] | None = None  # an earlier result's columns

    @property
    def bytes_per_row(self) -> int:
        return _BYTES_PER_ROW.get(self.cut, 600)

    @property
    def _by_weight(self) -> bool:
        """min_cluster_size counts rows, but its default, min_points, is a weight."""
        return bool(self.min_points and not self.min_cluster_size)

    def on_population(self, population: Population) -> Components:
        population.check_fits(self.stored)
        index, cores = self._cores(population)
        if self.stored:
            rows = np.flatnonzero(self.stored["link"] > 0)
            links = Links(rows, self.stored["link"][rows] - 1, self.stored["link_level"][rows])
        else:
            links = spanning_forest(population, cores, index)
            links = links._replace(levels=self._levels(population, links.levels))
        count, core_levels = len(cores), self._levels(population, population.in_key_order(cores))
        tree = build_dendrogram(links, np.ones(count, np.int64))
        tree.levels[:count] = core_levels
        # The links are stored as they are, so that a recut can lower min_eps.
        targets, link_levels = tree.canonical_links()
        floors, errors, chosen = self._resolution(population, core_levels)
        tree, core_reach = coarsened(tree, floors, errors), np.maximum(core_levels, floors)
        weights = population.rows.counts() if self._by_weight else np.ones(count)
        size = self.min_cluster_size or self.min_points or 5
        nodes, component, probability, outlier_score = condense(
            tree, weights, size, self.cut == "leaf", by_distance=bool(self.min_points)
        )
        del tree
        core = component != NONE
        if self.cut not in ("eom", "leaf"):
            hosts, entries = self._first_reached(population, index, cores)
            tree = jump_cuts.with_borders(links, hosts, entries, floors, errors)
            nodes, component = self._cut_at_jumps(population, tree, core_reach)
            core = core_levels <= np.append(nodes.low, -1)[component] + errors
            probability = np.full(count, np.nan)
        columns = {
            "probability": probability,
            "outlier_score": outlier_score,
            "core_level": core_levels,
            "link": np.where(targets < 0, -1, targets + 1),
            "link_level": link_levels,
        }
        if self.eps and self.min_points:
            found = population.dbscan(population.space.measure("eps", self.eps), self.min_points)
            columns["probability"] = np.full(count, np.nan)
        else:
            reach = core_reach[core & (component != NONE)] if self.min_points else None
            found = Components(component, core, len(nodes.parent), nodes=nodes, reach=reach)
        return found._replace(columns=columns, chosen=chosen)

    def _resolution(
        self, population: Population, core_levels: Floats
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        """For each row, the lowest level and the error in a level; and what was chosen."""
        if not self.min_points:  # counts are exact, and finite in a stack
            return np.zeros(len(core_levels)), np.zeros(len(core_levels)), {}
        min_eps = find_min_eps(
            population, self.min_points, core_levels, self.min_eps, self._by_weight
        )
        chosen = {} if self.min_eps else {"min_eps": min_eps.recorded()}
        return min_eps.by_row, rounding_errors(population), chosen

    def _cores(self, population: Population) -> tuple[Index, Floats]:
        """The index to search, and by place the level at which each row becomes a core."""
        if self.min_points:
            return population.index, population.core_distances(self.min_points)
        index = population.index._replace(step=population.from_space(population.space.eps))
        weights = population.rows.weights
        largest = 1.0 if weights is None else weights.max(where=np.isfinite(weights), initial=0)
        # A power of ten above every weight, so that none is clipped and whole ones stay whole.
        scale = 1.0 if weights is None else 10.0 ** np.ceil(np.log10(max(largest, 1.0)))
        units, unit = population.units(scale)
        totals, sums = np.concatenate(([0], units.cumsum())), np.empty(len(units), np.int64)
        population.each(nearest.neighbour_weights, lambda: (totals, sums), index)
        with np.errstate(divide="ignore"):
            return index, (unit / scale) / sums

    def _levels(self, population: Population, values: Floats) -> Floats:
        return population.lengths(values) if self.min_points else values

    def _first_reached(
        self, population: Population, index: Index, cores: Floats
    ) -> tuple[Ints, Floats]:
        hosts, entries = np.empty(len(cores), np.int64), np.empty(len(cores))
        shared = (cores, fold_nodes(index, cores, np.minimum), hosts, entries)
        population.each(nearest.first_reached, lambda: shared, index)
        entries = self._levels(population, population.in_key_order(entries))
        return population.in_key_order(population.ranks[hosts]), entries

    def _cut_at_jumps(
        self, population: Population, tree: Dendrogram, core_reach: Floats
    ) -> tuple[Nodes, Ints]:
        groups = population.usable_groups
        if self.cut == "parameter_change":
            with np.errstate(divide="ignore"):
                heights = tree.levels if self.min_points else -np.round(1 / tree.levels, 9)
        elif population.positions is None:
            raise ParameterError(
                "cut alpha_shape measures areas, so it needs rows on a plane or on the ground",
                "Use another cut with heights, with features, or with objects of your own.",
            )
        else:
            radii = self._disc_radii(population, core_reach, groups)
            heights = jump_cuts.alpha_areas(
                tree, population.positions, groups, radii, population.pool
            )
        return jump_cuts.cut_at_jumps(tree, heights, groups, self.quantile)

    def _disc_radii(self, population: Population, core_reach: Floats, groups: Ints) -> Floats:
        """For each group: the root of alpha, or from the data."""
        space, count = population.space, int(groups.max()) + 1
        if self.alpha or not self.min_points:
            radius = np.sqrt(self.alpha) / space.reported_per_unit if self.alpha else space.eps
            return np.full(count, radius)
        typical = medians(core_reach, groups, count, population.rows.counts())
        return _DISC_IN_CORE_DISTANCES * np.nan_to_num(typical, posinf=0) / space.reported_per_unit
