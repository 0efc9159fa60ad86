"""Finds the objects that are exact copies of each other, so that a pile costs no more than one."""

import numpy as np

from pgdense.kernels import Ints, kernel
from pgdense.neighbours.figures import Figures
from pgdense.neighbours.metrics import EUCLIDEAN, USERS, Metric
from pgdense.rows import row_hashes


def find_twins(metric: Metric, groups: Ints) -> Ints:
    """For each row, the lowest row of its group with the same object; mostly itself.

    A hash proposes and a comparison confirms. A collision costs only time.
    """
    own = np.arange(len(groups))
    if metric.kind == USERS:
        return own
    figures, vectors = metric.figures, metric.vectors
    if metric.kind == EUCLIDEAN:
        hashes = row_hashes(groups, vectors)
    else:
        firsts = figures.vertices.take(figures.starts[:-1], axis=0, mode="clip")
        hashes = row_hashes(groups, np.diff(figures.starts), firsts, figures.boxes)
    _, lowest, classes = np.unique(hashes, return_index=True, return_inverse=True)
    twins = np.where(groups[lowest[classes]] == groups, lowest[classes], own)
    if metric.kind != EUCLIDEAN:
        _confirm_shapes(figures, twins)
        return twins
    copies = np.flatnonzero(twins != own)
    unlike = copies[(vectors[copies] != vectors[twins[copies]]).any(axis=1)]
    twins[unlike] = unlike
    return twins


@kernel
def _confirm_shapes(figures: Figures, twins: Ints) -> None:
    starts, paths = figures.starts, figures.first_paths
    for row, twin in enumerate(twins):
        size, parts = starts[row + 1] - starts[row], paths[row + 1] - paths[row]
        same = twin != row and size == starts[twin + 1] - starts[twin]
        same &= parts == paths[twin + 1] - paths[twin]
        for part in range(parts * same):
            same &= figures.kinds[paths[row] + part] == figures.kinds[paths[twin] + part]
        for offset in range(size * same):
            a, b = starts[row] + offset, starts[twin] + offset
            same &= figures.continues[a] == figures.continues[b]
            for axis in range(figures.vertices.shape[1]):
                same &= figures.vertices[a, axis] == figures.vertices[b, axis]
        twins[row] = twin if same else row
