"""GDBSCAN (Sander, Ester, Kriegel and Xu, 1998) is DBSCAN for any neighbour rule and any weight.

The run has made the predicate part of `neighbours`.
"""

from collections.abc import Callable
from typing import Annotated, Any

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import DISTANCE, FUNCTION, POSITIVE, Parameter
from pgdense.spec.parameters import Borders


@algorithm(radius="eps", halo=2, bytes_per_row=230)
class Gdbscan(Algorithm):
    """DBSCAN in which neighbours are the rows within eps that also pass a predicate.

    `predicate` is the name of a SQL function, or a Python function of two shapely geometries or
    other items. It counts if it holds in either order, and a row is always its own neighbour.
    """

    predicate: Annotated[
        str | Callable[[Any, Any], object],
        Parameter("A boolean function of two geometries, such as ST_Touches.", FUNCTION),
    ]
    eps: Annotated[
        float,
        Parameter("How far apart rows that pass the predicate may be.", DISTANCE, loosen="larger"),
    ] = 0
    min_weight: Annotated[
        float,
        Parameter(
            "A row whose neighbours, itself included, weigh this much is a core.",
            POSITIVE,
            loosen="smaller",
        ),
    ] = 1
    borders: Borders = True

    def fit(self, neighbours: Neighbours) -> Fit:
        return Fit(*neighbours.dbscan(self.eps, self.min_weight, borders=self.borders))
