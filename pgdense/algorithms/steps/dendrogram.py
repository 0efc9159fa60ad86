"""The one tree behind every hierarchy: how leaves merge as the level rises."""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.union_find import find, unite
from pgdense.compute.weights import ROUNDING
from pgdense.neighbours.pairs import Links


class Dendrogram(NamedTuple):
    """The leaves come first, and a parent comes after its children.

    All that merges at one level is one node, so the tree does not depend on how ties were broken.
    """

    parents: Ints  # -1 for a root
    levels: Floats
    sizes: Ints
    lowest: Ints  # the lowest leaf under each node
    leaves: int

    def canonical_links(self) -> tuple[Ints, Floats]:
        """Link each leaf to the lowest leaf of the first node to hold a lower one, at its level."""
        targets, levels = np.full(self.leaves, -1), np.full(self.leaves, np.inf)
        joining = np.flatnonzero((self.parents >= 0) & (self.lowest != self.lowest[self.parents]))
        leaves, parents = self.lowest[joining], self.parents[joining]
        targets[leaves], levels[leaves] = self.lowest[parents], self.levels[parents]
        return targets, levels


def build_dendrogram(links: Links, leaf_sizes: Ints) -> Dendrogram:
    leaves, order = len(leaf_sizes), np.argsort(links.levels)
    total = leaves + len(order)
    tree = Dendrogram(
        np.full(total, -1), np.zeros(total), np.empty(total, np.int64), np.arange(total), leaves
    )
    tree.sizes[:leaves], tree.levels[leaves:] = leaf_sizes, links.levels[order]
    _merge(links.firsts[order], links.seconds[order], np.arange(leaves), np.arange(leaves), tree)
    repeats = (tree.parents >= 0) & (tree.levels == tree.levels[tree.parents])
    repeats[:leaves] = False
    return without(tree, repeats)


def coarsened(tree: Dendrogram, floors: Floats, errors: Floats) -> Dendrogram:
    """Raise each level to its floor, and merge the levels that differ only by rounding errors.

    Both are given for each leaf. A leaf whose level is then its parent's gets an infinite one,
    as it never stands alone.
    """
    levels = np.maximum(tree.levels, floors[tree.lowest]) if floors.any() else tree.levels.copy()
    tied = np.zeros(len(levels), np.bool_)
    _find_ties(tree.parents, levels, np.pad(errors, (0, len(levels) - tree.leaves)), tied)
    levels[: tree.leaves][tied[: tree.leaves]] = np.inf
    tied[: tree.leaves], tree = False, tree._replace(levels=levels)
    return without(tree, tied) if tied.any() else tree


def without(tree: Dendrogram, gone: Flags) -> Dendrogram:
    """Take out some nodes. Their children go to the nearest ancestor that stays."""
    parents, kept = tree.parents.copy(), ~gone
    _bypass(parents, gone)
    numbers = np.append(np.cumsum(kept) - 1, -1)
    leaves = int(np.count_nonzero(kept[: tree.leaves]))
    return Dendrogram(
        numbers[parents[kept]], tree.levels[kept], tree.sizes[kept], tree.lowest[kept], leaves
    )


@kernel
def _merge(firsts: Ints, seconds: Ints, sets: Ints, tops: Ints, tree: Dendrogram) -> None:
    for link in range(len(firsts)):
        node, a, b = tree.leaves + link, find(sets, firsts[link]), find(sets, seconds[link])
        tree.parents[tops[a]] = tree.parents[tops[b]] = node
        tree.sizes[node] = tree.sizes[tops[a]] + tree.sizes[tops[b]]
        tree.lowest[node] = root = unite(sets, a, b)
        tops[root] = node


@kernel
def _find_ties(parents: Ints, levels: Floats, errors: Floats, tied: Flags) -> None:
    for node, parent in enumerate(parents):
        if parent >= 0:
            errors[parent] = max(errors[parent], errors[node])
    for node, parent in enumerate(parents):
        if parent >= 0:
            tied[node] = levels[node] >= levels[parent] * (1 - ROUNDING) - errors[parent]


@kernel
def _bypass(parents: Ints, gone: Flags) -> None:
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0 and gone[parents[node]]:
            parents[node] = parents[parents[node]]


@kernel
def add_to_parents(parents: Ints, values: Floats) -> None:
    """Turn each node's own value into the sum over all that is under it."""
    for node, parent in enumerate(parents):
        if parent >= 0:
            values[parent] += values[node]


@kernel
def common_ancestors(tree: Dendrogram, heads: Ints, sets: Ints, ancestors: Ints) -> None:
    """Find the lowest node over each row of leaves in `sets`, or -1. `heads` is scratch, all -1."""
    # Each node's largest child carries on its path, so a climb crosses few paths.
    for node, parent in enumerate(tree.parents):
        if parent >= 0 and (heads[parent] < 0 or tree.sizes[node] > tree.sizes[heads[parent]]):
            heads[parent] = node
    for node in range(len(heads)):  # from "my largest child" to "I am my parent's"
        heads[node] = tree.parents[node] >= 0 and heads[tree.parents[node]] == node
    for node in range(len(heads) - 1, -1, -1):  # and then to the top of my path
        heads[node] = heads[tree.parents[node]] if heads[node] else node
    for row in range(len(sets)):
        a = sets[row, 0]
        for b in sets[row, 1:]:
            while min(a, b) >= 0 and heads[a] != heads[b]:
                a, b = (
                    (tree.parents[heads[a]], b)
                    if heads[a] < heads[b]
                    else (a, tree.parents[heads[b]])
                )
            a = max(a, b) if min(a, b) >= 0 else -1
        ancestors[row] = a
