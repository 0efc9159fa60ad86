"""FN-DBSCAN (Nasibov and Ulutagay, Fuzzy Sets and Systems 2009): fuzzy neighbourhoods.

The paper sets the slope of its membership functions against the diameter of the data. We set it
by the distance, eps, at which a membership has fallen to the least that still counts.
"""

from typing import Annotated

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.compute.kernels import Floats
from pgdense.errors import ParameterError
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import DEGREE, POSITIVE, SHARE, Parameter
from pgdense.spec.parameters import Eps, Standardise


@algorithm(radius="eps")
class FnDbscan(Algorithm):
    """DBSCAN in which a near neighbour counts for more than a far one."""

    eps: Eps
    decay: Annotated[
        str,
        Parameter(
            "How a neighbour's membership falls with distance.",
            choices=("linear", "exponential", "crisp"),
        ),
    ] = "linear"
    edge_membership: Annotated[float, Parameter("A neighbour's membership at eps.", SHARE)] = 0.1
    min_cardinality: Annotated[
        float | None,
        Parameter(
            "A core's memberships sum to at least this. Default: 3.", POSITIVE, loosen="smaller"
        ),
    ] = None
    relative_cardinality: Annotated[
        float | None,
        Parameter(
            "Instead of min_cardinality: that sum, as a share of the largest.",
            DEGREE,
            loosen="smaller if given",
        ),
    ] = None
    standardise: Standardise = False

    def __post_init__(self) -> None:
        if self.min_cardinality is not None and self.relative_cardinality is not None:
            raise ParameterError(
                "min_cardinality and relative_cardinality are both given", "Leave one out."
            )

    def membership(self, distances: Floats) -> Floats:
        if self.decay == "crisp" or not self.eps:
            return np.ones(len(distances))
        if self.decay == "linear":
            return 1 - distances * ((1 - self.edge_membership) / self.eps)
        return np.exp(np.square(distances / self.eps) * np.log(self.edge_membership))

    def fit(self, neighbours: Neighbours) -> Fit:
        if self.relative_cardinality is None:
            least = self.min_cardinality or 3.0
            is_core = neighbours.count(self.eps, self.membership, enough=least) >= least
        else:
            sums, groups = neighbours.count(self.eps, self.membership), neighbours.groups
            largest = np.zeros(groups.max() + 1)
            np.maximum.at(largest, groups, sums)
            is_core = sums >= largest[groups] * self.relative_cardinality * (1 - 1e-12)
        return Fit(*neighbours.dbscan(self.eps, is_core=is_core))
