"""DBSCAN (Ester, Kriegel, Sander and Xu, KDD 1996).

A row is a core if its neighbours, itself included, weigh at least `min_points`. Clusters are the
connected components of the cores. Any other row with a core for a neighbour is a border of its
nearest core's cluster; without borders this is DBSCAN*. `Neighbours.dbscan` has these three steps,
as many other methods build on them.
"""

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.prediction import CoreRule
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.parameters import Borders, Eps, MinPoints


# A row's label needs its neighbours' core flags, which need their own neighbours.
@algorithm(radius="eps", halo=2, bytes_per_row=230)
class Dbscan(Algorithm):
    """Find the regions where at least min_points rows lie within eps of each other."""

    eps: Eps
    min_points: MinPoints = 5
    borders: Borders = True

    def fit(self, neighbours: Neighbours) -> Fit:
        return Fit(*neighbours.dbscan(self.eps, self.min_points, borders=self.borders))

    def core_rule(self) -> CoreRule:
        return CoreRule.crisp(self.eps, self.min_points)._replace(borders=self.borders)
