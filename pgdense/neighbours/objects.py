"""Neighbours among complex objects: shapes, and a user's own."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.errors import ParameterError
from pgdense.geometry.placing import extent_of
from pgdense.geometry.repairs import repaired
from pgdense.neighbours import metrics
from pgdense.neighbours.callback import Callback, mutual
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.metrics import Metric, Workspace
from pgdense.neighbours.multistep.dbscan import multistep_dbscan
from pgdense.neighbours.multistep.first_vertices import sure_components
from pgdense.neighbours.multistep.refinement import Filter, Search, new_search
from pgdense.neighbours.multistep.tree_filter import TreeFilter
from pgdense.neighbours.pairs import DbscanRule
from pgdense.neighbours.radius import Radius
from pgdense.neighbours.tree.neighbours import TreeNeighbours


class ObjectNeighbours(TreeNeighbours):
    """A distance is costly, so it sits behind a lower bound and is put off as long as can be."""

    metric: Metric
    workspace: Workspace
    tests_predicate = True
    margin = 0.0  # by which a radius is widened

    def _measure_by(self, metric: Metric, dataset: Dataset, item: Callable[[int], Any]) -> None:
        """Complete the set-up. `item` gives an object as a Python predicate takes it."""
        if not dataset.rows.valid.all():
            self.objects = np.flatnonzero(dataset.rows.valid)
        if predicate := dataset.predicate:
            holds = mutual(predicate, lru_cache(4096)(item))
            metric = metric._replace(predicate=self._address_of(holds))
        if predicate or self.calls_user:  # a user's code need not be thread-safe
            self.pool = self._resources.enter_context(self.pool.serial())
        self.metric, self.boxes = metric._replace(abandoned=self.pool.abandoned), metric.boxes
        self.workspace = metrics.new_workspace(self.metric)

    def _address_of(self, function: Callable[[int, int], float]) -> int:
        return self._resources.enter_context(Callback(function)).address

    def rule(self, radius: float) -> Radius:
        eps = self.to_coordinates(radius) + self.margin
        reach = metrics.box_reach(self.metric, eps)
        return Radius(eps, 0.0, reach * reach)

    @cached_property
    def originals(self) -> Ints:
        # Duplicates count as one only if they are neighbours, which a predicate may deny.
        return np.arange(len(self)) if self.metric.predicate else super().originals

    def _search(self, radius: float) -> Search:
        originals = np.arange(len(self.boxes))
        originals[self.objects] = originals[self.objects][self.originals]
        groups = self.by_object(self.groups, NONE)
        return new_search(self.metric, self.rule(radius).eps, groups, originals)

    def _candidates(self, search: Search, rule: DbscanRule) -> tuple[Search, Filter]:
        return search, TreeFilter(search, self.pool)

    def dbscan(
        self,
        radius: float,
        min_points: float = 1,
        *,
        is_core: Flags | None = None,
        borders: bool = True,
    ) -> tuple[Ints, Flags]:
        if self.windows or self.groups.max() == NONE:
            return super().dbscan(radius, min_points, is_core=is_core, borders=borders)
        weights = None if self.rows.weights is None else self.by_object(self.rows.weights, 0)
        is_core = None if is_core is None else self.by_object(is_core, False)
        rule = DbscanRule(weights, min_points, is_core, borders)
        search, candidates = self._candidates(self._search(radius), rule)
        labels, is_core, pairs, exact = multistep_dbscan(search, candidates, rule, self.workspace)
        self._candidate_pairs.append(pairs)
        self._exact_distances.append(exact)
        return labels[self.objects], is_core[self.objects]


class ShapeNeighbours(ObjectNeighbours):
    def __init__(self, dataset: Dataset, pool: Pool) -> None:
        super().__init__(dataset, pool)
        assert dataset.shapes is not None
        placed, shapes, space = dataset.shapes, dataset.shapes.shapes, self.space
        if dataset.predicate or dataset.database:
            placed, extent = placed.for_a_predicate(), extent_of(shapes)
            # Rounding may part what a predicate sees touch.
            size = space.ground.geod.a if space.on_spheroid else np.abs(extent).max()  # type: ignore[arg-type]
            self.margin = 1e-14 * float(size)
        metric = metrics.shape_metric(metrics.SHAPE_METRICS[placed.metric], placed.prepared)
        if placed.on_map:
            crs = space.ground
            turn = round(2 * np.pi / crs.unit_size, 6) if crs.geographic else 0.0
            metric = metric._replace(on_map=placed.on_map, turn=turn)
        self.placed = placed
        item = shapes.geometry if dataset.objects is None else dataset.objects.__getitem__
        self._measure_by(metric, dataset, lambda row: repaired(item(row)))

    @staticmethod
    def accepts(dataset: Dataset) -> bool:
        return dataset.shapes is not None

    def surface_points(self) -> Floats:
        return self.space.embed(self.rows.places, self.pool)

    def _candidates(self, search: Search, rule: DbscanRule) -> tuple[Search, Filter]:
        if self.metric.kind == metrics.MINIMUM and not self.metric.predicate:
            groups = self.by_object(self.groups, NONE)
            known, tested = sure_components(search, groups, rule, self.pool)
            search = search._replace(known=known)
            self._candidate_pairs.append(tested)
        return super()._candidates(search, rule)


class OwnObjectNeighbours(ObjectNeighbours):
    calls_user = True

    def __init__(self, dataset: Dataset, pool: Pool) -> None:
        super().__init__(dataset, pool)
        objects, bound = dataset.objects, dataset.lower_bound
        assert objects is not None

        def asking(name: str, function: Any) -> int:
            def ask(first: int, second: int) -> float:
                value = function(objects[first], objects[second])
                if value is None or not value >= 0:
                    raise ParameterError(
                        f"{name} gave {value!r} for items {first} and {second}", "Return 0 or more."
                    )
                return value

            return self._address_of(ask)

        projections = bound if isinstance(bound, np.ndarray) else np.zeros((len(objects), 1))
        metric = metrics.projected_metric(metrics.USERS, projections)._replace(
            users_distance=asking("metric", dataset.metric),
            users_bound=asking("lower_bound", bound) if callable(bound) else 0,
        )
        self._measure_by(metric, dataset, objects.__getitem__)

    @staticmethod
    def accepts(dataset: Dataset) -> bool:
        return callable(dataset.metric)
