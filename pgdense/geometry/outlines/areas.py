"""This module measures the area of many rings on the ground."""

import math

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.geometry.outlines.hulls import PointSets, planar_areas, subdivided
from pgdense.geometry.space import Space

EDGE_DEGREES = 0.1  # the longest edge that may be read as a great circle


def ring_areas(rings: PointSets, space: Space) -> Floats:
    """Return square metres on the ground, or NaN where there is no ground."""
    crs = space.crs
    if crs and space.true_to_scale and not crs.geocentric:
        return planar_areas(rings) * crs.unit_size**2
    if crs is None or not crs.has_lonlat:
        return np.full(len(rings.starts) - 1, np.nan)
    low, high = rings.bounds()
    short = EDGE_DEGREES * crs.metres_per_degree[1] / space.metres_per_coordinate
    points, starts = subdivided(rings, np.maximum((high - low).max(axis=1) / 500, short))
    with np.errstate(invalid="ignore"):
        return _spheroid_areas(PointSets(crs.to_lonlat(points), starts), space)


def _spheroid_areas(rings: PointSets, space: Space) -> Floats:
    """Return square metres in rings of longitude and latitude whose edges are great circles."""
    geod = space.ground.geod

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
