"""Compiles every kernel ahead of the first real run, by clustering a handful of points."""

from decimal import Decimal

import numpy as np

from pgdense.algorithms.dbscan import Dbscan
from pgdense.algorithms.labels import number_clusters
from pgdense.algorithms.seams import Seams
from pgdense.clustering import find_components
from pgdense.crs import load_crs
from pgdense.db.writer import copy_chunks
from pgdense.kernels import Pool
from pgdense.outlines.summary import summarise
from pgdense.rows import Rows
from pgdense.space import choose_space
from pgdense.units import Distance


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
    list(copy_chunks(rows.keys, 8, labels))
