"""A block holds rows that have been read, on their way to an algorithm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pgdense.algorithms.base import Fit
from pgdense.algorithms.steps.labels import label_count
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.space import Space, feature_space
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.interface import Neighbours, Work
from pgdense.neighbours.vectors.distances import copy_rows
from pgdense.postgres.reading.candidates import DatabaseFilter
from pgdense.postgres.reading.common_columns import Fetched
from pgdense.postgres.reading.selection import Selection
from pgdense.run.fit import Answer, fit_rows, no_fit, on_neighbours
from pgdense.run.results import BlockResult
from pgdense.run.task import Task


@dataclass(frozen=True)
class Block:
    rows: Rows  # in key order; a shape has no place yet
    groups: Ints | None  # with one code for the values that GROUP BY holds equal
    group_values: Sequence[object]  # for each of the rows' own codes
    null_geometries: int
    space: Space  # in which the rows are drawn
    shapes: Shapes | None = None
    features: Floats | None = None
    owned: Flags | None = None  # if the others are a halo
    store: Store = field(default_factory=Store)
    statements: int = 1  # that read it

    @classmethod
    def of(cls, read: Fetched, selection: Selection, space: Space) -> "Block":
        rows, null_geometries, owned, shapes, features = read
        groups, values = selection.groups.merged(rows.groups), selection.groups.group_values()
        features = features if selection.source.features else None
        return cls(rows, groups, values, null_geometries, space, shapes, features, owned)

    def queries(self, task: Task) -> bool:
        """Return whether the database tests a predicate, so that work must stay on this thread."""
        return isinstance(task.request.predicate, str)

    def compute(
        self, task: Task, work: Callable[[Neighbours], Answer], if_empty: Answer
    ) -> tuple[Rows, Answer, Work]:
        """Return the rows with their places, what `work` makes of them, and what that took."""
        request, predicate = task.request, task.request.predicate
        dataset = Dataset(self.rows, self.groups, self.space, request.metric)
        if self.shapes is not None:
            placed = PlacedShapes(self.shapes, self.space, request.metric, self.store, task.pool)
            dataset = replace(
                dataset.with_shapes(placed),
                predicate=predicate if callable(predicate) else None,
                database=DatabaseFilter(task.selection, predicate)
                if isinstance(predicate, str)
                else None,
            )
        if self.features is not None:
            dataset = replace(dataset, shapes=None, space=feature_space(request.radius))
            dataset = dataset.with_features(self.features, bool(request.standardise))
        return dataset.rows, *on_neighbours(dataset, task.pool, work, if_empty)

    def fit(self, task: Task, work: Callable[[Neighbours], Fit] | None = None) -> BlockResult:
        """Fit the task's algorithm, unless some other `work` is given."""
        work = work or partial(fit_rows, task.request, task.stored)
        rows, fit, done = self.compute(task, work, no_fit())
        if "weight" not in task.selection.source.measures and rows.weights is not None:
            # Duplicates in the halo were read as one row with their weight.
            rows = replace(rows, measures={n: v for n, v in rows.measures.items() if n != "weight"})
        features = self.features
        if features is not None and task.request.metric == "cosine":  # for the representatives
            features = copy_rows(features, np.arange(len(features)), self.store, as_directions=True)
        result = BlockResult(
            task.request.declaration,
            rows,
            fit,
            label_count(fit),
            done,
            self.null_geometries,
            self.group_values,
            self.shapes,
            features,
        )
        return result if self.owned is None else result.without_halo(self.owned)
