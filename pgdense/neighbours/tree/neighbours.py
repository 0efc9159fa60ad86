"""Serves every step from trees of boxes, and keeps slots, duplicates and chords to itself."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, address_of
from pgdense.compute.pool import chunks
from pgdense.compute.rows import NONE
from pgdense.compute.weights import ROUNDING, fixed_point
from pgdense.geometry.spheroid import arc, chord
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.interface import ALL, Neighbours, Result
from pgdense.neighbours.metrics import Metric, Workspace, bound_scale
from pgdense.neighbours.pairs import Batch, Links, Ordering, Unassigned, empty_batch
from pgdense.neighbours.radius import Radius
from pgdense.neighbours.tree import nearest, ranges
from pgdense.neighbours.tree.boxes import build_tree, fold_nodes
from pgdense.neighbours.tree.ordering import order_rows
from pgdense.neighbours.tree.ranges import LabelFilter, RadiusQuery, RangeSearch
from pgdense.neighbours.tree.spanning import spanning_forest
from pgdense.neighbours.tree.traversal import Index, Traversal

_PAIRS_PER_BATCH = 1 << 15
_STACK_SIZE = 192
_FEW_NEIGHBOURS = 100  # for more, a heap is quicker than a sorted list


class TreeNeighbours(Neighbours):
    """Each row is one of some *objects*, which may include those of skipped rows.

    Steps at a radius search a tree of the distinct rows, and the others a tree of all the rows.
    """

    boxes: Floats  # by object
    objects: Ints | slice = slice(None)  # by row
    metric: Metric | None = None  # None for points
    workspace: Workspace | None = None
    curvature_radius = 0.0  # if the tree measures chords
    # The last core distances that were given out, and the same by slot in the tree's measure. A
    # conversion back would not always give the very same chords, and so would upset their ties.
    _last_cores: tuple[Floats, Floats] | None = None

    @abstractmethod
    def rule(self, radius: float) -> Radius:
        """Return the neighbour rule for a radius in the result's unit."""

    def by_object(self, values: Any, missing: float) -> Any:
        if isinstance(self.objects, slice):
            return values
        spread = np.full(len(self.boxes), missing, values.dtype)
        spread[self.objects] = values
        return spread

    def row_of(self, objects: Ints) -> Ints:
        is_same = isinstance(self.objects, slice)
        return objects if is_same else self.by_object(np.arange(len(self)), NONE)[objects]

    def to_coordinates(self, length: float) -> float:
        distance = self.space.from_length(length)
        is_bent = self.curvature_radius and math.isfinite(distance)
        return chord(distance, self.curvature_radius) if is_bent else distance

    def _lengths(self, measures: Floats) -> Floats:
        if self.curvature_radius:
            arcs = arc(measures, self.curvature_radius)
            measures = np.where(np.isfinite(measures), arcs, measures)
        return measures * self.space.reported_per_unit

    def sort_keys(self) -> Floats:
        return self.boxes[self.objects, 0]

    def rounding_errors(self) -> Floats:
        return self._rounding_errors() * self.space.reported_per_unit

    def _rounding_errors(self) -> Floats:
        metric, corners = self.metric, self.boxes[:, 0]
        norms = np.sqrt(np.einsum("ij,ij->i", corners, corners))[self.objects]
        return ROUNDING * (metric.scale if metric else 1.0) * np.nan_to_num(norms, posinf=0)

    def coincident(self) -> Ints:
        return super().coincident() if self.calls_user else self._duplicates([])

    @cached_property
    def originals(self) -> Ints:
        return self._duplicates([self.by_object(values, 0) for values, _ in self.windows])

    def _duplicates(self, columns: list[Floats]) -> Ints:
        # Adding zero clears the sign of -0.
        columns = columns if self.metric else [self.boxes[:, 0] + 0.0, *columns]
        firsts = find_originals(self.metric, self.by_object(self.groups, NONE), columns)
        return self.row_of(firsts[self.objects])

    def _scratch(self) -> tuple[Any, Any, Ints]:
        """Return the metric, and a workspace and a stack for one thread."""
        workspace = self.workspace and self.workspace.another()
        if workspace:
            self._exact_distances.append(workspace.exact_distances)
        return self.metric, workspace, np.empty(_STACK_SIZE, np.int64)

    # Steps at a radius

    @cached_property
    def _queries(self) -> list[RadiusQuery]:
        """The first radius asked for sets the scale of the extra axes, and the tree then stays."""
        return []

    def _query(self, radius: float) -> RadiusQuery:
        rule = self.rule(radius)
        if self._queries:
            return self._queries[0]._replace(radius=rule)
        boxes, limits = self.boxes, list[float]()
        for values, limit in self.windows:
            if math.isfinite(limit):
                # The tree splits its widest axis, so each limit is brought near the radius. A
                # power of two changes no comparison.
                reach = min(math.sqrt(rule.beyond), 1e100) or 1e-30
                exponent = math.frexp(reach)[1] - math.frexp(limit or 1e-30)[1]
                scale = 2.0 ** min(max(exponent, -200), 200)
                axis = self.by_object(values * scale, 0)
                boxes, limits = (
                    np.dstack([boxes, np.column_stack([axis, axis])]),
                    [*limits, limit * scale],
                )
        groups = self.by_object(np.where(self.multiplicity > 0, self.groups, NONE), NONE)
        tree = build_tree(boxes, groups, self.pool)
        index = Index(tree, groups[tree.objects], 1.0, 0.0, self.pool.abandoned)
        rows, slots = self.row_of(tree.objects), np.empty(len(self), np.int64)
        slots[rows] = np.arange(len(rows))
        limits_array = np.array(limits, np.float64)
        self._queries.append(
            RadiusQuery(index, rule, limits_array, self.curvature_radius, rows, slots)
        )
        return self._queries[0]

    def _label_filter(self, query: RadiusQuery, labels: Ints | None, apart: bool) -> LabelFilter:
        tree = query.tree_index.tree
        labels = np.zeros(len(query.rows), np.int64) if labels is None else labels[query.rows]
        return LabelFilter(
            labels,
            fold_nodes(tree, np.where(labels == NONE, ALL, labels), np.minimum),
            fold_nodes(tree, labels, np.maximum),
            labels if apart else np.full(len(labels), NONE),
            not apart,
        )

    def _on_rows(
        self, query: RadiusQuery, among: LabelFilter, rows: Ints, work: Callable[..., Result]
    ) -> list[Result]:
        """Call `work(search, some_rows)` on all threads, in the tree's order."""
        rows = query.rows[np.sort(query.slots[rows])]

        def run(start: int, stop: int) -> Result:
            return work(RangeSearch(query, among, *self._scratch()), rows[start:stop])

        return self.pool.map(run, chunks(len(rows), 128 if self.metric else 8192))

    def visit(
        self,
        radius: float,
        rows: Ints,
        consume: Callable[[Batch], Result],
        labels: Ints | None = None,
        apart: bool = False,
        most: int = ALL,
    ) -> list[Result]:
        def serve(search: RangeSearch, rows: Ints) -> list[Result]:
            batch, results = empty_batch(rows, _PAIRS_PER_BATCH + len(self) + 1), []
            while len(batch.rows) and not self.pool.closed:
                filled = batch.head(ranges.fill_batch(search, batch, most, _PAIRS_PER_BATCH))
                if (factor := self.space.reported_per_unit) != 1:
                    filled.distances[:] *= factor
                self._candidate_pairs.append(len(filled.indices))
                results.append(consume(filled))
                batch = batch._replace(rows=batch.rows[len(filled.rows) :])
            return results

        if not len(rows):
            return []
        query = self._query(radius)
        served = self._on_rows(query, self._label_filter(query, labels, apart), rows, serve)
        return [result for results in served for result in results]

    def distance_range(self, radius: float, rows: Flags) -> Floats:
        query, ends = self._query(radius), np.full((len(self), 2), np.nan)

        def measure(search: RangeSearch, rows: Ints) -> None:
            ranges.distance_range(search, rows, ends)

        self._on_rows(query, self._label_filter(query, None, False), self._distinct(rows), measure)
        return ends[self.originals] * self.space.reported_per_unit

    def _unassigned(self, radius: float) -> Unassigned:
        query = self._query(radius)
        state = RangeSearch(query, self._label_filter(query, None, False), *self._scratch())
        batch = empty_batch(query.rows[:0], len(self) + 1)
        search = address_of(ranges.list_unassigned, state, 0, batch)
        remove = address_of(ranges.hide_assigned, state, 0)
        return Unassigned(state, search, remove, batch, self.multiplicity)

    # Steps with no fixed radius

    @property
    def _is_by_distance_alone(self) -> bool:
        """The tree of all the rows knows of no other condition on neighbours."""
        return not self.windows

    @cached_property
    def _index(self) -> Index:
        groups, metric = self.by_object(self.groups, NONE), self.metric
        tree = build_tree(self.boxes, groups, self.pool)
        scale, slack = (bound_scale(metric), metric.slack) if metric else (1.0, 0.0)
        return Index(tree, groups[tree.objects], scale, slack, self.pool.abandoned)

    @cached_property
    def _slot_rows(self) -> Ints:
        return self.row_of(self._index.tree.objects)

    def _by_row(self, by_slot: Any, missing: float) -> Any:
        values = np.full(len(self), missing, by_slot.dtype)
        values[self._slot_rows] = by_slot
        return values

    def _on_slots(
        self,
        kernel: Callable[..., None],
        *arguments: Any,
        radius: float | None = None,
        count: int | None = None,
    ) -> None:
        """Run a kernel on ranges of slots. With a radius, distances are 0 or infinite."""
        index = self._index._replace(
            threshold=-1.0 if radius is None else self.to_coordinates(radius)
        )

        def run(start: int, stop: int) -> None:
            kernel(start, stop, Traversal(index, *self._scratch()), *arguments)

        count = len(index.groups) if count is None else count
        self.pool.map(run, chunks(count, 64 if self.metric else 16_384))

    def sum_within(self, radius: float, units: Ints, enough: float = math.inf) -> Ints:
        if math.isfinite(enough) or not self._is_by_distance_alone:
            return super().sum_within(radius, units, enough)
        totals, sums = np.append(0, units[self._slot_rows].cumsum()), np.empty_like(self._slot_rows)
        self._on_slots(nearest.neighbour_weights, totals, sums, radius=radius)
        return self._by_row(sums, 0)

    def _core_distances(self, min_points: float, limit: float, rows: Flags | None) -> Floats:
        """Return them by slot, and in the tree's measure."""
        slot_rows, groups, weights = self._slot_rows, self._index.groups, self.rows.weights
        weights = None if weights is None else weights[slot_rows]
        units, threshold = fixed_point(weights, len(groups), min_points)
        heaviest = fold_nodes(self._index.tree, units, np.maximum)
        test = nearest.CoreTest(units, heaviest, threshold, self.to_coordinates(limit))
        # Where a whole group is too light, a search would sort all of it for each row in vain.
        found = np.where(np.bincount(groups, units) < threshold, np.inf, 0.0)[groups]
        if rows is not None:
            found[~rows[slot_rows]] = np.inf

        def count(start: int, stop: int, traversal: Traversal) -> None:
            nearest.kth_distances(start, stop, traversal, test.limit, np.empty(threshold), found)

        def weigh(start: int, stop: int, traversal: Traversal, room: int) -> None:
            heap = np.empty(room), np.empty(room, np.int64)
            nearest.core_distances(start, stop, traversal, test, heap, found)

        if self.metric is None and weights is None and threshold <= _FEW_NEIGHBOURS:
            self._on_slots(count)
        else:
            lightest = np.where(units > 0, units, threshold).min()
            self._on_slots(weigh, min(threshold // lightest, len(units)) + 2)
        return found

    def core_distances(
        self, min_points: float, limit: float = math.inf, rows: Flags | None = None
    ) -> Floats:
        if not self._is_by_distance_alone:
            return super().core_distances(min_points, limit, rows)
        measures = self._core_distances(min_points, limit, rows)
        self._last_cores = self._by_row(self._lengths(measures), np.inf), measures
        return self._last_cores[0]

    def _slot_levels(self, core_levels: Floats, radius: float | None) -> Floats | None:
        """Return core levels by slot, or None if the tree cannot compare them with distances."""
        if not self._is_by_distance_alone:
            return None
        if self._last_cores and core_levels is self._last_cores[0]:
            return self._last_cores[1]
        is_converted = self.curvature_radius or self.space.reported_per_unit != 1
        return None if radius is None and is_converted else core_levels[self._slot_rows]

    def spanning_forest(self, core_levels: Floats, radius: float | None = None) -> Links:
        if (levels := self._slot_levels(core_levels, radius)) is None:
            return super().spanning_forest(core_levels, radius)
        links = spanning_forest(self._index.tree, levels, partial(self._on_slots, radius=radius))
        levels = self._lengths(links.levels) if radius is None else links.levels
        return Links(self._slot_rows[links.firsts], self._slot_rows[links.seconds], levels)

    def first_cores(self, core_levels: Floats, radius: float | None = None) -> tuple[Ints, Floats]:
        if (levels := self._slot_levels(core_levels, radius)) is None:
            return super().first_cores(core_levels, radius)
        return self._first_cores(levels, np.zeros_like(levels), radius)

    def _nearest(self, among: Flags, rows: Flags) -> tuple[Ints, Floats]:
        if not self._is_by_distance_alone:
            return super()._nearest(among, rows)
        slots = self._slot_rows
        return self._first_cores(
            np.where(among[slots], 0, np.inf), np.where(rows[slots], 0, np.inf)
        )

    def _first_cores(
        self, levels: Floats, reached: Floats, radius: float | None = None
    ) -> tuple[Ints, Floats]:
        """Both arrays are by slot. Those slots are left out whose `reached` is infinite."""
        cores = np.arange(len(levels))
        node_levels = fold_nodes(self._index.tree, levels, np.minimum)
        self._on_slots(nearest.first_cores, levels, node_levels, cores, reached, radius=radius)
        reached = self._lengths(reached) if radius is None else reached
        return self._by_row(self._slot_rows[cores], NONE), self._by_row(reached, np.inf)

    def ordering(self, min_points: float, limit: float) -> Ordering:
        if not self._is_by_distance_alone or self.is_subset:
            return super().ordering(min_points, limit)
        rows = self._slot_rows
        found = order_rows(
            Traversal(self._index, *self._scratch()),
            rows,
            self.originals[rows] if self.metric else None,
            self._core_distances(min_points, limit, None),
            self._rounding_errors()[rows],
            self.to_coordinates(limit),
            self.pool,
        )
        return found._replace(
            reachability=self._lengths(found.reachability),
            core_distance=self._lengths(found.core_distance),
        )

    def pairwise(self, rows: Ints) -> Floats:
        if not self._is_by_distance_alone or self.is_subset:
            return super().pairwise(rows)
        slots, table = self._by_row(np.arange(len(self)), NONE)[rows], np.zeros((len(rows),) * 2)
        self._on_slots(nearest.pairwise, slots, table, count=len(rows))
        return self._lengths(table)
