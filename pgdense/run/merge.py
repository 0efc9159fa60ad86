"""Merge the clusters that were found block by block, and give each its id."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.base import Fit, Memberships
from pgdense.algorithms.steps.labels import Labelled, label_rows, rank_clusters, renamed, tally
from pgdense.algorithms.steps.memberships import resolve_memberships
from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import INSIDE, NONE
from pgdense.compute.union_find import flatten, unite_pairs
from pgdense.errors import SourceError
from pgdense.run.results import BlockResult, HaloCores, Scan


class IdMap(NamedTuple):
    """An id map leads from one block's labels to the ids of the run's clusters."""

    merged: Ints  # for each, a number that it shares with those that are the same cluster
    ids: Ints  # for each of those numbers, the cluster's id or NONE
    shared: Ints  # the sorted ids of those that have members both here and in other blocks
    reached: Flags | None = None  # with `around`, for each number, whether its cluster counts

    def labelled(self, block: BlockResult) -> Labelled:
        declared = block.declaration.own_labels
        return label_rows(_resolved(block, self.merged), block.rows, self.ids, declared)

    def reaches(self, block: BlockResult) -> Flags:
        """Return which rows are in the place of `around`, or in a cluster that counts."""
        assert self.reached is not None
        rows, labels = _members(block, _resolved(block, self.merged))
        is_reached = block.rows.measures[INSIDE] > 0
        is_reached[rows[self.reached[labels]]] = True
        return is_reached


class Numbering(NamedTuple):
    id_maps: list[IdMap]
    sizes: Ints  # of cluster 1, 2, ...


def number_clusters(scan: Scan, min_cluster_size: int | None) -> Numbering:
    roots = _roots(scan)
    distinct, merged = zip(*(np.unique(each, return_inverse=True) for each in roots), strict=True)
    count = sum(map(len, roots))
    sizes, lowest_keys = np.zeros(count, np.int64), np.full(count, np.iinfo(np.int64).max)
    own_sizes = []
    tallies = scan.results.map(_tally, {number: (each,) for number, each in enumerate(merged)})
    for clusters, (members, keys) in zip(distinct, tallies, strict=True):
        sizes[clusters] += members
        lowest_keys[clusters] = np.minimum(lowest_keys[clusters], keys)
        own_sizes.append(members)
    reached = _reached(scan, distinct, merged, count) if scan.is_around else None
    counted = sizes if reached is None else sizes * reached
    ids, ranked_sizes = rank_clusters(counted, lowest_keys, min_cluster_size)
    id_maps = []
    for numbers, clusters, own in zip(merged, distinct, own_sizes, strict=True):
        is_shared = (ids[clusters] != NONE) & (own > 0) & (own < sizes[clusters])
        shared, counts = (
            np.sort(ids[clusters[is_shared]]),
            None if reached is None else reached[clusters],
        )
        id_maps.append(IdMap(numbers, ids[clusters], shared, counts))
    return Numbering(id_maps, ranked_sizes)


def _reached(scan: Scan, distinct: Sequence[Ints], merged: Sequence[Ints], count: int) -> Flags:
    """Return which clusters have a member in the place, or share a row with one that counts.

    The place stands for one more cluster, with the last number.
    """
    roots, calls = np.arange(count + 1), {number: (each,) for number, each in enumerate(merged)}
    for clusters, pairs in zip(distinct, scan.results.map(_sharing_rows, calls), strict=True):
        unite_pairs(roots, *np.append(clusters, count)[pairs])
    flatten(roots)
    return roots[:-1] == roots[-1]


def _sharing_rows(block: BlockResult, pool: Pool, merged: Ints) -> Ints:
    """Return two rows of labels, whose columns share a row. NONE stands for the place."""
    rows, labels = _members(block, _resolved(block, merged))
    any_label = np.full(len(block.rows), NONE)
    any_label[rows] = labels
    any_label[block.rows.measures[INSIDE] > 0] = NONE
    pairs = np.unique((any_label[rows] + 1) << 32 | labels)
    return np.stack([(pairs >> 32) - 1, pairs & 0xFFFFFFFF])


def _members(block: BlockResult, fit: Fit) -> tuple[Ints, Ints]:
    """Return a row and a label for each membership."""
    valid = np.flatnonzero(block.rows.valid)
    if isinstance(shares := fit.memberships, Memberships):
        return valid[shares.row], shares.cluster
    return valid[fit.labels != NONE], fit.labels[fit.labels != NONE]


def _roots(scan: Scan) -> list[Ints]:
    """Give each block's labels a number that is the same all over one cluster."""
    rows, sums, counts, halos = zip(*scan.map_all(_boundary), strict=True)
    if scan.expected and scan.expected != (sum(rows), sum(sums) % 2**64):
        raise SourceError(
            f"the {sum(rows):,} rows that the blocks found are not the {scan.expected[0]:,} that"
            " the source showed at first",
            "If it or the filter can vary between statements or connections, cluster a copy."
            " Otherwise its spatial index may be damaged: REINDEX it.",
            "XX002",
        )
    firsts = np.cumsum([0, *counts])
    roots = np.arange(firsts[-1])
    # One block is asked at a time, as each is asked about the whole halo of all its neighbours.
    for number, others in enumerate(scan.halos):
        if not others:
            continue
        keys = np.concatenate([halos[other].keys for other in others])
        [own] = scan.results.map(_labels_at, {number: (keys,)})
        seen_as = np.concatenate([halos[other].labels + firsts[other] for other in others])
        pairs = np.unique((seen_as * counts[number] + own)[own != NONE])
        unite_pairs(roots, pairs // counts[number], pairs % counts[number] + firsts[number])
    flatten(roots)
    return np.split(roots, firsts[1:-1])


def _boundary(block: BlockResult, pool: Pool) -> tuple[int, int, int, HaloCores]:
    key_sum = int(block.rows.keys.view(np.uint64).sum())
    return len(block.rows), key_sum, block.label_count, block.halo


def _labels_at(block: BlockResult, pool: Pool, keys: Ints) -> Ints:
    """Return the labels of some keys, and NONE for those that the block does not own."""
    if not len(own := block.rows.keys[block.rows.valid]):
        return np.full(len(keys), NONE)
    rows = np.searchsorted(own[:-1], keys)
    return np.where(own[rows] == keys, block.fit.labels[rows], NONE)


def _resolved(block: BlockResult, merged: Ints) -> Fit:
    is_unchanged = np.array_equal(merged, np.arange(len(merged)))
    return resolve_memberships(block.fit if is_unchanged else renamed(block.fit, merged))


def _tally(block: BlockResult, pool: Pool, merged: Ints) -> tuple[Ints, Ints]:
    sizes, first_rows = tally(_resolved(block, merged).labels, int(merged.max(initial=NONE)) + 1)
    keys = np.full(len(sizes), np.iinfo(np.int64).max)
    keys[sizes > 0] = block.rows.keys[block.rows.valid][first_rows[sizes > 0]]
    return sizes, keys
