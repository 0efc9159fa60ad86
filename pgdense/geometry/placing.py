"""Puts shapes in a run's space, ready to be measured."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pyproj import Geod

from pgdense.compute.kernels import Flags, Floats
from pgdense.compute.pool import Pool
from pgdense.compute.store import Store
from pgdense.geometry.edge_paths import follow_edges, great_circles
from pgdense.geometry.middles import hemispheres, middles
from pgdense.geometry.prepared import Globe, PreparedShapes, prepare_shapes
from pgdense.geometry.shapes import LINE, SHELL, Shapes
from pgdense.geometry.space import Space
from pgdense.geometry.spheroid import geocentric, lonlat_above, unit_vectors
from pgdense.neighbours.metrics import FRECHET, MINIMUM, Metric, shape_metric

_UNIT_SPHERE = Geod(a=1, b=1)
# Where the axes of the sphere leave it, however the longitude is written.
_AXIS_ENDS = np.array([(0, 90), (0, -90), *((x, 0) for x in range(-360, 361, 90))], float)


@dataclass(frozen=True)
class PlacedShapes:
    """Shapes in a space. Each view of them is made when it is first needed."""

    shapes: Shapes  # in the source's coordinates
    space: Space
    kind: int  # of metric
    store: Store
    pool: Pool

    @cached_property
    def lonlat(self) -> Floats:
        return self.space.lonlat(self.shapes.vertices, self.pool)

    @cached_property
    def middles(self) -> Floats:
        """In the source's coordinates."""
        shapes = self.shapes
        if not self.space.on_spheroid:
            return middles(shapes, self.pool)
        lonlat = lonlat_above(middles(self._on_sphere, self.pool), 0.0)
        places, present = np.full_like(lonlat, np.nan), np.diff(shapes.starts) > 0
        firsts = shapes.vertices[shapes.starts[:-1][present]]
        places[present] = self.space.from_lonlat(lonlat[present], like=firsts)
        return places

    @cached_property
    def prepared(self) -> PreparedShapes:
        space, store, pool = self.space, self.store, self.pool
        if not space.on_spheroid:
            return prepare_shapes(self.shapes, None, store, pool)
        shapes, sags, added = self._on_sphere, np.empty(0), np.empty(0, np.bool_)
        # Only the nearest points depend on what a polygon holds, and Fréchet knows no edges.
        rings = (
            np.flatnonzero(self._are_spherical_rings) if self.kind == MINIMUM else np.empty(0, int)
        )
        poles = hemispheres(shapes, rings)
        if not space.geography and self.kind != FRECHET:
            shapes, sags, added = follow_edges(
                self.shapes, self.lonlat, shapes.vertices, self._arcs, space.ground, store, pool
            )
        return prepare_shapes(shapes, Globe(space.ground.geod, poles, sags, added), store, pool)

    @cached_property
    def metric(self) -> Metric:
        metric, space = shape_metric(self.kind, self.prepared), self.space
        if self.kind != MINIMUM or not space.on_spheroid or space.geography:
            return metric
        # A great circle has no course on the map, so there it is a gap in its path.
        kinds = np.where(self._are_spherical_rings, np.uint8(LINE), self.shapes.kinds)
        on_map = prepare_shapes(self.shapes._replace(kinds=kinds), None, self.store, self.pool)
        on_map.continues[self._arcs] = False
        self._cover_insides(metric.boxes, on_map)
        crs = space.ground
        turn = round(math.tau / crs.unit_size, 6) if crs.geographic else 0.0
        return metric._replace(on_map=on_map, turn=turn)

    @cached_property
    def _on_sphere(self) -> Shapes:
        vectors = self.store.empty(len(self.shapes.vertices), 3)
        geocentric(self.lonlat, _UNIT_SPHERE, self.pool, vectors)
        return self.shapes._replace(vertices=vectors)

    @cached_property
    def _arcs(self) -> Flags:
        return great_circles(self.shapes, self.space.ground, self.space.geography)

    @property
    def _are_spherical_rings(self) -> Flags:
        return (self.shapes.kinds >= SHELL) & self._arcs[self.shapes.first_vertices[:-1]]

    def _cover_insides(self, boxes: Floats, on_map: PreparedShapes) -> None:
        """The inside of a ring leaves its edges' box only where it holds the end of an axis."""
        shells = np.flatnonzero(on_map.kinds == SHELL)
        owners = np.searchsorted(on_map.first_paths, shells, "right") - 1
        west, south, east, north = on_map.path_boxes[shells].reshape(-1, 4).T.copy()
        places = self.space.ground.from_lonlat(_AXIS_ENDS)
        for (x, y), end in zip(places, unit_vectors(_AXIS_ENDS).round(), strict=True):
            holders = owners[(west <= x) & (x <= east) & (south <= y) & (y <= north)]
            axis = np.abs(end).argmax()
            boxes[holders, int(end[axis] > 0), axis] = end[axis]
