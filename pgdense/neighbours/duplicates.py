"""Finds the objects that are duplicates, so that a stack of them costs no more than one."""

from collections.abc import Sequence

import numpy as np

from pgdense.compute.kernels import Floats, Ints, kernel
from pgdense.compute.rows import row_hashes
from pgdense.geometry.prepared import PreparedShapes
from pgdense.neighbours.metrics import USERS, Metric

_VALUES_AT_ONCE = 2**20  # long vectors may be too many to copy


def find_originals(metric: Metric | None, groups: Ints, columns: Sequence[Floats] = ()) -> Ints:
    """Return for each object the first of its group with the same shape and the same `columns`.

    A hash proposes and a comparison confirms. A collision costs only time.
    """
    own, columns = np.arange(len(groups)), [np.ascontiguousarray(each) for each in columns]
    prepared, outline = None, []
    if metric and metric.kind == USERS:
        return own
    if metric:
        prepared = metric.prepared
        firsts = prepared.vertices.take(prepared.starts[:-1], axis=0, mode="clip")
        outline = [np.diff(prepared.starts), firsts, prepared.boxes]
    hashes = row_hashes(groups, *columns, *outline)
    if np.diff(np.sort(hashes)).all():
        return own
    order, originals = np.argsort(hashes), np.empty_like(own)
    starts = np.append(0, np.flatnonzero(np.diff(hashes[order])) + 1)
    lowest = np.minimum.reduceat(order, starts)
    originals[order] = np.repeat(lowest, np.diff(starts, append=len(own)))
    for column in (groups, *columns):
        duplicates = np.flatnonzero(originals != own)
        for some in np.array_split(duplicates, column.size // _VALUES_AT_ONCE + 1):
            differs = column[some] != column[originals[some]]
            unlike = some[differs.any(axis=1) if differs.ndim > 1 else differs]
            originals[unlike] = unlike
    if prepared:
        _confirm_shapes(prepared, originals)
    return originals


@kernel
def _confirm_shapes(prepared: PreparedShapes, originals: Ints) -> None:
    starts, paths = prepared.starts, prepared.first_paths
    for row, original in enumerate(originals):
        size, parts = starts[row + 1] - starts[row], paths[row + 1] - paths[row]
        same = original != row and size == starts[original + 1] - starts[original]
        same &= parts == paths[original + 1] - paths[original]
        for part in range(parts * same):
            same &= prepared.kinds[paths[row] + part] == prepared.kinds[paths[original] + part]
        for offset in range(size * same):
            a, b = starts[row] + offset, starts[original] + offset
            same &= prepared.continues[a] == prepared.continues[b]
            for axis in range(prepared.vertices.shape[1]):
                same &= prepared.vertices[a, axis] == prepared.vertices[b, axis]
        originals[row] = original if same else row
