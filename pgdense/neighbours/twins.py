"""Finds the objects that are exact copies of each other, so that a pile costs no more than one."""

from collections.abc import Sequence

import numpy as np

from pgdense.kernels import Floats, Ints, kernel
from pgdense.neighbours.figures import Figures
from pgdense.neighbours.metrics import EUCLIDEAN, USERS, Metric
from pgdense.rows import row_hashes


def find_twins(metric: Metric | None, groups: Ints, columns: Sequence[Floats] = ()) -> Ints:
    """For each row, the lowest row of its group with the same object and the same `columns`.

    A hash proposes and a comparison confirms. A collision costs only time.
    """
    own, columns = np.arange(len(groups)), [np.ascontiguousarray(each) for each in columns]
    figures, outline = None, []
    if metric and metric.kind == USERS:
        return own
    if metric and metric.kind == EUCLIDEAN:
        columns.append(metric.vectors)
    elif metric:
        figures = metric.figures
        firsts = figures.vertices.take(figures.starts[:-1], axis=0, mode="clip")
        outline = [np.diff(figures.starts), firsts, figures.boxes]
    hashes = row_hashes(groups, *columns, *outline)
    if np.diff(np.sort(hashes)).all():
        return own
    _, lowest, classes = np.unique(hashes, return_index=True, return_inverse=True)
    twins = lowest[classes]
    for column in (groups, *columns):
        copies = np.flatnonzero(twins != own)
        differs = column[copies] != column[twins[copies]]
        unlike = copies[differs.any(axis=1) if differs.ndim > 1 else differs]
        twins[unlike] = unlike
    if figures:
        _confirm_shapes(figures, twins)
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
