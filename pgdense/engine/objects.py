"""Runs an algorithm on complex objects in memory: shapes, feature vectors, or a user's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.algorithms.labels import Components
from pgdense.algorithms.methods import Method
from pgdense.algorithms.population import Population
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.engine.anchors import sure_components
from pgdense.engine.points import find_components, no_components, run_on
from pgdense.errors import ParameterError
from pgdense.geometry.edge_paths import great_circles
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.repairs import with_repairs, with_the_long_way
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.space import Space
from pgdense.neighbours import metrics
from pgdense.neighbours.duplicates import find_originals
from pgdense.neighbours.metrics import Metric
from pgdense.neighbours.multistep import Filter, Search, new_search
from pgdense.neighbours.radius import Callback
from pgdense.neighbours.tree import TreeFilter

Predicate = Callable[[Any, Any], object]

SHAPE_METRICS = {
    "distance": metrics.MINIMUM,
    "hausdorff": metrics.HAUSDORFF,
    "frechet": metrics.FRECHET,
}


def extent_of(shapes: Shapes) -> Floats | None:
    if not len(shapes.vertices):
        return None
    return np.array([[end(axis) for axis in shapes.vertices.T] for end in (np.min, np.max)])


def place_shapes(
    shapes: Shapes, space: Space, store: Store, pool: Pool, metric: str = "distance"
) -> PlacedShapes:
    return PlacedShapes(shapes, space, SHAPE_METRICS[metric], store, pool)


def finite_rows(vectors: Floats) -> Flags:
    if not vectors.shape[1]:
        return np.zeros(len(vectors), np.bool_)
    # A sum of zeros, unlike a sum of the values, cannot overflow; and it needs no copy of them.
    with np.errstate(invalid="ignore"):
        return np.isfinite(np.einsum("ij,j->i", vectors, np.zeros(vectors.shape[1])))


def standardised(vectors: Floats | None) -> Floats:
    """Each feature scaled to run from 0 to 1 over the root of their number."""
    if vectors is None:
        raise ParameterError(
            "standardise is for features, as it would distort a map", "Leave it out."
        )
    finite = vectors[finite_rows(vectors)]
    if not len(finite):
        return vectors
    spans = np.ptp(finite, axis=0) * np.sqrt(vectors.shape[1])
    return (vectors - finite.min(axis=0)) / np.where(spans > 0, spans, 1)


def for_a_predicate(placed: PlacedShapes) -> PlacedShapes:
    """Placed so that no two shapes are apart that a predicate says meet.

    It sees polygons repaired and every edge straight, and rounding may part what it sees touch.
    """
    shapes, space, extent = placed.shapes, placed.space, extent_of(placed.shapes)
    if placed.kind == metrics.MINIMUM and not space.geography:
        shapes = with_repairs(shapes, placed.pool)
        if space.on_spheroid:
            shapes = with_the_long_way(shapes, great_circles(shapes, space.ground, geography=False))
    size = 0.0 if extent is None else float(np.abs(extent).max())
    size = space.ground.geod.a if space.on_spheroid else size
    return replace(placed, shapes=shapes, space=replace(space, eps=space.eps + 1e-14 * size))


@contextmanager
def with_predicate(
    metric: Metric, predicate: Predicate | None, item: Callable[[int], Any], pool: Pool
) -> Iterator[tuple[Metric, Pool]]:
    """A metric that also asks a Python predicate, if there is one, and the pool to run it on."""
    if predicate is None:
        yield metric, pool
        return
    item = lru_cache(4096)(item)

    def holds(first: int, second: int) -> float:
        # Neighbourhood must be mutual, so a predicate that holds in either order counts.
        a, b = item(first), item(second)
        return bool(predicate(a, b) or predicate(b, a))

    with Callback(holds) as callback, pool.serial() as one_thread:
        yield metric._replace(predicate=callback.address), one_thread


def find_object_components(
    method: Method,
    metric: Metric,
    space: Space,
    rows: Rows,
    groups: Ints | None,
    pool: Pool,
    make_filter: Callable[[Search, Pool], Filter] = TreeFilter,
    are_bound: Callable[[Ints, Ints], Flags] | None = None,
) -> Components:
    """Cluster the valid objects, which are in key order.

    Copies count as one row only if they are neighbours, and a predicate such as ST_Touches may
    deny that. A filter that has one says with `are_bound` for which pairs it holds.
    """
    if not rows.valid.any():
        return no_components()
    metric = metric._replace(abandoned=pool.abandoned)
    codes = np.where(rows.valid, 0 if groups is None else groups, -1)
    if isinstance(method, Dbscan):
        originals = None if metric.predicate else find_originals(metric, codes)
        if are_bound and originals is not None:
            copies = np.flatnonzero((originals != np.arange(len(originals))) & rows.valid)
            apart = copies[~are_bound(rows.keys[copies], rows.keys[originals[copies]])]
            originals[apart] = apart
        search, tested = new_search(metric, space.eps, codes, originals), 0
        if metric.kind == metrics.MINIMUM and not metric.predicate and not are_bound:
            known, tested = sure_components(method, search, codes, rows.weights, pool)
            search = search._replace(known=known)
        found = method.among_candidates(search, make_filter(search, pool), rows.weights)
        return found._replace(candidate_pairs=found.candidate_pairs + tested)

    def dbscan(
        eps: float,
        min_points: float,
        *,
        cores: Flags | None = None,
        among: Flags | None = None,
        moved: Floats | None = None,
    ) -> Components:
        chosen, at_eps = rows.valid.copy(), replace(space, eps=eps)
        chosen[rows.valid] = True if among is None else among
        those, plain = replace(rows, measurable=chosen), Dbscan(min_points, True, cores)
        if moved is None:
            return find_object_components(plain, metric, at_eps, those, groups, pool)
        vectors = np.zeros(metric.vectors.shape)
        vectors[rows.valid] = moved
        return find_vector_components(plain, vectors, at_eps, those, groups, pool)

    valid = rows.where(rows.valid)
    positions = space.embed(valid.places, pool) if metric.kind in SHAPE_METRICS.values() else None
    population = Population(metric.boxes, codes, valid, metric, positions, space, pool, dbscan)
    return run_on(method, population)


def find_vector_components(
    method: Method, vectors: Floats, space: Space, rows: Rows, groups: Ints | None, pool: Pool
) -> Components:
    """Vectors of up to three dimensions are points, which are faster."""
    valid = np.flatnonzero(rows.valid)
    if vectors.shape[1] <= 3 or not len(valid):
        points = np.zeros((len(valid), max(vectors.shape[1], 2)))
        points[:, : vectors.shape[1]] = vectors[valid]
        chosen = replace(rows.take(valid), places=points)
        return find_components(
            method, chosen, None if groups is None else groups[valid], space, pool
        )
    metric = metrics.vector_metric(vectors, valid)
    return find_object_components(method, metric, space, rows, groups, pool)
