"""What is to be clustered, whether it came from a table or from an array."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.errors import ParameterError
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.space import Space
from pgdense.neighbours.multistep.refinement import Filter, Search


class Database(Protocol):
    """The database that holds some shapes tests a SQL predicate on their candidates."""

    def filter(self, rows: Rows, search: Search, pool: Pool) -> Filter: ...

    def are_neighbours(self, first_keys: Ints, second_keys: Ints) -> Flags:
        """Return which pairs of duplicates pass the predicate."""


@dataclass(frozen=True)
class Dataset:
    """The rows are in key order, and include those that are skipped.

    They are points, unless there are `shapes` or `features`, or the metric is a function.
    """

    rows: Rows
    groups: Ints | None  # a code for each row, which rows share if they may be neighbours
    space: Space  # in which distances are measured
    metric: str | Callable[[Any, Any], float] = "distance"
    shapes: PlacedShapes | None = None
    features: Floats | None = None
    objects: Any = None  # as the user gave them, for a metric or a predicate that is a function
    lower_bound: Callable[[Any, Any], float] | Floats | None = None  # of that metric
    predicate: Callable[[Any, Any], object] | None = None
    database: Database | None = None

    def with_shapes(self, shapes: PlacedShapes) -> "Dataset":
        return replace(self, rows=replace(self.rows, places=shapes.middles), shapes=shapes)

    def with_features(self, features: Floats, standardise: bool = False) -> "Dataset":
        if standardise and self.metric == "cosine":
            raise ParameterError(
                "standardise would turn the vectors that metric cosine compares", "Leave one out."
            )
        features = standardised(features) if standardise else features
        measurable = _are_finite(features)
        if self.metric == "cosine":  # a zero vector has no direction
            measurable &= features.any(axis=1)
        return replace(self, rows=replace(self.rows, measurable=measurable), features=features)


def _are_finite(vectors: Floats) -> Flags:
    # A sum of zeros, unlike a sum of the values, cannot overflow; and it needs no copy of them.
    with np.errstate(invalid="ignore"):
        sums = np.einsum("ij,j->i", vectors, np.zeros(vectors.shape[1]))
    return np.isfinite(sums) & (vectors.shape[1] > 0)


def standardised(vectors: Floats) -> Floats:
    """Scale each feature to run from 0 to 1 over the root of their number."""
    if not len(finite := vectors[_are_finite(vectors)]):
        return vectors
    spans = np.ptp(finite, axis=0) * np.sqrt(vectors.shape[1])
    return (vectors - finite.min(axis=0)) / np.where(spans > 0, spans, 1)


class StandardiseError(ParameterError):
    def __init__(self) -> None:
        super().__init__("standardise is for features, as it would distort a map", "Leave it out.")
