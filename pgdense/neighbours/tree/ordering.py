"""OPTICS's ordering on the tree."""

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.compute.weights import medians
from pgdense.neighbours.pairs import Ordering
from pgdense.neighbours.tree.boxes import fold_nodes
from pgdense.neighbours.tree.object_ordering import visit_objects
from pgdense.neighbours.tree.point_ordering import visit_points
from pgdense.neighbours.tree.traversal import Traversal
from pgdense.neighbours.tree.visits import Visits


def order_rows(
    traversal: Traversal,
    rows: Ints,
    originals: Ints | None,
    core_distances: Floats,
    errors: Floats,
    limit: float,
    pool: Pool,
) -> Ordering:
    """Order the rows, in the tree's measure. Arrays are by slot, and points need no `originals`."""
    index, count = traversal.tree_index, len(rows)
    scales = decimal_scales(core_distances, errors, index.groups)
    if scales.any():
        rounded, core_distances = np.flatnonzero(scales[index.groups]), core_distances.copy()
        scale = scales[index.groups[rounded]]
        core_distances[rounded] = np.rint(core_distances[rounded] * scale) / scale
    slots = np.empty(count, np.int64)
    slots[rows] = np.arange(count)
    visits = Visits(
        limit=limit,
        scales=scales,
        node_waiting=fold_nodes(index.tree, rows, np.minimum),
        core_distances=core_distances,
        waiting=rows.copy(),
        runs=rows.copy(),
        turns=np.zeros(count, np.int64),
        reachabilities=np.full(count, np.inf),
        predecessors=np.full(count, NONE),
    )
    if originals is None:
        visit_points(traversal, visits, slots, pool)
    else:
        visit_objects(traversal, visits, slots, originals, pool)
    # Runs follow each other in the order of their first rows.
    positions = np.bincount(visits.runs + 1).cumsum()[visits.runs] + visits.turns
    predecessors = np.append(rows, NONE)[visits.predecessors]
    columns = positions, visits.reachabilities, core_distances, predecessors
    return Ordering(*pool.map(np.take, [(column, slots) for column in columns]))


def decimal_scales(distances: Floats, errors: Floats, groups: Ints) -> Floats:
    """Return for each group a power of ten at whose precision equal distances are equal, or 0.

    Only a group with many distances that differ by rounding alone, as in a grid, gets one.
    """
    sizes = np.bincount(groups)
    errors, owners = medians(errors, groups, len(sizes)), np.repeat(np.arange(len(sizes)), sizes)
    values = np.sort(distances) if len(sizes) == 1 else distances[np.lexsort((distances, groups))]
    with np.errstate(invalid="ignore", divide="ignore"):
        is_near = (np.diff(values) <= 4 * errors[owners[1:]]) & (owners[1:] == owners[:-1])
        scales = 10.0 ** np.floor(-np.log10(100 * errors))
    edges = np.flatnonzero(np.diff(is_near, prepend=False, append=False))
    firsts, lasts = edges[::2], edges[1::2]  # of each run of near values
    # Distances that are themselves hardly above the rounding must be left as they are.
    is_blurred = (values[firsts] < values[lasts]) & (values[firsts] > 1e5 * errors[owners[firsts]])
    blurred = np.bincount(owners[firsts], is_blurred * (lasts - firsts), len(sizes))
    return np.where((blurred > sizes / 20) & (scales < 1e200), scales, 0.0)
