"""How a result's coordinates lie on the page."""

import math

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.geometry.crs import Crs
from pgdense.geometry.shapes import Shapes


class Frame:
    """Page coordinates have equal units both ways, so shapes are right at the middle of the map.

    Longitudes are cut where the data has its widest gap, and narrowed by the middle latitude.
    """

    def __init__(self, crs: Crs | None, places: Floats) -> None:
        self.crs, self.in_degrees = crs, bool(crs and crs.in_degrees)
        self._west, self.narrowing = -180.0, 1.0
        places = places[np.isfinite(places).all(axis=1)]
        if not len(places):
            places = np.zeros((1, 2))
        if self.in_degrees:
            occupied = np.flatnonzero(np.bincount((places[:, 0] + 180).astype(int) % 360))
            gaps = np.diff(occupied, prepend=occupied[-1] - 360)
            # The usual cut stays, unless another is clearly better.
            widest = 0 if gaps.max() < gaps[0] + 30 else gaps.argmax()
            self._west = float(occupied[widest] - 180 - (gaps[widest] - 1) / 2)
            self.narrowing = max(
                math.cos(math.radians((places[:, 1].min() + places[:, 1].max()) / 2)), 0.05
            )
        page = self.place(places)
        low, high = page.min(axis=0), page.max(axis=0)
        margin = 0.02 * (high - low).max() or 1e-3 * (1 if self.in_degrees else 1e3)
        self.low, self.high = low - margin, high + margin

    def place(self, places: Floats) -> Floats:
        return self._shifted(places, places[:, 0])

    def paths(self, shapes: Shapes) -> Floats:
        """Each path moves as one, so that none is torn at the cut."""
        starts, x = shapes.first_vertices, shapes.vertices[:, 0]
        if not self.in_degrees or len(x) == len(shapes.kinds):
            return self.place(shapes.vertices)
        firsts = np.repeat(x[starts[:-1]], np.diff(starts))
        # An edge that jumps over half the globe goes round the back.
        steps = np.diff(x, prepend=0.0)
        steps[starts[:-1]] = 0
        turns = np.where((abs(steps) > 180) & (abs(steps) < 360), np.sign(steps), 0).cumsum()
        turns -= np.repeat(turns[starts[:-1]], np.diff(starts))
        whole = np.column_stack([x - 360 * turns, shapes.vertices[:, 1]])
        middles = np.add.reduceat(whole[:, 0] - firsts, starts[:-1]) / np.diff(starts)
        return self._shifted(whole, firsts + np.repeat(middles, np.diff(starts)))

    def _shifted(self, places: Floats, anchors: Floats) -> Floats:
        if not self.in_degrees:
            return places
        longitudes = places[:, 0] - 360 * np.floor((anchors - self._west) / 360)
        return np.column_stack([longitudes * self.narrowing, places[:, 1]])

    def metres_per_unit(self, up: float = 0.5) -> float | None:
        """Going east, at this share of the map's height. None if there is no ground."""
        if self.crs is None or not (self.crs.geographic or self.crs.projected):
            return None
        middle, step = (
            self.low + (self.high - self.low) * [0.5, up],
            1e-4 * (self.high - self.low)[0],
        )
        ends = np.array([middle, middle + np.array([step, 0])]) / [self.narrowing, 1]
        x0, y0, x1, y1 = self.crs.to_lonlat(ends).ravel().tolist()
        metres = self.crs.geod.inv(x0, y0, x1, y1)[2]
        return metres / step if math.isfinite(metres) else None
