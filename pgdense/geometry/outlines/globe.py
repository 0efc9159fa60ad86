"""On a map centred on a cluster, the poles and the antimeridian are ordinary places."""

import math

import numpy as np
import shapely
from pyproj import Geod

from pgdense.compute.kernels import Floats
from pgdense.geometry.crs import Crs
from pgdense.geometry.outlines.hulls import PointSets


class LocalMap:
    """A local map is the azimuthal equidistant projection about one place, in metres.

    It is computed from geodesics, which is quicker than to set up a PROJ pipeline for each cluster.
    """

    def __init__(self, crs: Crs, centre: Floats) -> None:
        self._centre, self._geod = crs.to_lonlat(centre[None, :2])[0], crs.geod
        self.metres_to_pole = math.radians(90 - abs(self._centre[1])) * crs.geod.a
        self.widest = 1.25 * crs.geod.a  # what reaches farther is drawn on the source's plane

    def _centres(self, count: int) -> tuple[list[float], list[float]]:
        # These are lists, because pyproj takes an array of one value for a scalar.
        return [float(self._centre[0])] * count, [float(self._centre[1])] * count

    def project(self, lonlat: Floats) -> Floats:
        longitudes, latitudes = lonlat.T.tolist()
        degrees, _, metres = self._geod.inv(*self._centres(len(lonlat)), longitudes, latitudes)
        azimuths = np.radians(degrees)
        return np.column_stack([np.sin(azimuths) * metres, np.cos(azimuths) * metres])

    def unproject(self, shape: shapely.Geometry, west: float) -> shapely.Geometry:
        """Return a polygon in longitudes from `west` to `west + 360`, cut where it leaves them."""
        pieces = []
        for polygon in shapely.get_parts(shape):
            shell, *holes = (self._fill(ring, west) for ring in shapely.get_rings(polygon))
            pieces.append(shell.difference(shapely.union_all(holes)) if holes else shell)
        return shapely.union_all(pieces)

    def _fill(self, ring: shapely.LinearRing, west: float) -> shapely.Geometry:
        x, y = shapely.get_coordinates(ring).T
        longitudes, latitudes, _ = self._geod.fwd(
            *self._centres(len(x)), np.degrees(np.arctan2(x, y)).tolist(), np.hypot(x, y).tolist()
        )
        turns = np.round((np.unwrap(longitudes, period=360) - longitudes) / 360)
        vertices = np.column_stack([longitudes + 360 * turns, latitudes])
        if turns[-1]:  # the ring goes round a pole
            # It makes several laps, so that its own ends are far from the part that is kept.
            lap = np.array([360 * turns[-1], 0])
            vertices = np.vstack([vertices[:-1] + lap * k for k in range(-2, 3)])
            pole = math.copysign(90, self._centre[1])
            vertices = np.vstack([vertices, [vertices[-1, 0], pole], [vertices[0, 0], pole]])
        filled = polygonal(shapely.Polygon(vertices))
        copies = [
            shapely.transform(filled, lambda xy, shift=shift: xy + np.array([shift, 0]))
            for shift in ((0,) if turns[-1] else (0, -360, 360))
        ]
        world = shapely.box(west, -90, west + 360, 90)
        return shapely.union_all([polygonal(polygonal(copy) & world) for copy in copies])


def polygonal(shape: shapely.Geometry) -> shapely.MultiPolygon:
    """Return the valid polygons of any geometry."""
    if not shape.is_valid:
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon)])


def spheroid_areas(rings: PointSets, geod: Geod) -> Floats:
    """Return square metres in rings of longitude and latitude whose edges are great circles."""

    def zone(sines: Floats) -> Floats:
        """Return the area from the equator up to a latitude, for each radian of longitude."""
        e = math.sqrt(geod.es)
        series = np.arctanh(e * sines) / e if e else sines
        return geod.b**2 / 2 * (sines / (1 - geod.es * sines**2) + series)

    # On the sphere of the same area, each edge adds the trapezium between it and the equator.
    radius2 = zone(np.ones(1))
    longitudes, latitudes = np.radians(rings.points).T
    heights = np.tan(np.arcsin(np.clip(zone(np.sin(latitudes)) / radius2, -1, 1)) / 2)
    steps = np.diff(longitudes, append=0.0)
    steps -= 2 * np.pi * np.round(steps / (2 * np.pi))
    steps[rings.starts[1:] - 1] = 0
    following = np.roll(heights, -1)
    excess = 2 * np.arctan2(np.tan(steps / 2) * (heights + following), 1 + heights * following)
    firsts = rings.starts[:-1]
    angles = np.abs(np.add.reduceat(excess, firsts))
    # A ring round a pole, as a polar projection can have, holds the cap and not the belt.
    round_a_pole = np.abs(np.add.reduceat(steps, firsts)) > np.pi
    return radius2 * np.where(round_a_pole, 2 * np.pi - angles, angles)
