"""Compiles the common kernels ahead of the first real run, by clustering a handful of rows."""

from decimal import Decimal

import numpy as np
import shapely

from pgdense.algorithms.dbscan import Dbscan
from pgdense.algorithms.hdbscan import Hierarchy
from pgdense.algorithms.labels import number_clusters
from pgdense.algorithms.optics import Optics
from pgdense.algorithms.seams import Seams
from pgdense.clustering import find_components
from pgdense.crs import load_crs
from pgdense.db.binary_copy import copy_chunks
from pgdense.kernels import Pool
from pgdense.neighbours.metrics import GAP, shape_metric
from pgdense.neighbours.shapes import from_geometries
from pgdense.objects import find_object_components, place_shapes
from pgdense.outlines.summary import summarise
from pgdense.parameters.units import Distance
from pgdense.rows import Rows
from pgdense.space import choose_space
from pgdense.store import Store


def warm_up() -> None:
    rows = Rows(np.arange(3), np.array([[0.0, 0.0], [0.0, 0.0], [90.0, 0.0]]))
    rows.fingerprint(None)
    with Pool() as pool:
        for metres in (0, 1):  # eps 0 takes the grid's other way of locating points
            eps = Distance(Decimal(metres), "m")
            space = choose_space(eps, load_crs("4326"), rows.extent, geography=True, heights=False)
            seams = Seams()
            seams.add(
                rows.keys, rows.usable, find_components(Dbscan(2, True), rows, None, space, pool)
            )
            labels = number_clusters(seams.join(), rows.usable, 1)
            summarise(rows, labels, "convex", space, True, pool)
        for method in (
            Optics(2, None, None, 0.05, None),
            Hierarchy(2, None, "eom", None, 0.95, None),
        ):
            find_components(method, rows, None, space, pool)
        # Three lines that cross.
        lines = from_geometries(shapely.linestrings([[(0, k), (1, 1 - k)] for k in (0, 1, 0.5)]))
        placed = place_shapes(lines, space, Store(), pool)
        rows, metric = Rows(rows.keys, placed.middles), shape_metric(GAP, placed.figures)
        found = find_object_components(Dbscan(3, True), metric, space, rows, None, pool)
        summarise(rows, number_clusters(found, rows.usable, 1), "convex", space, False, pool, lines)
    list(copy_chunks(rows.keys, labels.cluster, labels.role, 8))
