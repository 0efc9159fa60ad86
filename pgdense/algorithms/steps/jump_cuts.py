"""The parameter-change and alpha-shape cuts (Dockhorn, Braune and Kruse, 2016).

They work on the uncondensed hierarchy, borders included, which has a node wherever a cluster's
membership changes. A node is kept if the jump to its parent, in level or in area, is above a
quantile of all such jumps. A row belongs to the lowest kept node over it, or else to the root.
"""

import numpy as np

from pgdense.algorithms.base import Nodes
from pgdense.algorithms.steps.condensed import CLEARLY
from pgdense.algorithms.steps.dendrogram import (
    Dendrogram,
    add_to_parents,
    build_dendrogram,
    coarsened,
    common_ancestors,
    without,
)
from pgdense.compute import killable
from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.neighbours.pairs import Links

# The corners of a grid's cell lie on one circle. This, and not rounding, picks the diagonal.
_SKEW = np.array([[1, 0], [1e-6, 1 + 2e-6]])
_SECONDS_PER_POINT = 8e-6  # of a triangulation


def with_borders(
    links: Links, cores: Ints, entries: Floats, floors: Floats, errors: Floats
) -> Dendrogram:
    """Each row joins the cluster of core `cores[row]` at level `entries[row]`, and stays in it."""
    count, reached = len(cores), np.flatnonzero(np.isfinite(entries))
    # Only cores connect. So each row has a second, weightless leaf that stands for it as a core.
    tree = build_dendrogram(
        Links(
            np.concatenate([links.firsts + count, reached]),
            np.concatenate([links.seconds, cores[reached]]) + count,
            np.concatenate([links.levels, entries[reached]]),
        ),
        np.repeat([1, 0], count),
    )
    tree = coarsened(tree, np.tile(floors, 2), np.tile(errors, 2))
    # A border that turns core leaves the members as they were. Of such a chain of nodes the highest
    # stands for all, so that a jump in level is a stretch in which nothing happened at all.
    same = (tree.parents >= 0) & (tree.sizes == tree.sizes[tree.parents])
    same[: tree.leaves] = False
    return without(tree, same | (tree.sizes == 0))


def cut_at_jumps(
    tree: Dendrogram, heights: Floats, groups: Ints, quantile: float
) -> tuple[Nodes, Ints]:
    """Return the kept nodes and each row's label. `heights` is by node, and `groups` by row."""
    is_node = np.arange(len(heights)) >= tree.leaves
    children = np.flatnonzero(is_node & (tree.parents >= 0))
    jumps = heights[tree.parents[children]] - heights[children]
    kept = ~is_node | (tree.parents < 0)
    usual = _quantile_of_own_group(jumps, groups[tree.lowest[children]], quantile)
    # Equal jumps must stay equal, though each has the rounding of two heights in it.
    kept[children] = jumps > CLEARLY * usual + 1e-8 * np.abs(heights[children])
    highs = np.append(tree.levels, np.inf)[tree.parents][kept & is_node]
    cut = without(tree, ~kept)
    nodes = slice(cut.leaves, None)
    order = np.lexsort((cut.lowest[nodes], -cut.levels[nodes]))
    numbers = np.full(len(cut.parents) + 1, -1)
    numbers[cut.leaves + order] = np.arange(len(order))
    labels = numbers[cut.parents[: cut.leaves]]
    return Nodes(
        numbers[cut.parents[nodes]][order],
        highs[order],
        cut.levels[nodes][order],
        cut.sizes[nodes][order],
        np.full(len(order), np.nan),
        np.isin(np.arange(len(order)), labels),
    ), labels


def _quantile_of_own_group(values: Floats, groups: Ints, quantile: float) -> Floats:
    ordered, counts = values[np.lexsort((values, groups))], np.bincount(groups)
    position = quantile * (counts[groups] - 1)
    below = (counts.cumsum() - counts)[groups] + position.astype(np.int64)
    above = np.minimum(below + 1, counts.cumsum()[groups] - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position % 1)


def alpha_areas(
    tree: Dendrogram, positions: Floats, groups: Ints, radii: Floats, pool: Pool
) -> Floats:
    """Return for each node the area of the Delaunay triangles among its rows that fit a disc.

    The disc's radius is given for each group. Each group is triangulated once, not node by node.
    """
    order = np.argsort(groups, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    triangles = np.vstack(pool.map(lambda rows: rows[_delaunay(positions[rows])], zip(parts)))
    a, b, c = (
        np.linalg.norm(positions[triangles[:, i]] - positions[triangles[:, i - 1]], axis=1)
        for i in range(3)
    )
    areas = np.sqrt(np.maximum((a + b + c) * (b + c - a) * (a + c - b) * (a + b - c), 0)) / 4
    fits = a * b * c <= CLEARLY * 4 * areas * radii[groups[triangles[:, 0]]]
    owners = np.empty(np.count_nonzero(fits), np.int64)
    common_ancestors(tree, np.full(len(tree.parents), -1), triangles[fits], owners)
    totals = np.bincount(owners + 1, areas[fits], len(tree.parents) + 1)[1:].astype(np.float64)
    add_to_parents(tree.parents, totals)
    return totals


def _delaunay(points: Floats) -> Ints:
    from scipy.spatial import Delaunay, QhullError

    if points.shape[1] == 3:  # the stereographic projection keeps circles, and so the triangles
        units = points / np.linalg.norm(points, axis=1, keepdims=True)
        frame = np.linalg.svd(units.mean(axis=0)[None])[2]
        along = units @ frame.T
        points = along[:, 1:] / np.maximum(
            1 + along[:, :1] * np.sign(along[:, 0].sum() or 1), 1e-12
        )
    try:
        centred = (points - points.mean(axis=0)) @ _SKEW
        mesh = killable.call(_SECONDS_PER_POINT * len(points), Delaunay, centred)
        return mesh.simplices.astype(np.int64)
    except QhullError:  # too few rows, or all in a line
        return np.empty((0, 3), np.int64)
