"""Values of eps worth trying, from the sorted k-distance curve of Ester and others (1996)."""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from pgdense.algorithms.steps import k_distances
from pgdense.algorithms.steps.resolution import find_min_eps
from pgdense.compute.rows import NONE
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import operation
from pgdense.spec.kinds import Parameter
from pgdense.spec.parameters import OF_THE_SOURCE, MinPoints, Source
from pgdense.spec.reports import counted
from pgdense.spec.tables import CURVE, SUGGESTIONS

if TYPE_CHECKING:
    from pgdense.run.call import Call

_SHARES = (0.25, 0.5, 0.75, 0.9)
_SHARED = ("group_by", "weight", "metric", "features", "replace", "memory", "threads")


@operation(shared=(*OF_THE_SOURCE, *_SHARED), tables=[SUGGESTIONS, CURVE])
class Suggest:
    """Propose values of eps, each with the clusters and noise that it would give.

    It returns the `suggestions` and the k-distance `curve`, each a list of dictionaries, and any
    `hints`. If rows share positions, `min_eps` is the distance below which nothing is proposed.
    """

    source: Source = None
    output: Annotated[str | None, Parameter("Also write the tables OUTPUT and OUTPUT_curve.")] = (
        None
    )
    min_points: MinPoints = 5

    def run(self, call: "Call") -> dict[str, Any]:
        from pgdense.run.tabulate import tabulate

        return tabulate(call, self.compute)

    def compute(self, neighbours: Neighbours) -> dict[str, Any]:
        distances = neighbours.core_distances(self.min_points)
        min_eps = find_min_eps(neighbours, self.min_points, distances)
        usable = min_eps.as_eps(distances, neighbours.rounding_errors())
        distances, usable = distances[np.isfinite(distances)], usable[np.isfinite(usable)]
        if not len(distances):
            return min_eps.if_any()
        percentiles = k_distances.curve(distances).tolist()
        curve = [{"core_share": n / 100, "eps": eps} for n, eps in enumerate(percentiles)]
        values = k_distances.curve(usable if len(usable) else distances)
        knee = k_distances.round_up(k_distances.knee(values))
        picks = {knee, *(k_distances.round_up(values[round(100 * share)]) for share in _SHARES)}
        suggestions = [self._try(neighbours, eps) | {"knee": eps == knee} for eps in sorted(picks)]
        return {"suggestions": suggestions, "curve": curve} | min_eps.if_any()

    def _try(self, neighbours: Neighbours, eps: float) -> dict[str, Any]:
        labels, _ = neighbours.dbscan(eps, self.min_points)
        sizes = np.bincount(labels[labels != NONE])
        return {
            "eps": eps,
            "unit": neighbours.space.unit,
            "clusters": int(np.count_nonzero(sizes)),
            "noise_share": 1 - int(sizes.sum()) / len(labels),
            "largest_share": int(sizes.max(initial=0)) / len(labels),
        }

    @staticmethod
    def answer(report: dict[str, Any]) -> dict[str, Any]:
        return report

    @staticmethod
    def describe(report: dict[str, Any]) -> list[str]:
        lines = [
            f"eps {each['eps']:g} {each['unit']}: {counted(each['clusters'], 'cluster')},"
            f" {each['noise_share']:.0%} noise, {each['largest_share']:.0%} in the largest"
            + (" (the knee of the curve)" if each["knee"] else "")
            for each in report["suggestions"]
        ]
        return [*lines, *report["hints"]] or ["No row has min_points neighbours at any eps."]
