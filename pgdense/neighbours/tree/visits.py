"""What OPTICS notes as it visits the rows, for points and complex objects alike.

A *run* is all that is visited from one row that nothing has reached, until the queue is empty.
"""

from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats, Ints, inline
from pgdense.neighbours.tree.boxes import Tree, leaf_of, slots_of

VISITED = 2**31 - 1  # in place of a row


class Visits(NamedTuple):
    limit: float
    scales: Floats  # by group: the precision of its reachabilities, or 0 for all there is
    node_waiting: Ints  # no lower row is waiting under each node
    # By slot.
    core_distances: Floats
    waiting: Ints  # the row, until it is visited
    runs: Ints  # the first row of its run
    turns: Ints  # how many rows of its run were visited before it
    reachabilities: Floats
    predecessors: Ints  # the slot


@inline
def mark_visited(tree: Tree, visits: Visits, slot: int) -> None:
    """Threads race on the nodes above their leaves, but can only leave them too low."""
    node, row = leaf_of(tree, slot), visits.waiting[slot]
    visits.waiting[slot] = lowest = VISITED
    if visits.node_waiting[node] != row:
        return
    for other in slots_of(tree, node):
        lowest = min(lowest, visits.waiting[np.uint64(other)])
    while node and visits.node_waiting[node] != lowest:
        visits.node_waiting[node] = lowest
        node, lowest = node // 2, min(lowest, visits.node_waiting[node ^ 1])


@inline
def rounded(distance: float, scale: float) -> float:
    """Round a distance, so that keys and not rounding errors settle the ties in a grid."""
    return np.rint(distance * scale) / scale if scale else distance


@inline
def farthest_reach(visits: Visits, scale: float) -> float:
    return min(rounded(visits.limit, scale), 1e308)
