"""The clusters that compete for a row, for the methods that revise DBSCAN's answer."""

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import NONE

_VALUES_AT_ONCE = 2**16


def clustered_rows(labels: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the clustered rows, their clusters from 0 by lowest row, and the first of each."""
    rows = np.flatnonzero(labels != NONE)
    _, firsts, clusters = np.unique(labels[rows], return_index=True, return_inverse=True)
    return rows, np.argsort(np.argsort(firsts))[clusters], np.sort(firsts)


def nearest_clusters(
    points: Floats, own: Ints, centres: Floats, groups: Ints, count: int, pool: Pool
) -> Ints:
    """List each point's own cluster, and then those of its group with the nearest centres.

    `groups` is by cluster. NONE pads a row to `count`.
    """
    from scipy.spatial import KDTree

    count = min(count, len(centres))
    # One more axis puts the groups farther apart than any two points.
    span = 2 * float(np.linalg.norm(np.ptp(points, axis=0))) + 1
    heights = groups * (2 * span)
    tree = KDTree(np.column_stack([centres, heights]))
    clusters = np.empty((len(points), count), np.int64)

    def search(start: int, stop: int) -> None:
        theirs = own[start:stop]
        _, nearest = tree.query(
            np.column_stack([points[start:stop], heights[theirs]]),
            range(1, count + 1),
            distance_upper_bound=span,
        )
        # A point's own cluster, or else the farthest, makes way at the end.
        order = np.argsort(nearest == theirs[:, None], axis=1, kind="stable")[:, :-1]
        others = np.take_along_axis(nearest, order, axis=1)
        clusters[start:stop, 0] = theirs
        clusters[start:stop, 1:] = np.where(others < len(centres), others, NONE)

    pool.map(search, chunks(len(points), _VALUES_AT_ONCE // (count * points.shape[1]) + 1))
    return clusters
