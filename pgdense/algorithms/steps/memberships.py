"""From the links between rows and cores to each row's memberships and its best cluster."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.base import Fit, Memberships
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.ragged import least_of_each, pick
from pgdense.compute.rows import NONE
from pgdense.neighbours.interface import Neighbours
from pgdense.neighbours.pairs import Batch

_BYTES_PER_LINK = 200  # at their peak, which is when they become memberships
_BYTES_BESIDES_LINKS = 500  # for each row


class Ramp(NamedTuple):
    low: float
    high: float

    @property
    def is_step(self) -> bool:
        return self.low == self.high

    def rising(self, counts: Floats) -> Floats:
        if self.is_step:
            return (counts >= self.high).astype(np.float64)
        return np.clip((counts - self.low) / (self.high - self.low), 0, 1)

    def falling(self, distances: Floats) -> Floats:
        if self.is_step:
            return (distances <= self.high).astype(np.float64)
        return np.clip((self.high - distances) / (self.high - self.low), 0, 1)


class Sharing(NamedTuple):
    strongest: bool  # whether a membership is the strongest link, or the weakest
    least: float  # the lowest membership that gives a label
    overlap: bool = True  # whether a border may be in several clusters
    cores_overlap: bool = False


class LinkTable(NamedTuple):
    """Each entry is between a row and the cores of one label."""

    rows: Ints
    labels: Ints
    degrees: Floats
    distances: Floats  # to the nearest of those cores
    keys: Ints  # of that core


class CoreLinks(NamedTuple):
    table: LinkTable
    sharing: Sharing


def find_core_links(
    neighbours: Neighbours,
    closeness: Ramp,
    sharing: Sharing,
    asking: Flags,
    cores: Ints,
    strengths: Floats,
) -> CoreLinks:
    """Link the rows that are `asking` to the `cores`, given by their labels, of other clusters."""

    def link(batch: Batch) -> LinkTable:
        degrees = np.minimum(strengths[batch.indices], closeness.falling(batch.distances))
        keep = np.flatnonzero(degrees)
        others, rows = batch.indices[keep], batch.owners()[keep]
        keys = neighbours.rows.keys[others]
        table = LinkTable(rows, cores[others], degrees[keep], batch.distances[keep], keys)
        return _one_for_each_cluster(table, sharing.strongest)

    # A row has a link for each cluster in reach, which only the data can tell.
    step, sample = max(len(asking) // 4096, 64), np.zeros_like(asking)
    sample[step // 2 :: step] = asking[step // 2 :: step]
    [drawn] = neighbours.pairs(closeness.high, lambda b: link(b)[:1], sample, cores, apart=True)
    _check_room(neighbours, step * len(drawn))
    table = LinkTable(*neighbours.pairs(closeness.high, link, asking, cores, apart=True))
    _check_room(neighbours, len(table.rows))
    return CoreLinks(table, sharing)


def _check_room(neighbours: Neighbours, links: int) -> None:
    budget, rows = neighbours.pool.budget, len(neighbours)
    needed = _BYTES_BESIDES_LINKS * rows + _BYTES_PER_LINK * links
    if not budget.allows(needed):
        cause = f"{rows:,} rows have some {links:,} memberships"
        error = budget.refusal(cause, needed, "use a smaller eps_high", spare=0.25)
        error.bytes_per_row = needed / rows
        raise error


def _one_for_each_cluster(links: LinkTable, strongest: bool) -> LinkTable:
    """Reduce a row's links to a cluster to the weakest or the strongest, and the nearest core."""
    if not len(links.rows):
        return links
    pairs = links.rows * (int(links.labels.max()) + 1) + links.labels
    order = np.argsort(pairs, kind="stable")
    links, firsts = pick(links, order), np.flatnonzero(np.diff(pairs[order], prepend=-1))
    least = np.minimum.reduceat(links.distances, firsts)
    is_nearest = links.distances == np.repeat(least, np.diff(firsts, append=len(order)))
    return LinkTable(
        links.rows[firsts],
        links.labels[firsts],
        (np.maximum if strongest else np.minimum).reduceat(links.degrees, firsts),
        least,
        np.minimum.reduceat(np.where(is_nearest, links.keys, np.iinfo(np.int64).max), firsts),
    )


def resolve_memberships(fit: Fit) -> Fit:
    """Turn links into memberships. This must wait until the labels of all blocks are merged.

    A core stays in its own cluster. A border goes to its highest membership, then to the cluster
    that DBSCAN gave it, then to the nearest core.
    """
    if not isinstance(fit.memberships, CoreLinks):
        return fit
    (links, sharing), labels, is_core = fit.memberships, fit.labels.copy(), fit.is_core
    links = _one_for_each_cluster(links, sharing.strongest)
    is_own = links.labels == labels[links.rows]
    links = pick(
        links, np.flatnonzero(~(is_own & is_core[links.rows]) if sharing.overlap else is_own)
    )
    is_other = links.labels != labels[links.rows]
    best = least_of_each(links.rows, -links.degrees, is_other, links.distances, links.keys)
    best = best[~is_core[links.rows[best]]]
    degrees = fit.columns["membership"].copy()
    labels[~is_core] = NONE
    labels[links.rows[best]], degrees[links.rows[best]] = links.labels[best], links.degrees[best]
    cores = np.flatnonzero(is_core)
    memberships = Memberships(
        np.concatenate([cores, links.rows]),
        np.concatenate([labels[cores], links.labels]),
        np.concatenate([degrees[cores], links.degrees]),
        np.arange(len(cores) + len(links.rows)) < len(cores),
    )
    return with_memberships(replace(fit, labels=labels), degrees, memberships, sharing.least)


def with_memberships(fit: Fit, degrees: Floats, memberships: Memberships, least: float) -> Fit:
    """`degrees` has each row's membership in its own cluster. Below `least`, the row is noise."""
    # A degree is a quotient, which may fall just short of the number that it stands for.
    labels = np.where(degrees >= least * (1 - 1e-12), fit.labels, NONE)
    return replace(fit, labels=labels, columns={"membership": degrees}, memberships=memberships)


def sum_of_squares(memberships: Memberships) -> int:
    """Sum the squared memberships in billionths, so that their order cannot matter."""
    return int(np.rint(np.square(memberships.membership) * 1e9).astype(np.int64).sum())


def partition_scores(squares: int, rows: int, clusters: int) -> dict[str, float | None]:
    """Return Bezdek's partition coefficient, and Ienco and Bordogna's fuzzy performance index."""
    coefficient = squares / 1e9 / rows if rows else None
    index = None
    if coefficient is not None and clusters > 1:
        index = 1 - clusters / (clusters - 1) * (1 - coefficient)
    return {"partition_coefficient": coefficient, "fuzzy_performance_index": index}
