"""Sorts out what kind of items an array holds, and clusters them accordingly."""

from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from pgdense.algorithms.labels import Components
from pgdense.algorithms.memberships import settle
from pgdense.algorithms.methods import Method, method_for
from pgdense.arrays.columns import bare_rows, matrix, with_named_columns, with_times
from pgdense.compute.kernels import Flags, Floats
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.engine import objects
from pgdense.engine.points import find_components
from pgdense.errors import ParameterError, SourceError
from pgdense.geometry.crs import load_crs
from pgdense.geometry.repairs import repaired
from pgdense.geometry.shapes import from_geometries
from pgdense.geometry.space import Space, choose_space, feature_space, main_distance
from pgdense.neighbours import metrics
from pgdense.neighbours.radius import Callback
from pgdense.spec.kinds import Parameter

Given = Mapping[str, Any]


def cluster_items(algorithm: str, given: Given) -> tuple[Components, Flags]:
    """The components of the valid items, and which those are."""
    given = with_named_columns(given)
    items: Any = getattr(given["items"], "geometry", given["items"])  # of a GeoDataFrame
    crs = getattr(items, "crs", None) if given["crs"] is None else given["crs"]
    items = items.to_numpy() if hasattr(items, "to_numpy") else items
    if not isinstance(items, Iterable):
        raise ParameterError(f"items cannot be {items!r}", "Give an array or a list.")
    items = items if isinstance(items, Sized) else list(items)
    given = {
        "metric": "distance",
        "lower_bound": None,
        **with_times(given),
        "items": items,
        "crs": None if crs is None else load_crs(str(crs)),
    }
    method = method_for(algorithm, given)
    if "predicate" in given and not callable(given["predicate"]):
        raise ParameterError("predicate must be a function of two items", "SQL names need a table.")
    if given["lower_bound"] is not None and not callable(given["metric"]):
        raise ParameterError("lower_bound goes with a metric of your own", "Leave it out.")
    if callable(given["metric"]):
        cluster = _cluster_own_objects
    elif isinstance(next((item for item in items if item is not None), None), shapely.Geometry):
        cluster = _cluster_geometries
    else:
        cluster = _cluster_numbers
    if given.get("standardise"):
        is_features = cluster is _cluster_numbers and crs is None
        given["items"] = objects.standardised(matrix("items", items) if is_features else None)
    with Pool(given["threads"]) as pool:
        rows, found = pool.run(cluster, method, bare_rows(len(given["items"]), given), given, pool)
    return settle(found), rows.valid


def _cluster_numbers(
    method: Method, rows: Rows, given: Given, pool: Pool
) -> tuple[Rows, Components]:
    name = Parameter("", choices=("distance", "3d", "euclidean")).check("metric", given["metric"])
    vectors = matrix("items", given["items"])
    if "predicate" in given and given["crs"] is not None:
        raise ParameterError("a predicate with a crs needs geometries", "Use shapely.points.")
    if name == "3d" and vectors.shape[1] != 3 and len(vectors):
        raise SourceError("metric 3d needs x, y and z for every item", "Use the default metric.")
    if vectors.shape[1] in (2, 3) and "predicate" not in given:
        # With no reference system, a third column is one more feature and not a height.
        if given["crs"] and name == "distance" and not given["crs"].geocentric:
            vectors = np.ascontiguousarray(vectors[:, :2])
        rows = replace(rows, places=vectors)
        valid, space = rows.where(rows.valid), _space(given, rows.extent, vectors.shape[1] == 3)
        return rows, find_components(method, valid, valid.groups, space, pool)
    rows = replace(rows, measurable=objects.finite_rows(vectors))
    space = feature_space(main_distance(given))
    if "predicate" not in given or not rows.valid.any():
        return rows, objects.find_vector_components(method, vectors, space, rows, rows.groups, pool)
    metric = metrics.vector_metric(vectors, np.flatnonzero(rows.valid))
    return rows, _multistep(method, metric, space, rows, given, vectors.__getitem__, pool)


def _cluster_geometries(
    method: Method, rows: Rows, given: Given, pool: Pool
) -> tuple[Rows, Components]:
    name = Parameter("", choices=(*objects.SHAPE_METRICS, "3d")).check("metric", given["metric"])
    geometries = np.asarray(given["items"], object)
    if geometries.ndim != 1 or not shapely.is_valid_input(geometries).all():
        raise ParameterError(
            "items mixes geometries with other things", "Use None for a missing one."
        )
    if name in ("distance", "3d") and "predicate" not in given and _are_points(geometries):
        heights = name == "3d" or bool(given["crs"] and given["crs"].geocentric)
        places = _coordinates(geometries, heights)
        return _cluster_numbers(method, rows, {**given, "items": places}, pool)
    if name == "3d":
        raise ParameterError(
            "metric 3d is for points, with no predicate",
            "Use the default metric, which ignores heights.",
        )
    shapes = from_geometries(geometries)
    space = _space(given, objects.extent_of(shapes), heights=False)
    placed = objects.place_shapes(shapes, space, Store(), pool, name)
    rows = replace(rows, places=placed.middles)
    placed = objects.for_a_predicate(placed) if "predicate" in given else placed
    return rows, _multistep(
        method, placed.metric, placed.space, rows, given, lambda i: repaired(geometries[i]), pool
    )


def _coordinates(points: NDArray[Any], heights: bool) -> Floats:
    places = shapely.bounds(points)[:, :2]
    if not heights:
        return places
    if not shapely.has_z(points[np.isfinite(places[:, 0])]).all():
        raise SourceError("metric 3d needs a Z in every point", "Use the default metric.")
    return np.column_stack([places, shapely.get_z(points)])


def _are_points(geometries: NDArray[Any]) -> bool:
    return bool((shapely.get_type_id(geometries) <= shapely.GeometryType.POINT).all())


def _cluster_own_objects(
    method: Method, rows: Rows, given: Given, pool: Pool
) -> tuple[Rows, Components]:
    items, bound = list(given["items"]), given["lower_bound"]
    has_sketches = bound is not None and not callable(bound)
    sketches = matrix("lower_bound", bound) if has_sketches else np.zeros((len(items), 1))
    if len(sketches) != len(items) or not np.isfinite(sketches).all():
        raise ParameterError("lower_bound does not fit the items", "Give one finite row for each.")
    rows = replace(rows, measurable=np.ones(len(items), np.bool_))

    def asking(name: str) -> Callback:
        def ask(first: int, second: int) -> float:
            value = given[name](items[first], items[second])
            if value is None or not value >= 0:
                raise ParameterError(
                    f"{name} gave {value!r} for items {first} and {second}", "Return 0 or more."
                )
            return value

        return Callback(ask)

    with ExitStack() as stack:
        metric = metrics.sketched_metric(metrics.USERS, sketches)._replace(
            users_distance=stack.enter_context(asking("metric")).address,
            users_bound=stack.enter_context(asking("lower_bound")).address
            if callable(bound)
            else 0,
        )
        space, pool = feature_space(main_distance(given)), stack.enter_context(pool.serial())
        return rows, _multistep(method, metric, space, rows, given, items.__getitem__, pool)


def _multistep(
    method: Method,
    metric: metrics.Metric,
    space: Space,
    rows: Rows,
    given: Given,
    item: Callable[[int], Any],
    pool: Pool,
) -> Components:
    with objects.with_predicate(metric, given.get("predicate"), item, pool) as (metric, pool):
        return objects.find_object_components(method, metric, space, rows, rows.groups, pool)


def _space(given: Given, extent: Floats | None, heights: bool) -> Space:
    return choose_space(
        main_distance(given), given["crs"], extent, geography=False, heights=heights
    )
