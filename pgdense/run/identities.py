"""Pass ids on from the clusters of one run to those of the next, by the rows that they share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Ints, kernel
from pgdense.compute.ragged import least_of_each
from pgdense.compute.rows import NONE
from pgdense.spec.tables import KINDS_OF_CHANGE

NEW, GROWN, SHRUNK, MERGED, SPLIT, GONE = range(len(KINDS_OF_CHANGE))


class Overlaps(NamedTuple):
    old: Ints
    new: Ints
    rows: Ints


class Changes(NamedTuple):
    """Each cluster that has changed has an entry. NONE stands for NULL."""

    cluster_id: Ints
    change: Ints
    other_id: Ints  # that it merged into, or split from
    size: Ints
    previous_size: Ints
    last_id: int  # the highest that has ever been given

    def counts(self) -> dict[str, int]:
        return {kind: int((self.change == code).sum()) for code, kind in enumerate(KINDS_OF_CHANGE)}


def sum_overlaps(batches: Iterable[tuple[Ints, Ints]]) -> Overlaps:
    """Count the shared rows, from batches of each row's old cluster and its new one."""
    pairs, counts = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for old, new in batches:
        distinct, rows = np.unique((old << 32 | new)[(old > 0) & (new > 0)], return_counts=True)
        pairs.append(distinct)
        counts.append(rows)
    distinct, entries = np.unique(np.concatenate(pairs), return_inverse=True)
    rows = np.bincount(entries, np.concatenate(counts)).astype(np.int64)
    return Overlaps(distinct >> 32, distinct & 0xFFFFFFFF, rows)


def match_clusters(
    overlaps: Overlaps, old_ids: Ints, old_sizes: Ints, sizes: Ints, last_id: int
) -> tuple[Ints, Changes]:
    """Return the id of each new cluster, by its number from 1, and what has changed.

    The largest overlap passes its id on, then the next largest of those still free, and so on.
    Ties go to the lower id, then to the lower number. `old_ids` is sorted, and has all in use.
    """
    old, new, rows = np.searchsorted(old_ids, overlaps.old), overlaps.new - 1, overlaps.rows
    successors, predecessors = np.full(len(old_ids), NONE), np.full(len(sizes), NONE)
    _pair_off(old, new, np.argsort(-rows, kind="stable"), successors, predecessors)
    kept, begun, ended = (
        np.flatnonzero(f) for f in (predecessors != NONE, predecessors == NONE, successors == NONE)
    )
    ids, before = np.empty(len(sizes), np.int64), np.full(len(sizes), NONE)
    ids[kept], before[kept] = old_ids[predecessors[kept]], old_sizes[predecessors[kept]]
    ids[begun] = last_id + 1 + np.arange(len(begun))
    resized = kept[sizes[kept] != before[kept]]
    origins = _main_partners(new, overlaps.old, rows, len(sizes))[begun]
    destinations = _main_partners(old, ids[new], rows, len(old_ids))[ended]
    changes = Changes(
        np.concatenate([ids[resized], ids[begun], old_ids[ended]]),
        np.concatenate(
            [
                np.where(sizes[resized] > before[resized], GROWN, SHRUNK),
                np.where(origins == NONE, NEW, SPLIT),
                np.where(destinations == NONE, GONE, MERGED),
            ]
        ),
        np.concatenate([np.full(len(resized), NONE), origins, destinations]),
        np.concatenate([sizes[resized], sizes[begun], np.full(len(ended), NONE)]),
        np.concatenate([before[resized], before[begun], old_sizes[ended]]),
        last_id + len(begun),
    )
    return np.append(NONE, ids), changes


def _main_partners(clusters: Ints, partners: Ints, rows: Ints, count: int) -> Ints:
    """Return for each cluster the partner with which it shares most rows, or NONE."""
    order, main = np.argsort(clusters, kind="stable"), np.full(count, NONE)
    best = order[least_of_each(clusters[order], -rows[order], partners[order])]
    main[clusters[best]] = partners[best]
    return main


@kernel
def _pair_off(old: Ints, new: Ints, order: Ints, successors: Ints, predecessors: Ints) -> None:
    for pair in order:
        if successors[old[pair]] == NONE and predecessors[new[pair]] == NONE:
            successors[old[pair]], predecessors[new[pair]] = new[pair], old[pair]
