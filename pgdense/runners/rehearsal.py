"""Run a handful of rows down the paths that real runs take, so that their kernels get compiled.

A kernel is compiled for the types of its arguments, which depend neither on the number of rows nor
on their values. The operations and their parameters come from the registry.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import shapely

from pgdense.algorithms.base import Fit
from pgdense.algorithms.steps.labels import label_count
from pgdense.algorithms.steps.prediction import predict
from pgdense.arrays.functions import works_on_arrays
from pgdense.arrays.items import run_on_items
from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.errors import PgdenseError
from pgdense.geometry.crs import load_crs
from pgdense.geometry.outlines.drawing import OutlineBuilder
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.shapes import from_geometries
from pgdense.geometry.space import choose_space, feature_space
from pgdense.neighbours.dataset import Dataset
from pgdense.neighbours.interface import Neighbours, Work
from pgdense.neighbours.multistep.refinement import Filter, Search
from pgdense.neighbours.multistep.tree_filter import TreeFilter
from pgdense.registry import OPERATIONS
from pgdense.run.fit import fit_rows, no_fit, on_neighbours
from pgdense.run.identities import match_clusters, sum_overlaps
from pgdense.run.merge import number_clusters
from pgdense.run.results import BlockResult, Scan
from pgdense.run.summaries import summarise_blocks
from pgdense.spec import kinds
from pgdense.spec.declarations import REQUIRED, Argument, Declaration
from pgdense.spec.parameters import FEATURES, METRICS, POINTS, SHAPES, Shared
from pgdense.spec.request import Request

Step = Callable[[], object]

_ROWS = 30
_EPS = 0.01  # in the rows' coordinates, which are degrees if they are on the ground


class Scene(NamedTuple):
    kind: str
    metric: Any = "distance"
    on_ground: bool = False
    dimensions: int = 2
    geography: bool = False

    def items(self) -> Any:
        """Return three clumps of different densities, with a duplicate and some stray rows."""
        spreads = np.resize([0.2, 0.3, 0.5, 0.2, 0.3, 0.5, 3], (_ROWS, 1)) / self.dimensions
        offsets = np.random.default_rng(0).normal(size=(_ROWS, self.dimensions)) * spreads
        places = _EPS * (offsets + 4 * (np.arange(_ROWS)[:, None] % 7 % 3))
        places[3] = places[0]
        if self.kind != SHAPES:
            return places
        shapes = shapely.polygons(places[:, None] + _EPS * np.array([[0, 0], [1, 0], [0, 1]]) / 4)
        shapes[-1] = shapely.LineString([(1, 1), (3, 2)])  # long enough to bend on the ground
        return shapes

    def value_for(self, argument: Argument) -> Any:
        parameter = argument.parameter
        if parameter.measure or argument.name == "group_by":
            return 1 + np.arange(_ROWS) // 25
        if parameter.kind in (kinds.DISTANCE, kinds.DISTANCES):
            return f"{_EPS * 1e5} m" if self.on_ground else _EPS
        if parameter.kind == kinds.FUNCTION:
            return lambda first, second: True
        return 3 if parameter.kind in (kinds.COUNT, kinds.WHOLE, kinds.DURATION) else 0.5

    def arguments(self, declaration: Declaration) -> dict[str, Any]:
        """Return the fewest that the operation needs."""
        return {
            each.parameter.measure or each.name: self.value_for(each)
            for each in declaration.arguments
            if each.default is REQUIRED or each.parameter.measure == "time"
        } | {"source": "t", "output": "r", "threads": 1}


# A parameter may lead to further kernels, whose types then depend only on the kind of row.
_VARIED = (Scene(POINTS), Scene(SHAPES), *(Scene(FEATURES, dimensions=n) for n in (6, 64)))


def scenes_of(kind: str, metric: str) -> list[Scene]:
    if kind == FEATURES:
        return [Scene(kind, metric, dimensions=count) for count in (64, 6, 2)]
    return [Scene(kind, metric, ground, 3 if metric == "3d" else 2) for ground in (False, True)]


def steps_of_a_run(declaration: Declaration, scene: Scene, outline: str) -> list[Step]:
    """Return what a plain run from table to table does, in its order."""
    return [partial(_on_arrays, declaration, scene, {}), partial(_summarise, scene, outline)]


def every_step() -> Iterator[Step]:
    declarations = [each for each in OPERATIONS.values() if works_on_arrays(each)]
    scenes = [s for m, taken in METRICS.items() for kind in taken for s in scenes_of(kind, m)]
    own_objects = Scene(FEATURES, lambda a, b: float(np.abs(a - b).max()))
    outlines = Shared.__annotations__["outline"].__metadata__[0].choices
    for scene in [*scenes, own_objects]:
        # A metric has kernels of its own, but the algorithms' kernels have the same types with any.
        for declaration in declarations if scene.metric == "distance" else declarations[:1]:
            yield partial(_on_arrays, declaration, scene, {})
    for scene, declaration in product(_VARIED, declarations):
        for changes in _variations(declaration, scene):
            yield partial(_on_arrays, declaration, scene, changes)
    for scene in scenes:
        for outline, geography in product(outlines, {False, scene.on_ground}):
            yield partial(_summarise, scene._replace(geography=geography), outline)
        if scene.metric == "distance":
            yield from (partial(_assign, each, scene) for each in declarations if each.can_assign)
    for declaration in declarations:
        if SHAPES in declaration.takes:
            yield partial(_with_a_database, declaration)
    yield from (_refresh, _part_dense_cells)


def _variations(declaration: Declaration, scene: Scene) -> Iterator[dict[str, Any]]:
    """Change one parameter at a time, without and with the optional columns that it may need."""
    optional = declaration.measures.keys() - {"weight", *scene.arguments(declaration)}
    extras = [{}, *({measure: np.arange(_ROWS) % 2} for measure in optional)]
    for each in declaration.arguments:
        parameter, values = each.parameter, [scene.value_for(each)]
        if each.name in Shared.__annotations__ and each.name not in ("weight", "group_by"):
            continue
        if parameter.choices or parameter.kind == kinds.FLAG:
            values = [v for v in parameter.choices or (False, True) if v != each.default]
        elif parameter.kind == kinds.DISTANCE:
            values.append(0)
        elif each.default is not None:
            continue
        for extra, value in product(extras, values):
            yield extra | {parameter.measure or each.name: value}


def _on_arrays(declaration: Declaration, scene: Scene, changes: dict[str, Any]) -> None:
    given = {"items": scene.items(), "metric": scene.metric, "crs": scene.on_ground * 4326 or None}
    with suppress(PgdenseError):  # a real run would be refused too
        run_on_items(declaration, scene.arguments(declaration) | given | changes)


def _dataset(scene: Scene, pool: Pool) -> Dataset:
    """Return the rows as they are read from a table. With features, they are drawn by the first."""
    items, crs = scene.items(), load_crs("4326") if scene.on_ground else None
    axes = 3 if scene.metric == "3d" else 2
    places = np.zeros((_ROWS, 2)) if scene.kind == SHAPES else items[:, :axes].copy()
    radius = kinds.DISTANCE.check("eps", f"{_EPS * 1e5} m" if crs else _EPS)
    space = choose_space(radius, crs, None, geography=scene.geography, heights=axes == 3)
    dataset = Dataset(Rows(np.arange(_ROWS), places), None, space, scene.metric)
    if scene.kind != SHAPES:
        return dataset
    shapes = from_geometries(items)
    return dataset.with_shapes(PlacedShapes(shapes, space, scene.metric, Store(), pool))


def _summarise(scene: Scene, outline: str) -> None:
    # Any algorithm's columns are summed in the same way, so this takes one that has none.
    declaration = next(each for each in OPERATIONS.values() if each.is_algorithm)
    fit = Fit(np.arange(_ROWS) % 7 % 3, np.ones(_ROWS, np.bool_))
    features: Floats | None = scene.items() if scene.kind == FEATURES else None
    with Pool(1) as pool:
        dataset = _dataset(scene, pool)
        shapes, space = dataset.shapes.shapes if dataset.shapes else None, dataset.space
        for rows in (dataset.rows, dataset.rows.with_weights(np.ones(_ROWS))):
            result = BlockResult(
                declaration, rows, fit, label_count(fit), Work(), 0, [], shapes, features
            )
            scan, builder = Scan.of_one(result, space, pool), OutlineBuilder(outline, space)
            numbering = number_clusters(scan, 1)
            summarise_blocks(scan, numbering, builder, pool, _ROWS, tempfile.TemporaryFile)


def _request(declaration: Declaration, scene: Scene) -> Request:
    given = scene.arguments(declaration)
    given |= {name: measure for measure, name in declaration.measures.items() if measure in given}
    request = Request.checked(declaration, given)
    return request.with_durations(dict.fromkeys(request.durations, 1.0))


def _measured(declaration: Declaration, dataset: Dataset) -> Dataset:
    measures = {name: np.ones(_ROWS) for name in declaration.measures}
    return replace(dataset, rows=replace(dataset.rows, measures=measures))


def _assign(declaration: Declaration, scene: Scene) -> None:
    def label(neighbours: Neighbours) -> Fit:
        rule = _request(declaration, scene).measured(neighbours.space.length).core_rule()
        return predict(neighbours, rule, np.ones(_ROWS // 2, np.int64), np.ones(_ROWS // 2))

    with Pool(1) as pool:
        dataset = _measured(declaration, _dataset(scene, pool))
        if scene.kind == FEATURES:
            dataset = replace(dataset, space=feature_space(None)).with_features(scene.items())
        on_neighbours(dataset, pool, label, no_fit())


class _Database:
    """This answers from memory what a run would ask of PostGIS."""

    def filter(self, rows: Rows, search: Search, pool: Pool) -> Filter:
        return TreeFilter(search, pool)

    def are_neighbours(self, first_keys: Ints, second_keys: Ints) -> Flags:
        return np.ones(len(first_keys), np.bool_)


def _with_a_database(declaration: Declaration) -> None:
    scene = Scene(SHAPES)
    with Pool(1) as pool:
        dataset = replace(_measured(declaration, _dataset(scene, pool)), database=_Database())
        fit = partial(fit_rows, _request(declaration, scene), None)
        on_neighbours(dataset, pool, fit, no_fit())


def _refresh() -> None:
    one = np.ones(1, np.int64)
    match_clusters(sum_overlaps([(one, one)]), one, one, one, 1)


def _part_dense_cells() -> None:
    """Two slanting rows of points that are just over eps apart take the grid's slow test."""
    along = np.linspace(0, 0.3, 1000)[:, None] * [1, -1]
    items = np.concatenate([along, along + 1.000001 * 0.5**0.5])
    with Pool(1) as pool:
        dataset = Dataset(Rows(np.arange(len(items)), items), None, feature_space(None))
        on_neighbours(dataset, pool, lambda neighbours: neighbours.dbscan(1.0), None)
