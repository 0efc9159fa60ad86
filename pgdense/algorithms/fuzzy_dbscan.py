"""Fuzzy Core, Fuzzy Border and Fuzzy DBSCAN (Ienco and Bordogna, Soft Computing 2018).

Each softens one or both of DBSCAN's thresholds into a ramp. A core has a *strength*, from the ramp
over counts; a neighbour has a *closeness*, from the ramp over distances; and the link between a row
and a core is the lesser of the two.
"""

import math
from abc import abstractmethod
from typing import Annotated, Any

import numpy as np

from pgdense.algorithms.base import Algorithm, Fit
from pgdense.algorithms.steps.memberships import Ramp, Sharing, find_core_links
from pgdense.algorithms.steps.prediction import CoreRule
from pgdense.compute.rows import NONE
from pgdense.errors import ParameterError
from pgdense.neighbours.interface import Neighbours
from pgdense.spec.declarations import algorithm
from pgdense.spec.kinds import COUNT, DISTANCE, WHOLE, Parameter
from pgdense.spec.parameters import Eps, MinMembership, MinPoints
from pgdense.spec.tables import MEMBERSHIP, MEMBERSHIPS

EpsHigh = Annotated[
    float,
    Parameter("The distance at which neighbourhood has faded to 0.", DISTANCE, loosen="larger"),
]
EpsLow = Annotated[
    float | None,
    Parameter(
        "Rows this near are full neighbours. Default: half of eps_high.", DISTANCE, loosen="larger"
    ),
]
MinPointsLow = Annotated[
    int | None,
    Parameter(
        "A core has more neighbours than this. Default: half of min_points_high.",
        WHOLE,
        loosen="smaller",
    ),
]
MinPointsHigh = Annotated[
    int | None,
    Parameter("With this many it is a full core. Default: twice min_points_low, or 10.", COUNT),
]
BorderMembership = Annotated[
    str,
    Parameter(
        "Which of a cluster's neighbouring cores sets a border's membership: the weakest tie, as"
        " in the paper, or the strongest.",
        choices=("min", "max"),
    ),
]

_IN_COMMON: dict[str, Any] = {
    "halo": 2,
    "bytes_per_row": 750,
    "labels": [MEMBERSHIP],
    "tables": [MEMBERSHIPS],
    "recut": ("min_membership", "min_cluster_size"),
}


class _Fuzzy(Algorithm):
    @abstractmethod
    def core_rule(self) -> CoreRule: ...

    def fit(self, neighbours: Neighbours) -> Fit:
        rule = self.core_rule()
        counts, linking = rule.counts, rule.linking
        if linking.is_step and counts.is_step:
            labels, is_core = neighbours.dbscan(linking.high, counts.high)
            strengths = is_core.astype(np.float64)
        else:
            weights = neighbours.count(rule.closeness.high, linking.falling, enough=counts.high)
            strengths = counts.rising(weights)
            # Cores link wherever their closeness is above 0.
            radius = linking.high if linking.is_step else math.nextafter(linking.high, 0)
            labels, is_core = neighbours.dbscan(radius, is_core=strengths > 0)
        assert rule.sharing is not None
        asking = ~is_core | rule.sharing.cores_overlap
        cores = np.where(is_core, labels, NONE)
        links = find_core_links(neighbours, rule.closeness, rule.sharing, asking, cores, strengths)
        return Fit(labels, is_core, {"membership": strengths}, memberships=links)


@algorithm(radius="eps", **_IN_COMMON)
class FuzzyCoreDbscan(_Fuzzy):
    """DBSCAN in which a row is a core to a degree, between two counts of neighbours."""

    eps: Eps
    min_points_low: MinPointsLow = None
    min_points_high: MinPointsHigh = None
    border_membership: BorderMembership = "min"
    min_membership: MinMembership = 0

    def __post_init__(self) -> None:
        _counts(self.min_points_low, self.min_points_high)

    def core_rule(self) -> CoreRule:
        """A border belongs to the cluster of its nearest core alone."""
        counts, step = _counts(self.min_points_low, self.min_points_high), Ramp(self.eps, self.eps)
        sharing = Sharing(self.border_membership == "max", self.min_membership, overlap=False)
        return CoreRule(counts, step, step, sharing)


@algorithm(radius="eps_high", k_distance=False, **_IN_COMMON)
class FuzzyBorderDbscan(_Fuzzy):
    """DBSCAN whose clusters fade out between two distances, and may overlap."""

    eps_high: EpsHigh
    eps_low: EpsLow = None
    min_points: MinPoints = 5
    border_membership: BorderMembership = "min"
    min_membership: MinMembership = 0

    def core_rule(self) -> CoreRule:
        """The cores are DBSCAN's at eps_low. A core of one cluster may be a border of another."""
        closeness = _closeness(self.eps_low, self.eps_high)
        sharing = Sharing(self.border_membership == "max", self.min_membership, cores_overlap=True)
        crisp = CoreRule.crisp(closeness.low, self.min_points)
        return crisp._replace(closeness=closeness, sharing=sharing)


@algorithm(radius="eps_high", **_IN_COMMON)
class FuzzyDbscan(_Fuzzy):
    """DBSCAN with a range for both eps and min_points: fuzzy cores and overlapping borders."""

    eps_high: EpsHigh
    eps_low: EpsLow = None
    min_points_low: MinPointsLow = None
    min_points_high: MinPointsHigh = None
    border_membership: BorderMembership = "min"
    min_membership: MinMembership = 0

    def __post_init__(self) -> None:
        _counts(self.min_points_low, self.min_points_high)

    def core_rule(self) -> CoreRule:
        closeness = _closeness(self.eps_low, self.eps_high)
        sharing = Sharing(self.border_membership == "max", self.min_membership)
        counts = _counts(self.min_points_low, self.min_points_high)
        return CoreRule(counts, closeness, closeness, sharing)


def _counts(low: int | None, high: int | None) -> Ramp:
    high = high or (2 * low if low else 10)
    if low is not None and low > high:
        raise ParameterError(
            f"min_points_low is {low}, above min_points_high, {high}", "Swap them."
        )
    return Ramp(high // 2 if low is None else low, high)


def _closeness(low: float | None, high: float) -> Ramp:
    if low is not None and low > high:
        raise ParameterError("eps_low is above eps_high", "Swap them.")
    return Ramp(high / 2 if low is None else low, high)
