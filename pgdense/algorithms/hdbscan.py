"""Density hierarchies (Dockhorn, Braune and Kruse, 2015 and 2016).

One fixes min_points and lets eps rise, which is HDBSCAN*'s tree. The other fixes eps and lets
min_points fall; its level is 1 / min_points, so that in both a higher level is a looser one.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit, Nodes
from pgdense.algorithms.steps import jump_cuts
from pgdense.algorithms.steps.condensed import condense
from pgdense.algorithms.steps.dendrogram import Dendrogram, build_dendrogram, coarsened
from pgdense.algorithms.steps.prediction import CoreRule, NearestRule
from pgdense.algorithms.steps.resolution import find_min_eps
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.rows import NONE
from pgdense.compute.weights import fixed_point, medians
from pgdense.errors import DamagedResultError, ParameterError
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Links
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import COUNT, POSITIVE, SHARE, Parameter
from pgdense.spec.parameters import CutEps, Eps, MinEps, MinPoints, SmallestCluster
from pgdense.spec.tables import BIGINT, FINITE, FLOAT, TREE, Column

_DISC_IN_CORE_DISTANCES = 2.0
_BYTES_PER_ROW = {"parameter_change": 900, "alpha_shape": 1800}

Cut = Annotated[
    str,
    Parameter(
        "How clusters are picked from the hierarchy.",
        choices=("eom", "leaf", "parameter_change", "alpha_shape"),
    ),
]
Quantile = Annotated[
    float, Parameter("For the last two cuts: jumps above this quantile part clusters.", SHARE)
]
Alpha = Annotated[
    float | None,
    Parameter(
        "For alpha_shape: the squared radius of its discs. Default: from the data.", POSITIVE
    ),
]
LargestCluster = Annotated[
    int | None,
    Parameter(
        "For eom and leaf: the most rows in a cluster. A larger one gives way to those inside it,"
        " or to noise.",
        COUNT,
        loosen="larger",
        since=(0, 5),
    ),
]

CONDENSED_CUTS = ("eom", "leaf")
_CUT_PARAMETERS = ("cut", "quantile", "alpha", "min_cluster_size", "max_cluster_size")
_IN_COMMON: dict[str, Any] = {
    "bytes_per_row": lambda self: _BYTES_PER_ROW.get(self.cut, 600),
    "labels": [
        Column(
            "probability", FLOAT, "From 0 at the fringe of the row's cluster to 1 at its centre."
        ),
        Column("outlier_score", FLOAT, "GLOSH: from 0 to 1, higher for more of an outlier."),
        Column("core_level", FINITE, "The level from which the row is a core."),
        Column(
            "link",
            BIGINT,
            "The row that it joins, by position in key order among those not skipped.",
        ),
        Column("link_level", FINITE, "The level at which it does."),
    ],
    "tables": [TREE],
    "recut_from": ("link", "link_level"),
}


class _Levels(NamedTuple):
    """The arrays are by row."""

    core_levels: Floats  # the level from which it is a core
    floors: Floats  # below which no cluster splits
    errors: Floats  # by which rounding may set two equal levels apart
    weights: Floats  # towards the size of a cluster
    min_size: int
    radius: float | None = None  # if it is fixed, so that the levels are no distances
    chosen: Mapping[str, Any] = {}


class _Hierarchy(Algorithm):
    cut: str
    quantile: float
    alpha: float | None
    min_cluster_size: int | None
    max_cluster_size: int | None

    def __post_init__(self) -> None:
        if self.max_cluster_size is None:
            return
        if self.cut not in CONDENSED_CUTS:
            raise ParameterError(
                f"max_cluster_size has no meaning with cut {self.cut}",
                "Use cut eom or leaf, or leave it out.",
            )
        if self.max_cluster_size < (self.min_cluster_size or 1):
            raise ParameterError(
                f"max_cluster_size is below min_cluster_size, which is {self.min_cluster_size}",
                "Raise it, or lower min_cluster_size.",
            )

    @abstractmethod
    def levels(self, neighbours: Neighbours) -> _Levels: ...

    def fit(self, neighbours: Neighbours) -> Fit:
        levels = self.levels(neighbours)
        return self.flatten(
            neighbours, levels, neighbours.spanning_forest(levels.core_levels, levels.radius)
        )

    def refit(self, neighbours: Neighbours, stored: Mapping[str, Any]) -> Fit:
        rows = np.flatnonzero(stored["link"] > 0)
        links = Links(rows, stored["link"][rows] - 1, stored["link_level"][rows])
        if not ((links.seconds < rows) & (links.levels >= 0)).all():
            raise DamagedResultError
        return self.flatten(neighbours, self.levels(neighbours), links)

    def flatten(self, neighbours: Neighbours, levels: _Levels, links: Links) -> Fit:
        count, by_distance = len(neighbours), levels.radius is None
        tree = build_dendrogram(links, np.ones(count, np.int64))
        tree.levels[:count] = levels.core_levels
        # The links are stored as they are, so that a recut can lower min_eps.
        targets, link_levels = tree.canonical_links()
        tree = coarsened(tree, levels.floors, levels.errors)
        max_size = self.max_cluster_size or math.inf
        nodes, labels, probability, outlier_score = condense(
            tree, levels.weights, levels.min_size, max_size, self.cut == "leaf", by_distance
        )
        del tree
        is_core = labels != NONE
        if self.cut not in CONDENSED_CUTS:
            nodes, labels = self._cut_at_jumps(neighbours, levels, links)
            is_core = levels.core_levels <= np.append(nodes.low, -1)[labels] + levels.errors
            probability = np.full(count, np.nan)
        columns = {
            "probability": probability,
            "outlier_score": outlier_score,
            "core_level": levels.core_levels,
            "link": np.where(targets == NONE, NONE, targets + 1),
            "link_level": link_levels,
        }
        radii = np.maximum(levels.core_levels, levels.floors)[is_core & (labels != NONE)]
        return Fit(
            labels, is_core, columns, levels.chosen, nodes, radii=radii if by_distance else None
        )

    def _cut_at_jumps(
        self, neighbours: Neighbours, levels: _Levels, links: Links
    ) -> tuple[Nodes, Ints]:
        cores, entries = neighbours.first_cores(levels.core_levels, levels.radius)
        tree = jump_cuts.with_borders(links, cores, entries, levels.floors, levels.errors)
        if self.cut == "alpha_shape":
            heights = self._areas(neighbours, levels, tree)
        elif levels.radius is None:
            heights = tree.levels
        else:
            with np.errstate(divide="ignore"):
                heights = -np.round(1 / tree.levels, 9)
        return jump_cuts.cut_at_jumps(tree, heights, neighbours.groups, self.quantile)

    def _areas(self, neighbours: Neighbours, levels: _Levels, tree: Dendrogram) -> Floats:
        if (points := neighbours.surface_points()) is None:
            raise ParameterError(
                "cut alpha_shape measures areas, so it needs rows on a plane or on the ground",
                "Use another cut with heights, with features, or with objects of your own.",
            )
        groups, count = neighbours.groups, int(neighbours.groups.max()) + 1
        if self.alpha or levels.radius is not None:
            radii = np.full(count, math.sqrt(self.alpha) if self.alpha else levels.radius)
        else:
            distances = np.maximum(levels.core_levels, levels.floors)
            typical = medians(distances, groups, count, neighbours.rows.counts())
            radii = _DISC_IN_CORE_DISTANCES * np.nan_to_num(typical, posinf=0)
        radii = radii / neighbours.space.reported_per_unit
        return jump_cuts.alpha_areas(tree, points, groups, radii, neighbours.pool)


@algorithm(radius=("eps", "min_eps"), recut=("eps", "min_eps", *_CUT_PARAMETERS), **_IN_COMMON)
class Hdbscan(_Hierarchy):
    """Find clusters of differing density, from DBSCAN's hierarchy over all values of eps."""

    min_points: MinPoints = 5
    cut: Cut = "eom"
    min_cluster_size: SmallestCluster = None
    eps: CutEps = None
    quantile: Quantile = 0.95
    alpha: Alpha = None
    min_eps: MinEps = None
    max_cluster_size: LargestCluster = None

    def __post_init__(self) -> None:
        if self.max_cluster_size and self.eps is not None:
            raise ParameterError(
                "max_cluster_size has no meaning with eps, which gives DBSCAN's clusters",
                "Leave one out.",
            )
        super().__post_init__()

    def levels(self, neighbours: Neighbours) -> _Levels:
        # min_cluster_size counts rows, but its default, min_points, is a weight.
        cores, by_weight = neighbours.core_distances(self.min_points), not self.min_cluster_size
        min_eps = find_min_eps(neighbours, self.min_points, cores, self.min_eps, by_weight)
        return _Levels(
            cores,
            min_eps.by_row,
            neighbours.rounding_errors(),
            neighbours.rows.counts() if by_weight else np.ones(len(cores)),
            self.min_cluster_size or self.min_points,
            chosen={"min_eps": min_eps.recorded()} if self.min_eps is None else {},
        )

    def flatten(self, neighbours: Neighbours, levels: _Levels, links: Links) -> Fit:
        fit = super().flatten(neighbours, levels, links)
        if self.eps is None:
            return fit
        columns = {**fit.columns, "probability": np.full(len(neighbours), np.nan)}
        return Fit(*neighbours.dbscan(self.eps, self.min_points), columns, fit.chosen)

    def core_rule(self) -> CoreRule | NearestRule:
        if self.eps is not None:
            return CoreRule.crisp(self.eps, self.min_points)
        if self.cut not in CONDENSED_CUTS:  # these have borders, so a row need not be a core
            return NearestRule(core_distance="core_level")
        return NearestRule(self.min_points - 1, "core_level", columns=("probability",))


@algorithm(radius="eps", recut=_CUT_PARAMETERS, **_IN_COMMON)
class EpsHdbscan(_Hierarchy):
    """Find clusters of differing density, from the hierarchy over all values of min_points."""

    eps: Eps
    cut: Cut = "eom"
    min_cluster_size: SmallestCluster = None
    quantile: Quantile = 0.95
    alpha: Alpha = None
    max_cluster_size: LargestCluster = None

    def levels(self, neighbours: Neighbours) -> _Levels:
        count, weights = len(neighbours), neighbours.rows.weights
        largest = 1.0 if weights is None else weights.max(where=np.isfinite(weights), initial=0)
        # A power of ten above every weight, so that none is clipped and whole ones stay whole.
        scale = 10.0 ** np.ceil(np.log10(max(largest, 1.0)))
        units, unit = fixed_point(weights, count, scale)
        with np.errstate(divide="ignore"):
            cores = (unit / scale) / neighbours.sum_within(self.eps, units)
        zeros = np.zeros(count)  # counts are exact, and finite in a stack
        return _Levels(cores, zeros, zeros, np.ones(count), self.min_cluster_size or 5, self.eps)

    def core_rule(self) -> NearestRule:
        columns = ("probability",) if self.cut in CONDENSED_CUTS else ()
        return NearestRule(limit=self.eps, columns=columns)
