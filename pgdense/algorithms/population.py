"""The valid rows that are in memory, as every method but plain DBSCAN sees them."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool, chunks
from pgdense.compute.rows import Rows
from pgdense.compute.weights import fixed_point
from pgdense.errors import ParameterError, SourceChangedError
from pgdense.geometry.space import Space
from pgdense.neighbours import nearest
from pgdense.neighbours.metrics import EUCLIDEAN, Metric, Workspace, bound_scale, new_workspace
from pgdense.neighbours.nearest import Index, new_stack
from pgdense.neighbours.radius import Radius, straight_radius
from pgdense.neighbours.tree import build_tree


class RunDbscan(Protocol):
    def __call__(
        self,
        eps: float,
        min_points: float,
        *,
        cores: Flags | None = None,
        among: Flags | None = None,
        moved: Floats | None = None,
    ) -> Components:
        """DBSCAN at an eps of the space: with these cores, on these rows, or at these places."""


@dataclass
class Population:
    """Arrays `by_place` are in the tree's order; all others are in key order.

    The index measures points on the spheroid by their chords. `lengths` turns what it gives into
    the result's unit, and `from_space` turns the space's distances into what it takes.
    """

    boxes: Floats  # for each row, valid or not
    groups: Ints  # likewise; negative for a row that takes no part
    rows: Rows  # the valid ones
    metric: Metric | None  # None for points
    positions: Floats | None  # of the valid rows, if they lie on a surface
    space: Space
    pool: Pool
    dbscan: RunDbscan
    radius: Callable[[float], Radius] = straight_radius  # the exact neighbour rule for points
    exact_distances: list[int] = field(default_factory=list)
    candidate_pairs: list[int] = field(default_factory=list)

    @cached_property
    def usable_groups(self) -> Ints:
        return self.groups[self.groups >= 0]

    def coordinates(self, of_shapes: bool) -> Floats:
        """Of the valid points or vectors; if `of_shapes`, a shape's middle will do."""
        if self.metric is None:
            return np.ascontiguousarray(self.boxes[:, 0])
        if self.metric.kind == EUCLIDEAN:
            return self.metric.vectors[self.groups >= 0]
        if of_shapes and self.positions is not None:
            return self.positions
        raise ParameterError(
            "this method works on the coordinates of points, and these rows are other objects",
            "Cluster a point for each, such as its ST_Centroid, or use another method.",
        )

    @cached_property
    def index(self) -> Index:
        tree = build_tree(self.boxes, self.groups, self.pool)
        scale, slack = (bound_scale(self.metric), self.metric.slack) if self.metric else (1.0, 0.0)
        return Index(tree, self.groups[tree.rows], scale, slack, self.pool.abandoned)

    @cached_property
    def ranks(self) -> Ints:
        """Each place's position among the valid rows."""
        rows = self.index.tree.rows
        return rows if len(rows) == len(self.groups) else (np.cumsum(self.groups >= 0) - 1)[rows]

    def __len__(self) -> int:
        return int(np.count_nonzero(self.groups >= 0))

    def check_fits(self, stored: Mapping[str, Any] | None) -> None:
        if stored and any(len(column) != len(self) for column in stored.values()):
            raise SourceChangedError

    def in_key_order(self, by_place: Any) -> Any:
        values = np.empty_like(by_place)
        values[self.ranks] = by_place
        return values

    @property
    def chord_radius(self) -> float | None:
        bent = self.metric is None and self.space.on_spheroid and self.positions is not None
        return self.space.ground.geod.a if bent else None

    def to_space(self, values: Floats) -> Floats:
        if radius := self.chord_radius:
            arcs = 2 * radius * np.arcsin(np.minimum(values / (2 * radius), 1))
            return np.where(np.isfinite(values), arcs, values)
        return values

    def from_space(self, distance: float) -> float:
        if (radius := self.chord_radius) and math.isfinite(distance):
            return 2 * radius * math.sin(min(distance / radius, math.pi) / 2)
        return distance

    def lengths(self, values: Floats) -> Floats:
        return self.to_space(values) * self.space.reported_per_unit

    @cached_property
    def _workspace(self) -> Workspace | None:
        return self.metric and new_workspace(self.metric)

    @contextmanager
    def measuring(self) -> Iterator[Any]:
        """A workspace for one thread, whose exact distances are then counted."""
        space = self._workspace and self._workspace.another()
        yield space
        self.exact_distances.append(space.exact_distances[0] if space else 0)

    def sample_distances(self, size: int) -> tuple[Ints, Floats]:
        """A fixed draw from the rows in key order, and the space's distances between them."""
        sample = np.random.default_rng(0).permutation(len(self))[:size]
        places = self.in_key_order(np.arange(len(self)))[sample]
        distances = np.zeros((len(sample),) * 2)
        self.each(nearest.pairwise, lambda: (places, distances), count=len(sample))
        return sample, self.to_space(distances)

    def each(
        self,
        kernel: Callable[..., None],
        arguments: Callable[[], tuple[Any, ...]],
        index: Index | None = None,
        count: int | None = None,
    ) -> None:
        """Run a kernel like nearest.py's over all places. Each task calls `arguments`."""
        index = index or self.index

        def run(start: int, stop: int) -> None:
            with self.measuring() as space:
                kernel(start, stop, index, self.metric, space, new_stack(), *arguments())

        tasks = chunks(len(index.groups) if count is None else count, 64 if self.metric else 16_384)
        self.pool.map(run, tasks)

    def units(self, threshold: float) -> tuple[Ints, int]:
        """Weights by place, and a threshold, in fixed point."""
        weights = None if self.rows.weights is None else self.rows.weights[self.ranks]
        return fixed_point(weights, len(self.ranks), threshold)

    def core_distances(
        self, min_points: float, limit: float = math.inf, among: Flags | None = None
    ) -> Floats:
        """By place, and in the index's measure. Places not `among` the wanted get infinity."""
        (units, threshold), groups = self.units(min_points), self.index.groups
        # Where a whole group is too light, a search would sort all of it for each row in vain.
        cores = np.where(np.bincount(groups, units)[groups] < threshold, np.inf, 0.0)
        if among is not None:
            cores[~among] = np.inf
        room = min(threshold // units.min(where=units > 0, initial=threshold), len(units)) + 2
        self.each(
            nearest.core_distances,
            lambda: (units, threshold, limit, np.empty(room), np.empty(room, np.int64), cores),
        )
        return cores
