"""Project a result's coordinates onto the page."""

import math

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.geometry.crs import Crs
from pgdense.geometry.shapes import Shapes


class Frame:
    """Page coordinates have equal units both ways, so shapes are right at the middle of the map.

    Longitudes are cut where the data has its widest gap, and narrowed by the middle latitude.
    """

    def __init__(self, crs: Crs | None, points: Floats) -> None:
        self.crs, self.in_degrees = crs, bool(crs and crs.in_degrees)
        self._west, self.x_scale = -180.0, 1.0
        points = points[np.isfinite(points).all(axis=1)]
        if not len(points):
            points = np.zeros((1, 2))
        if self.in_degrees:
            occupied = np.flatnonzero(np.bincount((points[:, 0] + 180).astype(int) % 360))
            gaps = np.diff(occupied, prepend=occupied[-1] - 360)
            # The usual cut stays, unless another is clearly better.
            widest = 0 if gaps.max() < gaps[0] + 30 else gaps.argmax()
            self._west = float(occupied[widest] - 180 - (gaps[widest] - 1) / 2)
            self.x_scale = max(
                math.cos(math.radians((points[:, 1].min() + points[:, 1].max()) / 2)), 0.05
            )
        page = self.project(points)
        low, high = page.min(axis=0), page.max(axis=0)
        margin = 0.02 * (high - low).max() or 1e-3 * (1 if self.in_degrees else 1e3)
        self.low, self.high = low - margin, high + margin

    def project(self, points: Floats) -> Floats:
        return self._shifted(points, points[:, 0])

    def paths(self, shapes: Shapes) -> Floats:
        """Project the vertices, and move each path as one so that none is torn at the cut."""
        starts, x = shapes.first_vertices, shapes.vertices[:, 0]
        if not self.in_degrees or len(x) == len(shapes.kinds):
            return self.project(shapes.vertices)
        firsts = np.repeat(x[starts[:-1]], np.diff(starts))
        # An edge that jumps over half the globe goes round the back.
        steps = np.diff(x, prepend=0.0)
        steps[starts[:-1]] = 0
        turns = np.where((abs(steps) > 180) & (abs(steps) < 360), np.sign(steps), 0).cumsum()
        turns -= np.repeat(turns[starts[:-1]], np.diff(starts))
        whole = np.column_stack([x - 360 * turns, shapes.vertices[:, 1]])
        middles = np.add.reduceat(whole[:, 0] - firsts, starts[:-1]) / np.diff(starts)
        return self._shifted(whole, firsts + np.repeat(middles, np.diff(starts)))

    def _shifted(self, points: Floats, anchors: Floats) -> Floats:
        if not self.in_degrees:
            return points
        longitudes = points[:, 0] - 360 * np.floor((anchors - self._west) / 360)
        return np.column_stack([longitudes * self.x_scale, points[:, 1]])

    def metres_per_unit(self, up: float = 0.5) -> float | None:
        """Return the eastward scale at this share of the map's height, if there is one."""
        if self.crs is None or not (self.crs.geographic or self.crs.projected):
            return None
        middle = self.low + (self.high - self.low) * [0.5, up]
        step = 1e-4 * (self.high - self.low)[0]
        ends = np.array([middle, middle + np.array([step, 0])]) / [self.x_scale, 1]
        x0, y0, x1, y1 = self.crs.to_lonlat(ends).ravel().tolist()
        metres = self.crs.geod.inv(x0, y0, x1, y1)[2]
        return metres / step if math.isfinite(metres) else None
