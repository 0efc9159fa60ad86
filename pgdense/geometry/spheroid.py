"""This module converts between longitude and latitude, geocentric points, arcs and chords."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from pgdense.compute.kernels import Floats, kernel
from pgdense.compute.pool import Pool

if TYPE_CHECKING:
    from pyproj import Geod

Length = TypeVar("Length", float, Floats)


def chord(arc: Length, radius: float) -> Length:
    """Return the chord under an arc of a circle. Half a turn or more gives the diameter."""
    return 2 * radius * np.sin(np.minimum(arc / radius, np.pi) / 2)


def arc(chord: Length, radius: float) -> Length:
    """Return the shorter arc over a chord of a circle. The diameter or more gives half a turn."""
    return 2 * radius * np.arcsin(np.minimum(chord / (2 * radius), 1.0))


def geocentric(places: Floats, geod: Geod, pool: Pool, out: Floats | None = None) -> Floats:
    """Return Earth-centred metres for rows of longitude, latitude and, optionally, height."""
    points = np.empty((len(places), 3)) if out is None else out
    pool.over(len(places), _geocentric, places, geod.a, geod.es, points)
    return points


def unit_vectors(lonlat: Floats) -> Floats:
    """Return the upward normals at rows of longitude and latitude."""
    vectors = np.empty((len(lonlat), 3))
    _geocentric(0, len(lonlat), np.ascontiguousarray(lonlat), 1.0, 0.0, vectors)
    return vectors


@kernel
def _geocentric(
    start: int, stop: int, places: Floats, major_axis: float, eccentricity2: float, points: Floats
) -> None:
    for row in range(start, stop):
        # Longitudes are normalised, so that 180 and -180 are exactly 0 m apart.
        turns = math.floor((places[row, 0] + 180.0) / 360.0)
        longitude = math.radians(places[row, 0] - 360.0 * turns)
        latitude = math.radians(places[row, 1])
        sine = math.sin(latitude)
        cosine = math.cos(latitude) if abs(places[row, 1]) < 90.0 else 0.0
        height = places[row, 2] if places.shape[1] == 3 else 0.0
        normal = major_axis / math.sqrt(1.0 - eccentricity2 * sine * sine)
        points[row, 0] = (normal + height) * cosine * math.cos(longitude)
        points[row, 1] = (normal + height) * cosine * math.sin(longitude)
        points[row, 2] = (normal * (1.0 - eccentricity2) + height) * sine


def lonlat_above(points: Floats, eccentricity2: float) -> Floats:
    """Return the longitude and latitude at which the ray through each point meets the spheroid."""
    x, y, z = points.T
    latitudes = np.arctan2(z, (1 - eccentricity2) * np.hypot(x, y))
    return np.degrees(np.column_stack([np.arctan2(y, x), latitudes]))


def tangents(points: Floats) -> Floats:
    """Return unit vectors to the east of geocentric points, and then those to the north."""
    longitudes, latitudes = np.radians(lonlat_above(points, 0.0)).T
    sines, cosines, rise = np.sin(longitudes), np.cos(longitudes), np.sin(latitudes)
    east = [-sines, cosines, np.zeros(len(points))]
    north = [-rise * cosines, -rise * sines, np.cos(latitudes)]
    return np.array([east, north]).transpose(0, 2, 1)


def tightest_curvature_radius(geod: Geod) -> float:
    return geod.b**2 / geod.a
