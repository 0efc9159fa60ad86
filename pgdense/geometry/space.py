"""A space says whether a run measures on the plane or on the spheroid, and in what unit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.compute.pool import Pool
from pgdense.errors import ParameterError, SourceError
from pgdense.geometry.crs import Crs
from pgdense.geometry.spheroid import geocentric
from pgdense.spec.units import DEGREES, Distance

# The scale error up to which a plane stands for the ground. A UTM zone is within it.
_TRUE_TO_SCALE = 0.001
# Up to this error, a run that a bare number or a stored result holds to the plane may use metres.
_NEARLY_TO_SCALE = 0.01


class NeedsHeightsError(SourceError):
    def __init__(self, crs: Crs) -> None:
        super().__init__(
            f"{crs.name} is geocentric, where only points with X, Y and Z can be measured",
            "Transform the rows to longitude/latitude, or to a projection.",
        )


@dataclass(frozen=True)
class Space:
    crs: Crs | None  # None for SRID 0
    on_spheroid: bool
    eps: float  # in metres on the spheroid, in coordinate units on the plane
    unit: str  # the unit in which the result reports distances
    scale_error: float = math.inf  # of lengths on the plane, as a share
    geography: bool = False  # whether edges are great circles, and not straight in the CRS

    @property
    def true_to_scale(self) -> bool:
        return self.scale_error <= _TRUE_TO_SCALE

    @property
    def nearly_to_scale(self) -> bool:
        return self.scale_error <= _NEARLY_TO_SCALE

    @property
    def name(self) -> str:
        return "spheroid" if self.on_spheroid else "plane"

    @property
    def reported_per_unit(self) -> float:
        """This factor turns the space's distances into lengths, which are in the result's unit."""
        converted = self.unit == "metre" and self.crs and not self.on_spheroid
        return self.ground.unit_size if converted else 1.0

    def length(self, name: str, distance: Distance) -> float:
        """Return the value of a parameter in the result's unit."""
        return self.measure(name, distance) * self.reported_per_unit

    def from_length(self, length: float) -> float:
        """Return the greatest distance in this space that would be reported as within a length."""
        factor = self.reported_per_unit
        distance = length / factor
        while factor != 1 and 0 < distance < math.inf and distance * factor <= length:
            distance = math.nextafter(distance, math.inf)
        while distance * factor > length:
            distance = math.nextafter(distance, 0)
        return distance

    def measure(self, name: str, distance: Distance) -> float:
        """Return the value of a parameter in this space's unit."""
        crs = self.crs
        if (
            distance.unit not in (None, DEGREES)
            and crs
            and (self.on_spheroid or self.nearly_to_scale)
        ):
            return distance.in_unit_of(1.0 if self.on_spheroid else crs.unit_size)
        in_degrees = bool(crs and crs.geographic and not self.on_spheroid)
        # A bare number must mean the same as a coordinate's unit and as the result's.
        is_clear = self.reported_per_unit == 1 and not (self.on_spheroid and self.ground.projected)
        if not distance.amount or (distance.unit == (DEGREES if in_degrees else None) and is_clear):
            return float(distance.amount)
        if in_degrees:
            wanted = f"in degrees, as '{distance.amount} deg'"
        elif distance.unit:
            wanted = "as a bare number in coordinate units"
        else:
            wanted = f"with its unit, such as '{distance.amount} m'"
        raise ParameterError(
            f"{name} is '{distance}', which does not fit how this run measures",
            f"Write it {wanted}.",
        )

    def metres_per_unit(self, name: str) -> float:
        """Return the unit for a column of metres. With no ground, it is in coordinate units."""
        if self.on_spheroid or not self.crs:
            return 1.0
        if not self.nearly_to_scale:
            raise ParameterError(
                f"{name} is in metres, and this run measures on a plane that is not true to scale",
                "Give eps as a distance on the ground, such as '150 m'.",
            )
        return self.crs.unit_size

    @property
    def ground(self) -> Crs:
        assert self.crs is not None
        return self.crs

    @property
    def metres_per_coordinate(self) -> float:
        """This is the length of a unit of x or y, which for an angle is that on the equator."""
        crs = self.ground
        return crs.unit_size * (crs.geod.a if crs.geographic else 1)

    @property
    def eps_in_coordinates(self) -> float:
        return self.eps / self.metres_per_coordinate if self.on_spheroid else self.eps

    def lonlat(self, places: Floats, pool: Pool) -> Floats:
        """Return degrees of longitude and latitude, and metres of height if `places` has any."""
        crs = self.ground
        if crs.in_degrees and crs.height_unit_size == 1:
            return places
        converted = places * crs.height_unit_size

        def convert(start: int, stop: int) -> None:
            converted[start:stop, :2] = crs.to_lonlat(places[start:stop])

        pool.over(len(places), convert)
        if not np.isfinite(converted).all():
            x, y = places[~np.isfinite(converted).all(axis=1)][0, :2]
            raise SourceError(
                f"the point ({x:g} {y:g}) is not on the Earth in {crs.name}",
                "Check the SRID, or leave such rows out with a filter.",
            )
        return converted

    def from_lonlat(self, lonlat: Floats, like: Floats) -> Floats:
        """Return source coordinates. `like` has a place near each, to stand in if it has none."""
        places = self.ground.from_lonlat(lonlat).copy()
        if self.ground.in_degrees:  # keep to longitudes from 0 to 360 where the source does
            places[:, 0] += 360 * ((like[:, 0] > 180) & (places[:, 0] < 0))
        return np.where(np.isfinite(places), places, like[:, :2])

    def embed(self, places: Floats, pool: Pool) -> Floats:
        """Return coordinates in which a straight line is the distance, or else its chord."""
        if self.on_spheroid:
            return geocentric(self.lonlat(places, pool), self.ground.geod, pool)
        if places.shape[1] == 3 and self.crs and self.crs.projected:
            return places * [1, 1, self.crs.height_unit_size / self.crs.unit_size]
        return places


def choose_space(
    eps: Distance | None, crs: Crs | None, extent: Floats | None, *, geography: bool, heights: bool
) -> Space:
    """`extent` is the low and the high corner of the data, if there is any.

    With no eps at all, the run measures on the ground if there is one.
    """
    is_unplaced = crs is not None and crs.projected and not crs.has_lonlat
    eps = eps or Distance(Decimal(0), "m" if crs and not is_unplaced else None)
    amount = float(eps.amount)
    if crs is None:
        if eps.unit:
            raise ParameterError(
                f"eps is '{eps}', but the coordinates have no reference system"
                " (SRID 0, or one that is not in spatial_ref_sys)",
                f"Give a bare number in coordinate units, such as {eps.amount}, or set the SRID"
                " (for arrays, crs).",
            )
        return Space(None, False, amount, "coordinate unit")
    _check_axes(crs, extent)
    if eps.unit == DEGREES:
        if geography or heights or not crs.in_degrees:
            raise ParameterError(
                f"eps is '{eps}', but degrees only measure 2-D geometry in longitude/latitude",
                "Give a distance on the ground, such as '150 m'.",
            )
        return Space(crs, False, amount, "degree")
    if crs.geographic:
        if not eps.unit and not geography and not amount:  # touching needs no unit
            return Space(crs, False, 0.0, crs.unit)
        if not eps.unit and not geography:
            raise ParameterError(
                f"eps is a bare {eps}, which could mean metres or degrees in {crs.name}",
                f"Write '{eps} m' for a distance on the ground, or '{eps} deg' for the plane.",
            )
        if extent is not None:
            _check_angles(crs, extent)
        metres = eps.in_unit_of(1.0) if eps.unit else amount
        return Space(crs, True, metres, "metre", geography=geography)
    plane = Space(crs, False, amount, crs.unit, crs.scale_error(extent))
    if not eps.unit:
        return plane
    if plane.true_to_scale:
        return replace(plane, eps=eps.in_unit_of(crs.unit_size), unit="metre")
    if is_unplaced:
        raise ParameterError(
            f"eps is '{eps}', but PROJ cannot tell where on the ground {crs.name} lies",
            f"Give a bare number, which is in its own unit ({crs.unit}), or transform the rows.",
        )
    return Space(crs, True, eps.in_unit_of(1.0), "metre")


def recorded_space(
    record: Mapping[str, Any],
    eps: Distance | None,
    crs: Crs | None,
    extent: Floats | None,
    geography: bool = False,
) -> Space:
    """Return the space and the unit of an earlier result, however `eps` is written."""
    on_spheroid, unit = record["space"] == "spheroid", record["unit"]
    if crs:
        _check_axes(crs, extent)
    if crs and crs.geographic and on_spheroid and extent is not None:
        _check_angles(crs, extent)
    error = crs.scale_error(extent) if crs and not on_spheroid else math.inf
    space = Space(crs, on_spheroid, 0.0, unit, error, geography)
    is_on_a_map = crs is not None and crs.projected and not on_spheroid
    if unit == "metre" and crs and is_on_a_map and not space.nearly_to_scale and eps and eps.unit:
        raise SourceError(
            f"the rows now reach where {crs.name} is over 1% out of scale, and the result was"
            " measured on its plane",
            "Run its algorithm again, with replace, to measure on the spheroid.",
        )
    return replace(space, eps=space.measure("eps", eps)) if eps else space


def feature_space(eps: Distance | None) -> Space:
    if eps and eps.unit:
        raise ParameterError(
            f"eps is '{eps}', but features have no unit",
            f"Give a bare number, such as {eps.amount}.",
        )
    return Space(None, False, float(eps.amount) if eps else 0.0, "feature unit")


def outline_space(crs: Crs | None, extent: Floats | None, geography: bool) -> Space:
    """Return the space of shapes that are only drawn. Its eps is a hundredth of their extent."""
    size = 0.0 if extent is None else float(np.hypot(*(extent[1] - extent[0]))) / 100
    if crs and crs.geocentric:
        return Space(crs, False, size, crs.unit)
    if crs and crs.geographic:
        eps = Distance(Decimal(size * crs.unit_size * crs.geod.a), "m")
    else:
        eps = Distance(Decimal(size))
    return choose_space(eps, crs, extent, geography=geography, heights=False)


def _check_axes(crs: Crs, extent: Floats | None) -> None:
    if crs.geocentric and extent is not None and extent.shape[1] < 3:
        raise NeedsHeightsError(crs)


def _check_angles(crs: Crs, extent: Floats) -> None:
    # Longitudes may run from 0 to 360, as many climate and ocean data sets have them.
    for axis, (name, limit) in enumerate((("longitude", 360), ("latitude", 90))):
        worst = max(extent[:, axis], key=abs)
        if abs(worst) > (limit if crs.in_degrees else np.radians(limit) / crs.unit_size):
            raise SourceError(
                f"{name} {worst:g} is out of range for {crs.name}",
                "If x and y are swapped, swap them (for a geometry, by ST_FlipCoordinates). If they"
                " are projected, give the right srid. Or leave such rows out with a filter.",
            )
