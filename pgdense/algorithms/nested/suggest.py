"""Values of eps worth trying, from the sorted k-distance curve of Ester and others (1996)."""

from dataclasses import dataclass

import numpy as np

from pgdense.algorithms import k_distances
from pgdense.algorithms.labels import NONE, Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.resolution import find_min_eps, rounding_errors

_SHARES = (0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Suggest:
    min_points: int

    def on_population(self, population: Population) -> Components:
        count = len(population)
        cores = population.in_key_order(population.core_distances(self.min_points))
        cores = population.lengths(cores)
        min_eps = find_min_eps(population, self.min_points, cores)
        telling = min_eps.as_eps(cores, rounding_errors(population))
        cores, telling = cores[np.isfinite(cores)], telling[np.isfinite(telling)]
        shares = np.arange(101) / 100
        curve, suggestions = [], []
        if len(cores):
            values = k_distances.curve(cores)
            curve = [
                {"core_share": s, "eps": v}
                for s, v in zip(shares.tolist(), values.tolist(), strict=True)
            ]
            values = k_distances.curve(telling) if len(telling) else values
            knee = k_distances.knee(values)
            picks = [knee, *(values[round(100 * share)] for share in _SHARES)]
            for eps in sorted(set(map(k_distances.round_up, picks))):
                found = population.dbscan(eps / population.space.reported_per_unit, self.min_points)
                sizes = np.bincount(found.component[found.component != NONE])
                suggestions.append(
                    {
                        "eps": eps,
                        "unit": population.space.unit,
                        "clusters": int(np.count_nonzero(sizes)),
                        "noise_share": 1 - int(sizes.sum()) / count,
                        "largest_share": int(sizes.max(initial=0)) / count,
                        "knee": eps == k_distances.round_up(knee),
                    }
                )
        chosen = {"suggestions": suggestions, "curve": curve} | min_eps.if_any()
        return Components(np.full(count, NONE), np.zeros(count, np.bool_), 0, chosen=chosen)
