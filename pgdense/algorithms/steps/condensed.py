"""HDBSCAN*'s cuts (Campello, Moulavi and Sander, 2013), and GLOSH outlier scores.

Going down the dendrogram, a cluster lasts until it splits into two or more parts of at least
`min_cluster_size` rows. Smaller parts only fall out of it. A row of weight k is k rows that part
at the level of its leaf, so a heavy one can be a cluster.
"""

from typing import NamedTuple

import numpy as np

from pgdense.algorithms.base import Nodes
from pgdense.algorithms.steps.dendrogram import Dendrogram, add_to_parents
from pgdense.algorithms.steps.resolution import FAR
from pgdense.compute.kernels import Flags, Floats, Ints, kernel
from pgdense.compute.rows import NONE
from pgdense.compute.weights import ALMOST, medians

CLEARLY = 1 + 1e-6  # sums of levels that differ by less may do so by rounding alone


class Condensed(NamedTuple):
    nodes: Nodes
    labels: Ints  # for each row, its selected node
    probability: Floats
    outlier_score: Floats


def condense(
    tree: Dendrogram,
    weights: Floats,
    min_cluster_size: int,
    max_cluster_size: float,
    leaves_only: bool,
    by_distance: bool,
) -> Condensed:
    """`by_distance` says that the levels are distances, so that a row can be an outlier.

    `min_cluster_size` is a weight, and `max_cluster_size` a number of rows.
    """
    masses = np.pad(weights, (0, len(tree.parents) - tree.leaves))
    add_to_parents(tree.parents, masses)
    is_large = masses >= min_cluster_size * ALMOST
    is_large[: tree.leaves] &= (weights >= 2) & np.isfinite(tree.levels[: tree.leaves])
    branches = np.bincount(tree.parents[is_large] + 1, minlength=len(is_large) + 1)[1:]
    tops = np.flatnonzero(is_large & ((tree.parents < 0) | (branches[tree.parents] > 1)))
    highs = np.append(tree.levels, np.inf)[tree.parents[tops]]
    # An order of the data's own, with parents first, so that sums round alike in every run.
    order = np.lexsort((tree.lowest[tops], -highs))
    tops, highs, count = tops[order], highs[order], len(tops)
    clusters = np.full(len(is_large), NONE)
    exits = np.full(len(is_large), np.inf)
    lows = np.zeros(count)
    clusters[tops] = np.arange(count)
    _descend(tree, is_large, clusters, exits, lows)
    parents = np.append(clusters, NONE)[tree.parents[tops]]
    homes, exits, sizes = clusters[: tree.leaves], exits[: tree.leaves], tree.sizes[tops]

    # Stability sums, over a cluster's rows, how much denser than at its birth each one left it.
    with np.errstate(divide="ignore"):
        births = np.append(1 / highs, 0.0)
        excess = np.where(weights > 0, 1 / exits - births[homes], 0.0)
    stability = np.bincount(homes + 1, weights * excess, count + 1)[1:].astype(float)
    passed_on = masses[tops] * (births[:-1] - births[parents])
    stability += np.bincount(parents + 1, passed_on, count + 1)[1:]

    # A root holds every row, however far out, as no sibling bounds it. So it stands only if it
    # never splits, and then without its strays.
    is_leaf = np.bincount(parents + 1, minlength=count + 1)[1:] == 0
    rows = np.flatnonzero(np.append(by_distance & is_leaf & (parents == NONE), False)[homes])
    # One stack would make the lowest level 0, and everything else far.
    usual = np.maximum(lows, medians(exits[rows], homes[rows], count, weights[rows]) / 3)
    strays = rows[exits[rows] > CLEARLY * FAR * usual[homes[rows]]]
    may_stand = is_leaf if leaves_only else is_leaf | (parents != NONE)
    may_stand &= sizes - np.bincount(homes[strays], minlength=count) <= max_cluster_size

    owners, densest = np.full(count + 1, NONE), np.append(lows, 0.0)
    _select(parents, stability, may_stand, np.zeros(count), owners, densest)
    labels = owners[homes]
    labels[strays] = NONE
    return Condensed(
        Nodes(parents, highs, lows, sizes, stability, owners[:-1] == np.arange(count)),
        labels,
        np.where(labels == NONE, 0.0, _ratio(np.append(lows, 0.0)[labels], exits)),
        1 - _ratio(densest[homes], exits),
    )


def _ratio(levels: Floats, exits: Floats) -> Floats:
    return np.divide(levels, exits, out=np.ones(len(exits)), where=exits > levels)


@kernel
def _descend(
    tree: Dendrogram, is_large: Flags, clusters: Ints, exits: Floats, lows: Floats
) -> None:
    """Give each node its last cluster and the level at which it left that."""
    for node in range(len(clusters) - 1, -1, -1):
        parent = tree.parents[node]
        if parent >= 0 and clusters[node] == NONE:
            clusters[node] = clusters[parent]
            exits[node] = tree.levels[parent] if is_large[parent] else exits[parent]
        if is_large[node]:
            lows[clusters[node]] = exits[node] = tree.levels[node]


@kernel
def _select(
    parents: Ints, stability: Floats, may_stand: Flags, below: Floats, owners: Ints, densest: Floats
) -> None:
    """By excess of mass, a cluster stands unless those under it are more stable together."""
    for cluster in range(len(parents) - 1, -1, -1):
        parent = parents[cluster]
        if may_stand[cluster] and not below[cluster] > CLEARLY * stability[cluster]:
            owners[cluster], below[cluster] = cluster, stability[cluster]
        if parent >= 0:
            below[parent] += below[cluster]
            densest[parent] = min(densest[parent], densest[cluster])
    for cluster, parent in enumerate(parents):
        if parent >= 0 and owners[parent] != NONE:
            owners[cluster] = owners[parent]
