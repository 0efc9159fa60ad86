"""Put shapes in a run's space, ready to be measured."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pyproj import Geod

from pgdense.compute.kernels import Flags, Floats
from pgdense.compute.pool import Pool
from pgdense.compute.store import Store
from pgdense.geometry.edge_paths import follow_edges, great_circles
from pgdense.geometry.middles import hemispheres, middles
from pgdense.geometry.prepared import Globe, PreparedShapes, prepare_shapes
from pgdense.geometry.repairs import with_repairs, with_the_long_way
from pgdense.geometry.shapes import LINE, SHELL, Shapes
from pgdense.geometry.space import Space
from pgdense.geometry.spheroid import geocentric, lonlat_above, unit_vectors

_UNIT_SPHERE = Geod(a=1, b=1)
# Where the axes of the sphere leave it, however the longitude is written.
_AXIS_ENDS = np.array([(0, 90), (0, -90), *((x, 0) for x in range(-360, 361, 90))], float)


@dataclass(frozen=True)
class PlacedShapes:
    """Each view of the shapes is made when it is first needed."""

    shapes: Shapes  # in the source's coordinates
    space: Space
    metric: str
    store: Store
    pool: Pool

    @cached_property
    def lonlat(self) -> Floats:
        return self.space.lonlat(self.shapes.vertices, self.pool)

    @cached_property
    def middles(self) -> Floats:
        """The middles are in the source's coordinates."""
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
            np.flatnonzero(self._are_spherical_rings)
            if self.metric == "distance"
            else np.empty(0, int)
        )
        poles = hemispheres(shapes, rings)
        if not space.geography and self.metric != "frechet":
            shapes, sags, added = follow_edges(
                self.shapes, self.lonlat, shapes.vertices, self._arcs, space.ground, store, pool
            )
        return prepare_shapes(shapes, Globe(space.ground.geod, poles, sags, added), store, pool)

    @cached_property
    def on_map(self) -> PreparedShapes | None:
        """Geometry that is measured on the spheroid meets where it meets in its own CRS."""
        if self.metric != "distance" or not self.space.on_spheroid or self.space.geography:
            return None
        # A great circle has no path on the map, so there it is a break in its line.
        kinds = np.where(self._are_spherical_rings, np.uint8(LINE), self.shapes.kinds)
        on_map = prepare_shapes(self.shapes._replace(kinds=kinds), None, self.store, self.pool)
        on_map.continues[self._arcs] = False
        self._cover_insides(self.prepared.boxes, on_map)
        return on_map

    def for_a_predicate(self) -> "PlacedShapes":
        """Return shapes of which no two are apart that a predicate says meet.

        A predicate sees polygons repaired and every edge straight.
        """
        if self.metric != "distance" or self.space.geography:
            return self
        shapes = with_repairs(self.shapes, self.pool)
        if self.space.on_spheroid:
            arcs = great_circles(shapes, self.space.ground, geography=False)
            shapes = with_the_long_way(shapes, arcs)
        return replace(self, shapes=shapes)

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


def extent_of(shapes: Shapes) -> Floats | None:
    if not len(shapes.vertices):
        return None
    return np.array([[end(axis) for axis in shapes.vertices.T] for end in (np.min, np.max)])
