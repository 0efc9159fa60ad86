"""Splits a tree of points into *parts*: sets of leaves whose cores reach no other part."""

import numpy as np

from pgdense.compute.kernels import Flags, Ints, inline, kernel
from pgdense.compute.union_find import flatten, unite
from pgdense.geometry.edges import squared_distance
from pgdense.neighbours.tree.boxes import Tree, slots_of
from pgdense.neighbours.tree.point_boxes import (
    EMPTY,
    Box,
    corner,
    point_at,
    square_above,
    squared_box_gap,
    widened,
)


def find_parts(tree: Tree, is_core: Flags, reach: float, stack: Ints) -> Ints:
    """Return a number for each leaf's part. Boxes decide, so a part may be larger than need be."""
    parents, is_whole = np.arange(2 * tree.leaves), np.zeros(2 * tree.leaves, np.bool_)
    _link_leaves(tree, is_core, reach, parents, is_whole, stack)
    flatten(parents)
    return parents[tree.leaves :]


@kernel
def _link_leaves(
    tree: Tree, is_core: Flags, reach: float, parents: Ints, is_whole: Flags, stack: Ints
) -> None:
    """A node narrower than the reach is linked whole, so that a long reach costs no more."""
    beyond, groups = square_above(reach), tree.groups
    for leaf in range(tree.leaves, 2 * tree.leaves):
        cores = _box_of_cores(tree, is_core, leaf)
        stack[0], top = 1, int(cores[0][0] <= cores[1][0])
        while top:
            top -= 1
            node = stack[top]
            if groups[node, 0] > groups[leaf, 1] or groups[node, 1] < groups[leaf, 0]:
                continue
            if squared_box_gap(tree, node, cores) > beyond:
                continue
            width = squared_distance(corner(tree, node, 0), corner(tree, node, 1))
            if node >= tree.leaves or width <= beyond:
                is_whole[node] = True
                unite(parents, leaf, node)
            else:
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
    for node in range(2, 2 * tree.leaves):
        if is_whole[node // 2]:
            is_whole[node] = True
            unite(parents, node // 2, node)


@inline
def _box_of_cores(tree: Tree, is_core: Flags, leaf: int) -> Box:
    box = EMPTY
    for slot in slots_of(tree, leaf):
        if is_core[slot]:
            box = widened(box, point_at(tree, slot))
    return box
