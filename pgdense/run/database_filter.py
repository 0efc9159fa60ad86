"""PostGIS lists the candidates of shapes where a distance is costly or a predicate is SQL."""

import numpy as np

from pgdense.compute.kernels import Flags, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.regions import probe_boxes
from pgdense.neighbours.multistep.refinement import Filter, Search
from pgdense.neighbours.multistep.tree_filter import TreeFilter
from pgdense.neighbours.pairs import Batch
from pgdense.postgres.reading.candidates import (
    RangeQueries,
    are_related_duplicates,
    resolve_predicate,
)
from pgdense.run.task import Task


class DatabaseFilter:
    def __init__(self, task: Task) -> None:
        self._selection = selection = task.selection
        name, self._predicate = task.request.predicate, None
        if isinstance(name, str):
            self._predicate = resolve_predicate(selection.session, selection.source, name)

    @property
    def has_predicate(self) -> bool:
        return self._predicate is not None

    def filter(self, shapes: PlacedShapes, rows: Rows, search: Search, pool: Pool) -> Filter:
        return RangeQueries(
            self._selection,
            rows.keys,
            _rows_with_candidates(search, pool) if self._predicate else np.flatnonzero(rows.valid),
            *probe_boxes(shapes, search.eps, with_edges=self.has_predicate),
            pool,
            space=shapes.space,
            predicate=self._predicate,
        )

    def are_neighbours(self, first_keys: Ints, second_keys: Ints) -> Flags:
        assert self._predicate is not None
        return are_related_duplicates(self._selection, self._predicate, first_keys, second_keys)


def _rows_with_candidates(search: Search, pool: Pool) -> Ints:
    """Return the rows that have another's box within reach. No others are worth a query."""
    counts = np.zeros(len(search.groups), np.int64)

    def count(batch: Batch) -> None:
        counts[batch.rows] = np.diff(batch.starts)

    TreeFilter(search, pool)(np.flatnonzero(search.groups >= 0), count)
    return np.flatnonzero(counts > 1)
