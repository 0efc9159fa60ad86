"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999), exact, with scikit-learn's tie rules.

`Neighbours.ordering` visits the rows by least reachability. Clusters are then the valleys of that
plot, or DBSCAN's at one eps.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.prediction import CoreRule, NearestRule
from pgdense.algorithms.steps.resolution import find_min_eps
from pgdense.algorithms.steps.xi import cut_by_xi, reachability_plot
from pgdense.compute.rows import NONE
from pgdense.errors import DamagedResultError, ParameterError
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import DISTANCE, SHARE, Parameter
from pgdense.spec.parameters import CutEps, MinEps, MinPoints, SmallestCluster
from pgdense.spec.tables import BIGINT, FINITE, OTHER_ROW, TREE, Column

Xi = Annotated[
    float, Parameter("The least relative step in reachability that bounds a cluster.", SHARE)
]


@algorithm(
    radius=("max_eps", "eps", "min_eps"),
    labels=[
        Column("ordering", BIGINT, "The row's position in the reachability plot, from 1."),
        Column("reachability", FINITE, "NULL where undefined."),
        Column("core_distance", FINITE, "NULL where undefined."),
        Column("predecessor", OTHER_ROW, "Key of the core that reached it."),
    ],
    tables=[TREE],
    recut=("eps", "min_eps", "xi", "min_cluster_size"),
    recut_from=("ordering", "reachability", "core_distance", "predecessor"),
)
class Optics(Algorithm):
    """Order the rows so that clusters of every density show as valleys of reachability."""

    min_points: MinPoints = 5
    max_eps: Annotated[
        float | None,
        Parameter(
            "Rows farther apart are never neighbours. Default: no limit.", DISTANCE, loosen="larger"
        ),
    ] = None
    xi: Xi = 0.05
    eps: CutEps = None
    min_cluster_size: SmallestCluster = None
    min_eps: MinEps = None

    def fit(self, neighbours: Neighbours) -> Fit:
        found = neighbours.ordering(self.min_points, self._limit())
        columns = {
            "ordering": found.position + 1,
            "reachability": found.reachability,
            "core_distance": found.core_distance,
            "predecessor": found.predecessor,
        }
        return self._cut(neighbours, columns)

    def refit(self, neighbours: Neighbours, stored: Mapping[str, Any]) -> Fit:
        if not np.array_equal(np.sort(stored["ordering"]), np.arange(len(neighbours)) + 1):
            raise DamagedResultError
        return self._cut(neighbours, stored)

    def core_rule(self) -> CoreRule | NearestRule:
        if self.eps is not None:
            return CoreRule.crisp(self.eps, self.min_points)
        # A valley also holds rows that are no cores at its level.
        return NearestRule(core_distance="core_distance", limit=self._limit())

    def _limit(self) -> float:
        limit = math.inf if self.max_eps is None else self.max_eps
        for name, given in (("eps", self.eps), ("min_eps", self.min_eps)):
            if given is not None and given > limit:
                raise ParameterError(f"{name} is above max_eps", "Lower it, or raise max_eps.")
        return limit

    def _cut(self, neighbours: Neighbours, columns: Mapping[str, Any]) -> Fit:
        limit, core_distances = self._limit(), columns["core_distance"]
        if self.eps is not None:  # the ordering alone would miss borders that precede their core
            return Fit(*neighbours.dbscan(self.eps, self.min_points), columns)
        # min_cluster_size counts rows, but its default, min_points, is a weight.
        by_weight = not self.min_cluster_size
        min_eps = find_min_eps(neighbours, self.min_points, core_distances, self.min_eps, by_weight)
        min_eps = min_eps._replace(by_row=np.minimum(min_eps.by_row, limit))
        core_distances = np.maximum(core_distances, min_eps.by_row)
        plot = reachability_plot(
            columns["ordering"] - 1,
            np.maximum(columns["reachability"], min_eps.by_row),
            core_distances,
            columns["predecessor"],
            neighbours.rows.counts() if by_weight else np.ones(len(neighbours)),
        )
        size = self.min_cluster_size or self.min_points
        nodes, labels = cut_by_xi(plot, self.xi, self.min_points, size)
        is_core = np.isfinite(core_distances) & (labels != NONE)
        chosen = {"min_eps": min_eps.recorded()} if self.min_eps is None else {}
        return Fit(labels, is_core, columns, chosen, nodes, radii=core_distances[is_core])
