"""A coordinate reference system says how coordinates relate to the ground."""

import math
from functools import cached_property, lru_cache

import numpy as np
import pyproj

from pgdense.compute.kernels import Floats
from pgdense.errors import SourceError
from pgdense.geometry.spheroid import tightest_curvature_radius

EARTH_RADIUS = 6_371_008.8  # the mean, in metres


class Crs:
    def __init__(self, definition: pyproj.CRS) -> None:
        self.definition = definition
        self.name = definition.name
        self.geographic = definition.is_geographic
        self.projected = definition.is_projected
        self.geocentric = definition.is_geocentric
        axes = definition.axis_info
        self.unit = axes[0].unit_name
        # Metres, or radians if geographic, in one unit of x and y.
        self.unit_size = axes[0].unit_conversion_factor
        if len(axes) == 3:
            self.height_unit_size = axes[2].unit_conversion_factor
        else:
            self.height_unit_size = 1.0 if self.geographic else self.unit_size

    @cached_property
    def geod(self) -> pyproj.Geod:
        return self.definition.get_geod() or pyproj.Geod(ellps="WGS84")

    @property
    def in_degrees(self) -> bool:
        """Tell whether x and y are longitude and latitude as they stand."""
        return self.geographic and self.unit.lower() == "degree"

    @property
    def metres_per_degree(self) -> tuple[float, float]:
        """Return the least and the most that a degree of arc measures."""
        geod = self.geod
        return math.radians(tightest_curvature_radius(geod)), math.radians(geod.a**2 / geod.b)

    @property
    def is_of_the_earth(self) -> bool:
        return math.isclose(self.geod.a, EARTH_RADIUS, rel_tol=0.005)

    @property
    def has_lonlat(self) -> bool:
        """Tell whether PROJ can find the longitude and latitude from x and y."""
        try:
            return self.geographic or (self.projected and self._transformer is not None)
        except pyproj.exceptions.ProjError:
            return False

    @cached_property
    def _transformer(self) -> pyproj.Transformer:
        # The target keeps the CRS's own datum, so that nothing is shifted.
        flat = self.definition.to_2d()
        degrees = pyproj.crs.GeographicCRS(datum=(flat.geodetic_crs or flat).datum)
        return pyproj.Transformer.from_crs(flat, degrees, always_xy=True)

    def to_lonlat(self, places: Floats) -> Floats:
        """Return degrees of longitude and latitude, infinite where the map has no inverse."""
        return self._transform(places, "FORWARD")

    def from_lonlat(self, places: Floats) -> Floats:
        return self._transform(places, "INVERSE")

    def _transform(self, places: Floats, direction: str) -> Floats:
        if self.in_degrees:
            return places[:, :2]
        x, y = places[:, 0], places[:, 1]
        if len(places) == 1:  # pyproj would take these for scalars, with a warning from numpy
            x, y = x.tolist(), y.tolist()
        return np.column_stack(self._transformer.transform(x, y, direction=direction))

    def scale_error(self, extent: Floats | None) -> float:
        """Return the largest relative error of a length on the plane, within an extent.

        It is infinite if that cannot be known.
        """
        if not self.projected:
            return math.inf if self.geographic else 0.0
        if not self.has_lonlat:
            return math.inf
        if extent is None:
            return 0.0
        xs, ys = np.meshgrid(*np.linspace(extent[0, :2], extent[1, :2], 5).T)
        angles = np.linspace(0, np.pi, 8, endpoint=False)
        starts = np.repeat(np.column_stack([xs.ravel(), ys.ravel()]), len(angles), axis=0)
        steps = np.tile(np.column_stack([np.cos(angles), np.sin(angles)]), (xs.size, 1))
        ends = starts + steps / self.unit_size
        metres = self.geod.inv(*self.to_lonlat(starts).T, *self.to_lonlat(ends).T)[2]
        return float(np.abs(1 / metres - 1).max()) if (metres > 0).all() else math.inf


@lru_cache(maxsize=64)
def load_crs(*definitions: str) -> Crs:
    """Return the CRS of the first definition that PROJ understands."""
    for definition in definitions:
        try:
            return Crs(pyproj.CRS.from_user_input(definition))
        except pyproj.exceptions.CRSError:
            continue
    raise SourceError(
        f"PROJ does not know the coordinate reference system {definitions[0]!r}",
        "Use an EPSG code, or give the SRID a definition in spatial_ref_sys.",
    )
