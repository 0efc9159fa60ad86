"""Compiles the common kernels ahead of the first real run, by clustering a handful of rows."""

import tempfile
from dataclasses import replace
from decimal import Decimal

import numpy as np
import shapely

from pgdense.algorithms.crisp.dbscan import Dbscan
from pgdense.algorithms.fuzzy.trio import FuzzyDbscan
from pgdense.algorithms.nested.hdbscan import Hierarchy
from pgdense.algorithms.nested.optics import Optics
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.compute.store import Store
from pgdense.engine.objects import find_object_components, place_shapes
from pgdense.engine.points import find_components
from pgdense.geometry.crs import load_crs
from pgdense.geometry.outlines.drawing import OutlineBuilder
from pgdense.geometry.shapes import from_geometries
from pgdense.geometry.space import choose_space
from pgdense.neighbours.metrics import MINIMUM, shape_metric
from pgdense.pipeline.finishing import finish
from pgdense.pipeline.numbering import number_clusters
from pgdense.postgres.results.binary_copy import copy_chunks
from pgdense.scan.parts import Part, Scan
from pgdense.spec.units import Distance


def warm_up() -> None:
    rows = Rows(np.arange(3), np.array([[0.0, 0.0], [0.0, 0.0], [90.0, 0.0]]))
    eps = Distance(Decimal(1), "m")
    space = choose_space(eps, load_crs("4326"), rows.extent, geography=True, heights=False)
    with Pool() as pool:
        # An eps of 0 takes the grid's other way of locating points.
        find_components(Dbscan(2, True), rows, None, replace(space, eps=0.0), pool)
        for method in (
            Optics(2, None, None, 0.05, None),
            Hierarchy(2, None, "eom", None, 0.95, None),
            FuzzyDbscan(min_points_high=2),
        ):
            find_components(method, rows, None, space, pool)
        # Three lines that cross.
        lines = from_geometries(shapely.linestrings([[(0, k), (1, 1 - k)] for k in (0, 1, 0.5)]))
        placed = place_shapes(lines, space, Store(), pool)
        middles, metric = Rows(rows.keys, placed.middles), shape_metric(MINIMUM, placed.prepared)
        for part in (
            Part(rows, find_components(Dbscan(2, True), rows, None, space, pool), 0, []),
            Part(
                middles,
                find_object_components(Dbscan(3, True), metric, space, middles, None, pool),
                0,
                [],
                lines,
            ),
        ):
            scan, builder = Scan.of_one(part, space, pool), OutlineBuilder("convex", space, False)
            [labels] = finish(
                scan, number_clusters(scan, 1), builder, pool, 3, tempfile.TemporaryFile
            ).labels
    list(copy_chunks(labels["key"], labels["cluster_id"], labels["role"], 8))
