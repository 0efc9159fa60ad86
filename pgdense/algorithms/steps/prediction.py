"""Labels new rows against a finished clustering, which they leave as it is.

A new row is treated as one more of the fitted rows, but alone: new rows do not count for each
other, make no fitted row a core, and found no cluster. A duplicate of a fitted row is that row.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pgdense.algorithms.base import Fit
from pgdense.algorithms.steps.memberships import Ramp, Sharing, find_core_links
from pgdense.algorithms.steps.resolution import FAR
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import pick
from pgdense.compute.rows import NONE
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Batch


class CoreRule(NamedTuple):
    """This says how the rows near a row decide its label."""

    counts: Ramp  # from the weight of its neighbours to its strength as a core
    linking: Ramp  # from a distance to how much a neighbour counts, and whether two cores link
    closeness: Ramp  # from a core's distance to a border's membership
    sharing: Sharing | None = None  # if the clusters are fuzzy
    limits: Mapping[str, float] = {}  # by which neighbours' measures, such as time, may differ
    borders: bool = True

    @classmethod
    def crisp(cls, eps: float, min_points: float) -> "CoreRule":
        return cls(Ramp(min_points, min_points), Ramp(eps, eps), Ramp(eps, eps))

    @property
    def columns(self) -> tuple[str, ...]:
        """New rows get these of the algorithm's own columns."""
        return ("membership",) if self.sharing else ()

    def restrict(self, neighbours: Neighbours) -> Neighbours:
        for measure, limit in self.limits.items():
            neighbours = neighbours.within(neighbours.rows.measures[measure], limit)
        return neighbours


class NearestRule(NamedTuple):
    """This is for clusters that each have a level of their own, so that no one radius serves.

    A new row's *radius* is the least that holds enough fitted rows. It joins the nearest clustered
    row within that, if the radius is below the level at which the cluster merges with another.
    """

    weight: float = 0  # that is enough; with 0, any one row is
    core_distance: str | None = None  # the column that has it, if the levels are distances
    limit: float = math.inf  # of the radius
    columns: tuple[str, ...] = ()  # as in `CoreRule`


def predict(
    neighbours: Neighbours,
    rule: CoreRule | NearestRule,
    clusters: Ints,
    strengths: Floats,
    stored: Mapping[str, Floats] = {},
) -> Fit:
    """Label the rows whose keys are past the end of the arrays, which are of the fitted rows.

    A fitted row's cluster is NONE if it has no link to any, and its strength is 0 but for a core.
    `stored` has the columns that the rule names, and the `high` and `low` of each row's cluster.
    Its `key_hash` goes on to the new rows.
    """
    if isinstance(rule, NearestRule):
        return _by_nearest(neighbours, rule, clusters, strengths, stored)
    return _by_cores(neighbours, rule, clusters, strengths)


def _by_nearest(
    neighbours: Neighbours,
    rule: NearestRule,
    clusters: Ints,
    strengths: Floats,
    stored: Mapping[str, Floats],
) -> Fit:
    entries, originals = np.minimum(neighbours.rows.keys, len(clusters)), neighbours.originals
    is_fitted, clusters = entries < len(clusters), np.append(clusters, NONE)
    is_new, own = ~is_fitted[originals], entries[originals]
    if "key_hash" in stored:  # a cut may part duplicates, and then only the key tells them apart
        same = find_originals(None, originals, [stored["key_hash"][neighbours.rows.keys]])
        own = np.where(is_fitted[same], entries[same], own)
    nearest, distances = neighbours.nearest(clusters[entries] != NONE, is_new)
    weights = np.where(is_fitted, neighbours.rows.counts() if rule.weight else 1.0, 0.0)
    radii = neighbours.with_weights(weights).core_distances(rule.weight or 1, rule.limit, is_new)
    radii = np.where(is_new, radii, 0)
    hosts = np.where(
        (nearest != NONE) & np.isfinite(radii) & (distances <= radii), entries[nearest], NONE
    )
    hosts = np.where(is_new, hosts, own)

    def of_hosts(name: str | None) -> Floats:
        if name is None or name not in stored:
            return np.full(len(hosts), np.nan)
        return np.append(stored[name], np.nan)[hosts]

    high, low = of_hosts("high"), of_hosts("low")
    # A root never merges, so it ends where a fit would find a stray.
    ends = np.where(np.isnan(high), FAR * np.fmax(low, of_hosts(rule.core_distance)), high)
    labels = np.where(is_new & (radii > 0) & (radii >= ends), NONE, clusters[hosts])
    share = np.divide(low, radii, out=np.ones(len(low)), where=radii > low)
    columns = {n: np.where(labels == NONE, 0, np.minimum(of_hosts(n), share)) for n in rule.columns}
    return Fit(labels, (labels != NONE) & (np.append(strengths, 0)[hosts] > 0), columns)


def _by_cores(neighbours: Neighbours, rule: CoreRule, clusters: Ints, strengths: Floats) -> Fit:
    rows, radius = neighbours.rows, rule.closeness.high
    entries = np.minimum(rows.keys, len(strengths))
    is_asked, weights = entries == len(strengths), rows.counts()
    neighbours = rule.restrict(neighbours.with_weights(np.where(is_asked, 0, weights)))
    # A row's original is a fitted one, if it duplicates any.
    entries = entries[neighbours.originals]
    is_new = entries == len(strengths)
    strengths, clusters = np.append(strengths, 0)[entries], np.append(clusters, NONE)[entries]
    cores, asking = (
        np.where(strengths > 0, clusters, NONE),
        is_asked & (is_new | (clusters != NONE)),
    )

    def would_link(batch: Batch) -> tuple[Flags, list[Any]]:
        return rule.linking.falling(batch.distances) > 0, [batch.distances]

    labels = neighbours.nearest_core(radius, cores, would_link, asking)
    around = neighbours.count(radius, rule.linking.falling, rule.counts.high, is_new)
    own = rule.counts.rising(np.round(around + weights, 8))
    degrees = np.where(is_new, own, strengths) * (labels != NONE)
    is_core = degrees > 0
    if not rule.sharing:
        return Fit(np.where(is_core | rule.borders, labels, NONE), is_core)
    links = find_core_links(neighbours, rule.closeness, rule.sharing, asking, cores, strengths)
    table = pick(links.table, ~is_core[links.table.rows] | rule.sharing.cores_overlap)
    return Fit(labels, is_core, {"membership": degrees}, memberships=links._replace(table=table))
