"""The neighbour rule, `distance <= eps`, as bounds on a squared straight-line distance."""

import math
from typing import TYPE_CHECKING, NamedTuple

from pgdense.geometry.spheroid import chord, tightest_curvature_radius

if TYPE_CHECKING:
    from pyproj import Geod

# Metres. This covers the rounding of geocentric coordinates, and PROJ's error of 15 nm.
_ROUNDING = 1e-7


class Radius(NamedTuple):
    """Squared distances up to `within` are neighbours, and those above `beyond` are not.

    The `Callback` at the address `callback` decides the band in between.
    """

    eps: float
    within: float
    beyond: float
    callback: int = 0


def straight_radius(eps: float) -> Radius:
    """Return a radius that agrees with ST_DWithin's `sqrt(squares) <= eps` to the bit."""
    limit = eps * eps
    while math.sqrt(limit) > eps:
        limit = math.nextafter(limit, 0)
    while limit < math.inf and math.sqrt(math.nextafter(limit, math.inf)) <= eps:
        limit = math.nextafter(limit, math.inf)
    return Radius(eps, limit, limit)


def geodesic_radius(eps: float, geod: "Geod", callback: int) -> Radius:
    """Bound the chord of a geodesic by those of the most and the least curved circle it can be."""
    if eps < 100 * _ROUNDING:
        return straight_radius(eps)
    if eps >= math.pi * geod.a:
        return straight_radius(4 * geod.a)
    shortest = chord(eps, tightest_curvature_radius(geod)) - _ROUNDING
    longest = chord(eps, geod.a**2 / geod.b) + _ROUNDING
    return Radius(eps, shortest**2, longest**2, callback)
