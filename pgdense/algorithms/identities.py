"""Passes ids on from the clusters of one run to those of the next, by the rows that they share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.labels import NONE
from pgdense.compute.kernels import Ints, kernel
from pgdense.compute.ragged import least_of_each

CHANGES = ("new", "grown", "shrunk", "merged", "split", "gone")
NEW, GROWN, SHRUNK, MERGED, SPLIT, GONE = range(len(CHANGES))


class Overlaps(NamedTuple):
    old: Ints
    new: Ints
    rows: Ints


class Changes(NamedTuple):
    """One entry for each cluster that has changed. NONE stands for NULL."""

    cluster_id: Ints
    change: Ints
    other_id: Ints  # that it merged into, or split from
    size: Ints
    previous_size: Ints
    last_id: int  # the highest that has ever been dealt

    def counts(self) -> dict[str, int]:
        return dict(
            zip(CHANGES, np.bincount(self.change, minlength=len(CHANGES)).tolist(), strict=True)
        )


def sum_overlaps(batches: Iterable[tuple[Ints, Ints]]) -> Overlaps:
    """From batches of each row's old cluster and its new one."""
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
    """The id of each new cluster, by its number from 1; and what has changed.

    The largest overlap passes its id on, then the next largest of those still free, and so on.
    Ties go to the lower id, then to the lower number. `old_ids` is sorted, and has all in use.
    """
    old, new, rows = np.searchsorted(old_ids, overlaps.old), overlaps.new - 1, overlaps.rows
    heirs, forebears = np.full(len(old_ids), NONE), np.full(len(sizes), NONE)
    _pair_off(old, new, np.argsort(-rows, kind="stable"), heirs, forebears)
    kept, born, ended = (
        np.flatnonzero(f) for f in (forebears != NONE, forebears == NONE, heirs == NONE)
    )
    ids, before = np.empty(len(sizes), np.int64), np.full(len(sizes), NONE)
    ids[kept], before[kept] = old_ids[forebears[kept]], old_sizes[forebears[kept]]
    ids[born] = last_id + 1 + np.arange(len(born))
    resized = kept[sizes[kept] != before[kept]]
    origins = _main_partners(new, overlaps.old, rows, len(sizes))[born]
    fates = _main_partners(old, ids[new], rows, len(old_ids))[ended]
    changes = Changes(
        np.concatenate([ids[resized], ids[born], old_ids[ended]]),
        np.concatenate(
            [
                np.where(sizes[resized] > before[resized], GROWN, SHRUNK),
                np.where(origins == NONE, NEW, SPLIT),
                np.where(fates == NONE, GONE, MERGED),
            ]
        ),
        np.concatenate([np.full(len(resized), NONE), origins, fates]),
        np.concatenate([sizes[resized], sizes[born], np.full(len(ended), NONE)]),
        np.concatenate([before[resized], before[born], old_sizes[ended]]),
        last_id + len(born),
    )
    return np.append(NONE, ids), changes


def _main_partners(clusters: Ints, partners: Ints, rows: Ints, count: int) -> Ints:
    """For each cluster, the partner with which it shares most rows, or NONE."""
    order, main = np.argsort(clusters, kind="stable"), np.full(count, NONE)
    best = order[least_of_each(clusters[order], -rows[order], partners[order])]
    main[clusters[best]] = partners[best]
    return main


@kernel
def _pair_off(old: Ints, new: Ints, order: Ints, heirs: Ints, forebears: Ints) -> None:
    for pair in order:
        if heirs[old[pair]] == NONE and forebears[new[pair]] == NONE:
            heirs[old[pair]], forebears[new[pair]] = new[pair], old[pair]
