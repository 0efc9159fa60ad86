"""FN-DBSCAN (Nasibov and Ulutagay, Fuzzy Sets and Systems 2009): fuzzy neighbourhoods.

The paper sets the slope of its membership functions against the diameter of the data. We set it
by the distance, eps, at which a membership has fallen to the least that still counts.
"""

from dataclasses import dataclass

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.algorithms.population import Population
from pgdense.algorithms.vicinity import Vicinity
from pgdense.compute.kernels import Floats
from pgdense.errors import ParameterError


@dataclass(frozen=True)
class FnDbscan:
    decay: str
    edge_membership: float
    min_cardinality: float | None
    relative_cardinality: float | None

    def __post_init__(self) -> None:
        if self.min_cardinality is not None and self.relative_cardinality is not None:
            raise ParameterError(
                "min_cardinality and relative_cardinality are both given", "Leave one out."
            )

    def on_population(self, population: Population) -> Components:
        eps = population.space.eps

        def linear(distances: Floats) -> Floats:
            return 1 - distances * ((1 - self.edge_membership) / eps)

        def exponential(distances: Floats) -> Floats:
            return np.exp(np.square(distances / eps) * np.log(self.edge_membership))

        membership = {"linear": linear, "exponential": exponential}.get(self.decay) if eps else None
        vicinity = Vicinity(population, eps)
        if self.relative_cardinality is None:
            least = self.min_cardinality or 3.0
            is_core = vicinity.weigh(membership, least) >= least
        else:
            sums, groups = vicinity.weigh(membership), vicinity.scope.search.groups
            largest = np.zeros(groups.max() + 1)
            np.maximum.at(largest, groups, sums)
            is_core = sums >= largest[groups] * self.relative_cardinality * (1 - 1e-12)
        return population.dbscan(eps, 1, cores=is_core[vicinity.places])
