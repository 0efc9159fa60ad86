"""Sorts out what kind of items an array holds, and runs an operation on them."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from pgdense.algorithms.steps.labels import label_count, label_rows, rank_clusters, tally
from pgdense.algorithms.steps.memberships import (
    partition_scores,
    resolve_memberships,
    sum_of_squares,
)
from pgdense.arrays.clustering import Clustering
from pgdense.arrays.columns import as_numbers, matrix, rows_without_places, with_named_columns
from pgdense.compute.kernels import Floats
from pgdense.compute.pool import Pool
from pgdense.compute.rows import NONE
from pgdense.compute.store import Store
from pgdense.errors import ParameterError, SourceError
from pgdense.geometry.crs import Crs, load_crs
from pgdense.geometry.placing import PlacedShapes, extent_of
from pgdense.geometry.shapes import from_geometries
from pgdense.geometry.space import choose_space, feature_space
from pgdense.neighbours.dataset import Dataset, StandardiseError, standardised
from pgdense.run.fit import fit_rows, no_fit, on_neighbours
from pgdense.spec.declarations import Declaration
from pgdense.spec.kinds import DURATION, Parameter
from pgdense.spec.parameters import FEATURES, METRICS, POINTS, SHAPES
from pgdense.spec.request import Request
from pgdense.spec.tables import OTHER_ROW


def run_on_items(declaration: Declaration, given: Mapping[str, Any]) -> Any:
    measures = declaration.measures
    given = with_named_columns(given, measures)
    # In a request, these name things in a database.
    names = {
        name: None if given.get(measure) is None else measure for measure, name in measures.items()
    }
    names |= {"source": "items", "output": "items", "group_by": None, "metric": None}
    request = Request.checked(declaration, given | names)
    for name in (each.name for each in declaration.arguments if each.parameter.kind == DURATION):
        if given["time"] is None:
            raise ParameterError(f"{declaration.name} needs time", "Give one for each item.")
        times, span = as_numbers(given["time"], name, given[name])
        given, request = given | {"time": times}, request.with_durations({name: span})
    if isinstance(request.predicate, str):
        raise ParameterError("predicate must be a function of two items", "SQL names need a table.")
    with Pool(request.threads) as pool:
        return pool.run(_run, request, given, pool)


def _run(request: Request, given: Mapping[str, Any], pool: Pool) -> Any:
    declaration, dataset = request.declaration, _dataset(request, given, pool)
    if not declaration.is_algorithm:
        found, _ = on_neighbours(dataset, pool, request.operation.compute, dict[str, Any]())
        return {table.part: [] for table in declaration.tables} | found
    fit, work = on_neighbours(dataset, pool, partial(fit_rows, request, None), no_fit())
    count, fit, rows = label_count(fit), resolve_memberships(fit), dataset.rows
    ids, sizes = rank_clusters(*tally(fit.labels, count), request.min_cluster_size)
    clusters, roles, columns, shares = label_rows(fit, rows, ids, declaration.own_labels)
    for name in (each.name for each in declaration.own_labels if each.type == OTHER_ROW):
        columns[name] = np.where(columns[name] == rows.keys, NONE, columns[name])
    scores = partition_scores(sum_of_squares(shares), len(fit.labels), len(sizes)) if shares else {}
    return Clustering(clusters, sizes, *work, columns, fit.tree, fit.chosen, shares, scores, roles)


def _dataset(request: Request, given: Mapping[str, Any], pool: Pool) -> Dataset:
    items: Any = getattr(given["items"], "geometry", given["items"])  # of a GeoDataFrame
    crs = getattr(items, "crs", None) if given.get("crs") is None else given["crs"]
    crs = None if crs is None else load_crs(str(crs))
    items = items.to_numpy() if hasattr(items, "to_numpy") else items
    if not isinstance(items, Iterable):
        raise ParameterError(f"items cannot be {items!r}", "Give an array or a list.")
    items = items if isinstance(items, Sized) else list(items)
    metric, bound = given.get("metric", "distance"), given.get("lower_bound")
    if bound is not None and not callable(metric):
        raise ParameterError("lower_bound goes with a metric of your own", "Leave it out.")
    are_geometries = isinstance(next((i for i in items if i is not None), None), shapely.Geometry)
    if request.standardise and (callable(metric) or are_geometries or crs):
        raise StandardiseError
    rows = rows_without_places(len(items), given, request.declaration.measures)
    predicate = request.predicate if callable(request.predicate) else None
    dataset = Dataset(rows, rows.groups, feature_space(None), predicate=predicate)
    if callable(metric):
        return _of_own_objects(replace(dataset, metric=metric), request, list(items), bound)
    kind = SHAPES if are_geometries else FEATURES
    choices = tuple(name for name, kinds in METRICS.items() if {POINTS, kind} & set(kinds))
    metric = Parameter("", choices=choices).check("metric", metric)
    if are_geometries:
        return _of_geometries(replace(dataset, metric=metric), request, items, crs, pool)
    return _of_numbers(replace(dataset, metric=metric), request, items, crs)


def _of_numbers(dataset: Dataset, request: Request, items: Any, crs: Crs | None) -> Dataset:
    vectors = matrix("items", items)
    if dataset.predicate and crs:
        raise ParameterError("a predicate with a crs needs geometries", "Use shapely.points.")
    if dataset.metric == "3d" and vectors.shape[1] != 3 and len(vectors):
        raise SourceError("metric 3d needs x, y and z for every item", "Use the default metric.")
    if dataset.metric == "cosine" and crs:
        raise ParameterError("metric cosine is for features, which have no crs", "Leave one out.")
    kinds = METRICS[str(dataset.metric)]
    if vectors.shape[1] not in (2, 3) or dataset.predicate or not (crs or POINTS in kinds):
        if FEATURES not in kinds and len(vectors) and not dataset.predicate:
            raise ParameterError(
                f"metric {dataset.metric} is for points", "Give two or three columns."
            )
        dataset = replace(dataset, space=feature_space(request.radius))
        return dataset.with_features(vectors, bool(request.standardise))
    vectors = standardised(vectors) if request.standardise else vectors
    # With no reference system, a third column is one more feature and not a height.
    if crs and dataset.metric == "distance" and not crs.geocentric:
        vectors = np.ascontiguousarray(vectors[:, :2])
    rows, heights = replace(dataset.rows, places=vectors), vectors.shape[1] == 3
    space = choose_space(request.radius, crs, rows.extent, geography=False, heights=heights)
    return replace(dataset, rows=rows, space=space)


def _of_geometries(
    dataset: Dataset, request: Request, items: Any, crs: Crs | None, pool: Pool
) -> Dataset:
    geometries, metric = np.asarray(items, object), str(dataset.metric)
    if geometries.ndim != 1 or not shapely.is_valid_input(geometries).all():
        raise ParameterError(
            "items mixes geometries with other things", "Use None for a missing one."
        )
    are_points = (shapely.get_type_id(geometries) <= shapely.GeometryType.POINT).all()
    if POINTS in METRICS[metric] and not dataset.predicate and are_points:
        heights = metric == "3d" or bool(crs and crs.geocentric)
        return _of_numbers(dataset, request, _coordinates(geometries, heights), crs)
    if SHAPES not in METRICS[metric]:
        raise ParameterError(
            f"metric {metric} is for points, with no predicate",
            "Use the default metric, which ignores heights.",
        )
    shapes = from_geometries(geometries)
    space = choose_space(request.radius, crs, extent_of(shapes), geography=False, heights=False)
    dataset = replace(dataset, space=space, objects=geometries)
    return dataset.with_shapes(PlacedShapes(shapes, space, metric, Store(), pool))


def _coordinates(points: NDArray[Any], heights: bool) -> Floats:
    places = shapely.bounds(points)[:, :2]
    if not heights:
        return places
    if not shapely.has_z(points[np.isfinite(places[:, 0])]).all():
        raise SourceError("metric 3d needs a Z in every point", "Use the default metric.")
    return np.column_stack([places, shapely.get_z(points)])


def _of_own_objects(dataset: Dataset, request: Request, items: list[Any], bound: Any) -> Dataset:
    if bound is not None and not callable(bound):
        bound = matrix("lower_bound", bound)
        if len(bound) != len(items) or not np.isfinite(bound).all():
            raise ParameterError(
                "lower_bound does not fit the items", "Give one finite row for each."
            )
    rows = replace(dataset.rows, measurable=np.ones(len(items), np.bool_))
    return replace(
        dataset, rows=rows, space=feature_space(request.radius), objects=items, lower_bound=bound
    )
