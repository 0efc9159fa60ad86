"""AO-DBSCAN (Dockhorn, Braune and Kruse, 2015): eps and min_points by alternating optimisation.

From min_points 5 it takes the best eps, then the best min_points for that, until a pair comes up
again. The sampling and the rules for noise and ties are our own.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.nested.spanning import Links, spanning_forest
from pgdense.algorithms.population import Population
from pgdense.algorithms.resolution import find_min_eps, rounding_errors
from pgdense.compute.kernels import Floats, Ints

_SAMPLE = 1000
_LEVELS = 20  # tried at even quantiles, and as many again where the hierarchy pauses longest
_MIN_POINTS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 24, 48)


@dataclass(frozen=True)
class AoDbscan:
    criterion: str

    bytes_per_row = 600

    def on_population(self, population: Population) -> Components:
        sample, distances = population.sample_distances(_SAMPLE)
        # The criteria need numbers, and a user's distance may be infinite.
        distances = np.minimum(
            distances, 2 * distances.max(where=np.isfinite(distances), initial=1)
        )

        @cache
        def forest(min_points: int) -> Links:
            links = spanning_forest(
                population, population.core_distances(min_points), population.index
            )
            return links._replace(levels=population.to_space(links.levels))

        @cache
        def merit(eps: float, min_points: int) -> tuple[float, ...]:
            found = population.dbscan(eps, min_points)
            coverage, labels = float(np.mean(found.component != NONE)), found.component[sample]
            if len(set(labels.tolist()) - {NONE}) < 2:
                return -2, coverage, -eps, -min_points
            if self.criterion == "correlation":
                score = _correlation(distances, labels)
            elif self.criterion == "silhouette":
                score = _silhouette(distances, labels)
            else:
                links, widest = forest(min_points), np.zeros(found.limit + 1)
                inner = links.levels <= eps
                np.maximum.at(widest, found.component[links.firsts[inner]], links.levels[inner])
                score = _silhouette(
                    distances, np.where(found.core[sample], labels, NONE), widest[labels]
                )
            # Silhouettes ignore noise, and so favour a few tight clusters. Let noise score 0.
            score *= 1 if self.criterion == "correlation" else coverage
            return round(score, 12), coverage, -eps, -min_points

        per_unit = population.space.reported_per_unit
        min_eps = find_min_eps(population, 5, population.in_key_order(population.core_distances(5)))
        floor, error = min_eps.by_row[0] / per_unit, rounding_errors(population) / per_unit
        best, seen = (float(floor), 5), set()
        while best not in seen:
            seen.add(best)
            levels = _candidate_levels(np.maximum(forest(best[1]).levels, floor), np.median(error))
            eps = max([*levels, best[0]], key=lambda eps: merit(eps, best[1]))
            best = eps, max(_MIN_POINTS, key=lambda min_points: merit(eps, min_points))
        chosen = {"eps": best[0] * per_unit, "min_points": best[1]} | min_eps.if_any()
        return population.dbscan(*best)._replace(
            chosen=chosen, reach=np.array([best[0] * per_unit])
        )


def _candidate_levels(levels: Floats, error: float) -> list[float]:
    """Values of eps between two levels of the hierarchy, where rounding cannot matter."""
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
    """The mean over clusters of (b - a) / max(a, b), where b is to the nearest other cluster.

    a is the mean distance within the cluster, unless `spreads` gives it.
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
    """Pearson's, over pairs, between being in one cluster and being close. Noise is in none."""
    pairs = np.triu_indices(len(labels), 1)
    same, apart = (np.equal.outer(labels, labels) & (labels != NONE))[pairs], distances[pairs]
    return -float(np.corrcoef(same, apart)[0, 1]) if same.any() and np.ptp(apart) else -1.0
