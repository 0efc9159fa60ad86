"""Costly distances, each behind a cheap lower bound, under one type that kernels can take."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints, address_of, inline, separate
from pgdense.compute.pool import Pool
from pgdense.compute.store import Store
from pgdense.geometry.curve_distances import (
    ends_bound,
    frechet,
    greedy_coupling_within,
    hausdorff,
    sides_bound,
)
from pgdense.geometry.edges import squared_distance, vector_at
from pgdense.geometry.minimum_distance import STACK_SIZE, meet_on_the_map, shape_distance
from pgdense.geometry.prepared import PreparedShapes, prepare_shapes, squared_limits
from pgdense.geometry.shapes import from_geometries
from pgdense.neighbours.callback import call_back

MINIMUM, HAUSDORFF, FRECHET, USERS = range(4)
SHAPE_METRICS = {"distance": MINIMUM, "hausdorff": HAUSDORFF, "frechet": FRECHET}

# A bound is computed another way than its distance, so it may round to the other side of it.
_ROUNDING = 1 - 1e-9
_TOUCHING = 1e-5  # metres on the spheroid; the tolerance that ST_Intersects has for geography


class Metric(NamedTuple):
    kind: int
    prepared: PreparedShapes
    on_map: PreparedShapes  # as `PlacedShapes.on_map`, or empty
    # A box for each object. The gap between two, times `scale` and less `slack`, is a lower bound.
    boxes: Floats
    scale: float = 1.0
    slack: float = 0.0  # two shapes whose gap is no wider than this are at 0
    turn: float = 0.0  # the width after which that map repeats, if it does
    # These are the addresses of callbacks, or 0.
    users_distance: int = 0
    users_bound: int = 0
    predicate: int = 0
    abandoned: Flags = np.zeros(1, np.bool_)  # the pool's; once it is set, nothing is measured


class Workspace(NamedTuple):
    """One thread measures with this."""

    stack: Ints
    table: Floats
    exact_distances: Ints  # a count
    measure: Callable[..., float]  # the metric's, from `_MEASURES`

    def another(self) -> "Workspace":
        """Return one for another thread, which is much quicker than making the first."""
        stack, table = np.empty_like(self.stack), np.empty_like(self.table)
        return Workspace(stack, table, np.zeros(1, np.int64), self.measure)


def new_workspace(metric: Metric) -> Workspace:
    longest = np.diff(metric.prepared.starts).max() if metric.kind == FRECHET else 0
    stack, table = np.empty(STACK_SIZE, np.int64), np.empty((longest, 4))
    measure = address_of(_MEASURES[metric.kind], metric, 0, 0, 0.0, 0.0, stack, table)
    return Workspace(stack, table, np.zeros(1, np.int64), measure)


def shape_metric(kind: int, prepared: PreparedShapes) -> Metric:
    scale = prepared.major_axis * (1 - prepared.eccentricity2) or 1.0
    slack = _TOUCHING if kind == MINIMUM and prepared.major_axis else 0.0
    return Metric(kind, prepared, _no_shapes(), prepared.boxes, scale, slack)


def projected_metric(kind: int, projections: Floats) -> Metric:
    """Bound objects that are at least as far apart as their projections, which are points."""
    slack = 1e-12 * float(np.abs(projections).max(initial=0))
    boxes = np.ascontiguousarray(np.stack([projections, projections], axis=1))
    return Metric(kind, _no_shapes(), _no_shapes(), boxes, 1.0, slack)


@cache
def _no_shapes() -> PreparedShapes:
    with Pool(1) as pool:
        return prepare_shapes(from_geometries([]), None, Store(), pool)


@inline
def lower_bound(metric: Metric, a: int, b: int, squared_box_gap: float) -> float:
    if metric.kind == HAUSDORFF:
        return _ROUNDING * sides_bound(metric.prepared, a, b)
    if metric.kind == FRECHET:
        return _ROUNDING * max(
            sides_bound(metric.prepared, a, b), ends_bound(metric.prepared, a, b)
        )
    if metric.users_bound:
        return _ROUNDING * call_back(metric.users_bound, min(a, b), max(a, b))
    return _ROUNDING * math.sqrt(squared_box_gap) * metric.scale - metric.slack


def box_reach(metric: Metric, eps: float) -> float:
    """Return the widest gap between the boxes of two neighbours."""
    return (eps + metric.slack) / bound_scale(metric)


def filter_boxes(metric: Metric, eps: float) -> tuple[Floats, float]:
    """Return a box for each object, and the widest gap between those of two neighbours.

    Shapes that are alike agree on every side, as in `sides_bound`. So each side gets an axis, and
    long tracks that merely cross are far apart.
    """
    boxes, reach = metric.boxes, box_reach(metric, eps)
    if metric.kind not in (HAUSDORFF, FRECHET):
        return boxes, reach
    inner = metric.prepared.vertex_boxes
    sides = np.stack([boxes[:, 0], inner[:, 1], inner[:, 0], boxes[:, 1]], axis=1)
    return sides.reshape(len(boxes), 2, -1), reach * math.sqrt(2 * boxes.shape[2])


def bound_scale(metric: Metric) -> float:
    return metric.scale * _ROUNDING


@inline
def is_surely_within(metric: Metric, a: int, b: int, within: float) -> bool:
    """Test an upper bound that costs next to nothing. `within` comes from `sure_limit`."""
    if metric.kind != MINIMUM or metric.predicate:
        return False
    vertices, starts = metric.prepared.vertices, metric.prepared.starts
    return (
        squared_distance(vector_at(vertices, starts[a]), vector_at(vertices, starts[b])) <= within
    )


@inline
def sure_limit(metric: Metric, eps: float) -> float:
    return squared_limits(metric.prepared, eps, eps)[0]


@inline
def exact_distance(
    metric: Metric, a: int, b: int, enough: float, limit: float, workspace: Workspace
) -> float:
    """Return a distance that is exact between `enough` and `limit`, or infinity if the pair fails
    the predicate.
    """
    if metric.abandoned[0]:
        return math.inf
    a, b = min(a, b), max(a, b)  # symmetric to the last bit
    workspace.exact_distances[0] += 1
    distance = workspace.measure(metric, a, b, enough, limit, workspace.stack, workspace.table)
    if metric.predicate and distance <= limit and not call_back(metric.predicate, a, b) > 0:
        return math.inf
    return distance


@separate
def _minimum(
    metric: Metric, a: int, b: int, enough: float, limit: float, stack: Ints, table: Floats
) -> float:
    # Edges on the spheroid are approximate, so the map says what intersects.
    if len(metric.on_map.boxes) and meet_on_the_map(metric.on_map, a, b, metric.turn, stack):
        return 0.0
    tolerance = metric.slack
    gap = shape_distance(
        metric.prepared, a, b, max(enough, tolerance), max(limit, tolerance), stack
    )
    return gap if gap > tolerance else 0.0


@separate
def _hausdorff(
    metric: Metric, a: int, b: int, enough: float, limit: float, stack: Ints, table: Floats
) -> float:
    return hausdorff(metric.prepared, a, b, enough, limit, stack)


@separate
def _frechet(
    metric: Metric, a: int, b: int, enough: float, limit: float, stack: Ints, table: Floats
) -> float:
    if enough > 0 and greedy_coupling_within(metric.prepared, a, b, enough):
        return enough
    return frechet(metric.prepared, a, b, limit, table, metric.abandoned)


@separate
def _users(
    metric: Metric, a: int, b: int, enough: float, limit: float, stack: Ints, table: Floats
) -> float:
    return call_back(metric.users_distance, a, b)


_MEASURES = {MINIMUM: _minimum, HAUSDORFF: _hausdorff, FRECHET: _frechet, USERS: _users}
