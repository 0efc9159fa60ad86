"""AO-DBSCAN (Dockhorn, Braune and Kruse, 2015): eps and min_points by alternating optimisation.

From min_points 5 it takes the best eps, then the best min_points for that, until a pair comes up
again. The sampling and the rules for noise and ties are our own.
"""

from functools import cache
from typing import Annotated

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.resolution import find_min_eps
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.rows import NONE
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Links
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import Parameter

_SAMPLE = 1000
_LEVELS = 20  # tried at even quantiles, and as many again where the hierarchy pauses longest
_MIN_POINTS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24, 48)


@algorithm(bytes_per_row=600, groups=False)
class AoDbscan(Algorithm):
    """DBSCAN that searches for its own eps and min_points."""

    criterion: Annotated[
        str,
        Parameter(
            "What the search maximises.",
            choices=("silhouette", "density_silhouette", "correlation"),
        ),
    ] = "silhouette"

    def fit(self, neighbours: Neighbours) -> Fit:
        sample = np.random.default_rng(0).permutation(len(neighbours))[:_SAMPLE]
        distances = neighbours.pairwise(sample)
        # The criteria need numbers, and a user's distance may be infinite.
        distances = np.minimum(
            distances, 2 * distances.max(where=np.isfinite(distances), initial=1)
        )

        @cache
        def forest(min_points: int) -> Links:
            return neighbours.spanning_forest(neighbours.core_distances(min_points))

        @cache
        def merit(eps: float, min_points: int) -> tuple[float, ...]:
            all_labels, is_core = neighbours.dbscan(eps, min_points)
            coverage, labels = float(np.mean(all_labels != NONE)), all_labels[sample]
            if len(set(labels.tolist()) - {NONE}) < 2:
                return -2, coverage, -eps, -min_points
            if self.criterion == "correlation":
                score = _correlation(distances, labels)
            elif self.criterion == "silhouette":
                score = _silhouette(distances, labels)
            else:
                links, widest = forest(min_points), np.zeros(all_labels.max() + 2)
                inner = links.levels <= eps
                np.maximum.at(widest, all_labels[links.firsts[inner]], links.levels[inner])
                score = _silhouette(
                    distances, np.where(is_core[sample], labels, NONE), widest[labels]
                )
            # Silhouettes ignore noise, and so favour a few tight clusters. Let noise score 0.
            score *= 1 if self.criterion == "correlation" else coverage
            return round(score, 12), coverage, -eps, -min_points

        min_eps = find_min_eps(neighbours, 5, neighbours.core_distances(5))
        floor, error = float(min_eps.by_row[0]), float(np.median(neighbours.rounding_errors()))
        best, seen = (floor, 5), set()
        while best not in seen:
            seen.add(best)
            levels = _candidate_levels(np.maximum(forest(best[1]).levels, floor), error)
            eps = max([*levels, best[0]], key=lambda eps: merit(eps, best[1]))
            best = eps, max(_MIN_POINTS, key=lambda min_points: merit(eps, min_points))
        chosen = {"eps": best[0], "min_points": best[1]} | min_eps.if_any()
        return Fit(*neighbours.dbscan(*best), chosen=chosen, radii=np.array([best[0]]))


def _candidate_levels(levels: Floats, error: float) -> list[float]:
    """Return values of eps between two levels of the hierarchy, where rounding cannot matter."""
    levels = np.sort(levels)
    levels = levels[np.diff(levels, append=np.inf) > error]
    levels = np.append(levels, levels[-1:] * 1.001)
    if not len(levels):
        return []
    middles = (levels[:-1] + levels[1:]) / 2
    even = (np.linspace(0.5, 1, _LEVELS) * (len(middles) - 1)).astype(int)
    pauses = np.argsort(-np.diff(levels), kind="stable")[:_LEVELS]
    return np.unique(middles[np.concatenate([even, pauses])]).tolist()


def _silhouette(distances: Floats, labels: Ints, spreads: Floats | None = None) -> float:
    """Return the mean over clusters of (b - a) / max(a, b), as Rousseeuw has it.

    b is to the nearest other cluster. a is the mean within its own, unless `spreads` gives it.
    """
    rows = np.flatnonzero(labels != NONE)
    _, clusters, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return -1.0
    distances, same = distances[np.ix_(rows, rows)], np.equal.outer(clusters, clusters)
    b = distances.min(axis=1, where=~same, initial=np.inf)
    mates = sizes[clusters] - 1
    a = (
        distances.sum(axis=1, where=same) / np.maximum(mates, 1)
        if spreads is None
        else spreads[rows]
    )
    # A row on its own scores 0, as in Rousseeuw's silhouette.
    scores = np.divide(b - a, np.maximum(a, b), out=np.zeros(len(a)), where=(a != b) & (mates > 0))
    return float(np.mean(np.bincount(clusters, scores) / sizes))


def _correlation(distances: Floats, labels: Ints) -> float:
    """Correlate, over pairs, being in one cluster with being close. Noise is in none."""
    pairs = np.triu_indices(len(labels), 1)
    same, apart = (np.equal.outer(labels, labels) & (labels != NONE))[pairs], distances[pairs]
    return -float(np.corrcoef(same, apart)[0, 1]) if same.any() and np.ptp(apart) else -1.0
