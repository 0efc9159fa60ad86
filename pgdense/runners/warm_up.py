"""Compile the common kernels ahead of the first real run, by clustering a handful of rows."""

import tempfile
from functools import partial
from typing import Any

import numpy as np
import shapely

from pgdense.algorithms.dbscan import Dbscan
from pgdense.algorithms.fuzzy_dbscan import FuzzyDbscan
from pgdense.algorithms.hdbscan import Hdbscan
from pgdense.algorithms.optics import Optics
from pgdense.algorithms.steps.labels import label_count
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.geometry.crs import load_crs
from pgdense.geometry.outlines.drawing import OutlineBuilder
from pgdense.geometry.placing import PlacedShapes
from pgdense.geometry.shapes import from_geometries
from pgdense.geometry.space import Space
from pgdense.neighbours.dataset import Dataset
from pgdense.postgres.results.binary_copy import FixedWidth, copy_chunks
from pgdense.run.fit import fit_rows, no_fit, on_neighbours
from pgdense.run.merge import number_clusters
from pgdense.run.results import BlockResult, Scan
from pgdense.run.summaries import summarise_blocks
from pgdense.spec.request import Request


def warm_up() -> None:
    rows = Rows(np.arange(3), np.array([[0.0, 0.0], [0.0, 0.0], [90.0, 0.0]]))
    space = Space(load_crs("4326"), True, 1.0, "metre", geography=True)
    points = Dataset(rows, None, space)
    crossing = from_geometries(shapely.linestrings([[(0, k), (1, 1 - k)] for k in (0, 1, 0.5)]))
    with Pool() as pool:
        lines = points.with_shapes(PlacedShapes(crossing, space, "distance", Store(), pool))
        _cluster(Dbscan, points, pool, eps="1 m")
        _cluster(Dbscan, points, pool, eps="0 m")  # the grid then locates points in another way
        _cluster(Optics, points, pool)
        _cluster(Hdbscan, points, pool)
        _cluster(FuzzyDbscan, points, pool, eps_high="1 m", min_points_high=2)
        _cluster(Dbscan, lines, pool, eps="1 m")
    list(copy_chunks([FixedWidth(rows.keys, None, 8)]))


def _cluster(algorithm: Any, dataset: Dataset, pool: Pool, **arguments: Any) -> None:
    given = {"source": "t", "output": "r", "min_points": 2, **arguments}
    request = Request.checked(algorithm.declaration, given)
    fit, work = on_neighbours(dataset, pool, partial(fit_rows, request, None), no_fit())
    shapes = dataset.shapes.shapes if dataset.shapes else None
    result = BlockResult(
        request.declaration, dataset.rows, fit, label_count(fit), work, 0, [], shapes
    )
    scan, builder = (
        Scan.of_one(result, dataset.space, pool),
        OutlineBuilder("convex", dataset.space),
    )
    summarise_blocks(scan, number_clusters(scan, 1), builder, pool, 3, tempfile.TemporaryFile)
