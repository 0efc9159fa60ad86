"""Pass ids on from the clusters of one run to those of the next, by shared rows or by place."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Ints, kernel
from pgdense.compute.ragged import least_of_each, pick
from pgdense.compute.rows import NONE
from pgdense.spec.tables import KINDS_OF_CHANGE

NEW, GROWN, SHRUNK, MERGED, SPLIT, GONE = range(len(KINDS_OF_CHANGE))

# Clusters that share this much of the rows of both are the same, wherever they lie.
_FIRM_SHARE = 0.75

# Given the positions of some old and some new clusters, this returns the pairs among them that lie
# at the same place, the most alike first.
AtSamePlace = Callable[[Ints, Ints], tuple[Ints, Ints]]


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
    overlaps: Overlaps,
    old_ids: Ints,
    old_sizes: Ints,
    sizes: Ints,
    last_id: int,
    at_same_place: AtSamePlace | None = None,
    may_reuse_keys: bool = False,
) -> tuple[Ints, Changes]:
    """Return the id of each new cluster, by its number from 1, and what has changed.

    The largest overlap passes its id on, then the next largest of those still free, and so on.
    Ties go to the lower id, then to the lower number. Clusters that overlap with none are then
    paired by place. `old_ids` is sorted, and has all in use.
    """
    shared = Overlaps(np.searchsorted(old_ids, overlaps.old), overlaps.new - 1, overlaps.rows)
    by_size = pick(shared, np.argsort(-shared.rows, kind="stable"))
    pairs, counts = _one_to_one(by_size, len(old_ids), len(sizes)), (old_sizes, sizes)
    if at_same_place:
        shared, pairs = _with_places(shared, pairs, counts, at_same_place, may_reuse_keys)
    old, new, rows = shared
    begun, ended = (
        np.flatnonzero(_absent(pairs.new, sizes)),
        np.flatnonzero(_absent(pairs.old, old_sizes)),
    )
    ids, before = np.empty(len(sizes), np.int64), np.full(len(sizes), NONE)
    ids[pairs.new], before[pairs.new] = old_ids[pairs.old], old_sizes[pairs.old]
    ids[begun] = last_id + 1 + np.arange(len(begun))
    resized = np.flatnonzero((before != NONE) & (sizes != before))
    origins = _main_partners(new, old_ids[old], rows, len(sizes))[begun]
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


def _with_places(
    shared: Overlaps,
    pairs: Overlaps,
    sizes: tuple[Ints, Ints],
    at_same_place: AtSamePlace,
    may_reuse_keys: bool,
) -> tuple[Overlaps, Overlaps]:
    """Return the overlaps that are to be believed, and the pairs with those that places add."""
    old_sizes, new_sizes = sizes
    old_alone, new_alone = _absent(shared.old, old_sizes), _absent(shared.new, new_sizes)
    in_doubt = _in_doubt(pairs, sizes) & may_reuse_keys
    doubted, settled = pick(pairs, in_doubt), pick(pairs, ~in_doubt)
    old_open, new_open = old_alone, new_alone
    if in_doubt.any():
        old_open, new_open = _absent(settled.old, old_sizes), _absent(settled.new, new_sizes)
    if not (old_open.any() and new_open.any()):
        return shared, pairs

    old, new = at_same_place(np.flatnonzero(old_open), np.flatnonzero(new_open))
    near = Overlaps(old, new, np.minimum(old_sizes[old], new_sizes[new]))
    counts = len(old_sizes), len(new_sizes)
    added = _one_to_one(pick(near, old_alone[old] & new_alone[new]), *counts)
    is_near = np.isin(doubted.old << 32 | doubted.new, old << 32 | new)
    if 2 * is_near.sum() < len(is_near):
        smaller = np.minimum(old_sizes[doubted.old], new_sizes[doubted.new])
        by_keys = np.where(is_near, smaller, doubted.rows).sum() + added.rows.sum()
        by_place = _one_to_one(near, *counts)
        if by_place.rows.sum() > by_keys:  # the keys now stand for other rows
            shared, pairs, added = settled, settled, by_place
    return shared, Overlaps(*map(np.concatenate, zip(pairs, added, strict=True)))


def _in_doubt(pairs: Overlaps, sizes: tuple[Ints, Ints]) -> Flags:
    """Tell which pairs may share keys only because a reload has dealt those to other rows."""
    old_sizes, new_sizes = sizes
    is_weak = pairs.rows < _FIRM_SHARE * np.maximum(old_sizes[pairs.old], new_sizes[pairs.new])
    in_doubt = is_weak | (2 * is_weak.sum() > len(is_weak))
    # Places need not be read where no pairing could account for more rows than the keys do.
    settled = pick(pairs, ~in_doubt)
    most = min(each.sum() - each[own].sum() for each, own in zip(sizes, settled, strict=False))
    return in_doubt & (pairs.rows[in_doubt].sum() < most)


def _absent(positions: Ints, sizes: Ints) -> Flags:
    return np.bincount(positions, minlength=len(sizes)) == 0


def _one_to_one(candidates: Overlaps, old_count: int, new_count: int) -> Overlaps:
    """Take each pair in turn, unless one of its clusters has been taken."""
    successors, predecessors = np.full(old_count, NONE), np.full(new_count, NONE)
    _pair_off(candidates.old, candidates.new, successors, predecessors)
    return pick(candidates, successors[candidates.old] == candidates.new)


def _main_partners(clusters: Ints, partners: Ints, rows: Ints, count: int) -> Ints:
    """Return for each cluster the partner with which it shares most rows, or NONE."""
    order, main = np.argsort(clusters, kind="stable"), np.full(count, NONE)
    best = order[least_of_each(clusters[order], -rows[order], partners[order])]
    main[clusters[best]] = partners[best]
    return main


@kernel
def _pair_off(old: Ints, new: Ints, successors: Ints, predecessors: Ints) -> None:
    for pair in range(len(old)):
        if successors[old[pair]] == NONE and predecessors[new[pair]] == NONE:
            successors[old[pair]], predecessors[new[pair]] = new[pair], old[pair]
