"""An outline is a valid multipolygon in the source's coordinates that covers its members."""

import struct
import threading
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgdense.compute.kernels import Flags, Floats, Ints
from pgdense.compute.pool import Pool
from pgdense.geometry.outlines.areas import EDGE_DEGREES, ring_areas
from pgdense.geometry.outlines.hulls import (
    PointSets,
    batches,
    convex_rings,
    hull_candidates,
    padded_rings,
    planar_areas,
    subdivided,
)
from pgdense.geometry.space import Space

WIDEST_FLAT_FOR_POINTS = 90

_WORTH_SIFTING = 65_536  # points; a run with fewer is spared a kernel to compile


class Hulls(NamedTuple):
    """The convex outlines of some clusters are drawn from this."""

    corners: PointSets  # the points that may be on each hull
    uncovered: Flags  # the clusters that the hull of those does not cover
    widest_flat: int  # degrees of longitude up to which a planar hull is true to the ground


class Canvas(NamedTuple):
    """Some clusters are redrawn with these settings."""

    style: str
    space: Space
    centres: Floats  # of each cluster
    margins: Floats  # round each, if it has no area
    abandoned: Flags

    def of(self, chosen: Any) -> "Canvas":
        return self._replace(centres=self.centres[chosen], margins=self.margins[chosen])


class Members(Protocol):
    """The members of some clusters are either points or shapes."""

    def hulls(self, pool: Pool) -> Hulls: ...

    def vertex_counts(self, clusters: Ints) -> Ints: ...

    def redraw(self, clusters: Ints, canvas: Canvas) -> Any:
        """Return an array of valid multipolygons."""


@dataclass(frozen=True)
class PointMembers:
    sets: PointSets

    def hulls(self, pool: Pool) -> Hulls:
        corners, each = self.sets, np.arange(len(self.sets.starts))
        if len(corners.points) > _WORTH_SIFTING:
            corners = hull_candidates(corners, each[:-1], each)
        return Hulls(corners, np.zeros(len(each) - 1, np.bool_), WIDEST_FLAT_FOR_POINTS)

    def vertex_counts(self, clusters: Ints) -> Ints:
        return np.diff(self.sets.starts)[clusters]

    def redraw(self, clusters: Ints, canvas: Canvas) -> Any:
        from pgdense.geometry.outlines.of_points import draw_points

        return draw_points(self.sets.take(clusters), canvas)


class ConvexOutlines(NamedTuple):
    """These are the convex outlines of clusters. Those that `needs_more` marks get redrawn."""

    outlines: list[bytes]  # WKB
    areas: Floats  # on the ground
    margins: Floats
    needs_more: Flags


@dataclass(frozen=True)
class OutlineBuilder:
    """Convex rings are made for all the clusters at once. Those that need more are redrawn.

    Only redrawing takes shapely, so the modules for it are imported when they are needed.
    """

    style: str
    space: Space
    at_once: int | None = None  # how many batches there is room to redraw, if not one a thread
    batch_vertices: int = 1024  # of the small clusters that are redrawn together

    def convex_outlines(self, hulls: Hulls) -> ConvexOutlines:
        space, geography = self.space, self.space.geography
        rings = convex_rings(hulls.corners)
        low, high = rings.bounds()
        # Coincident or collinear members have no area, so they get a margin of a hundredth of eps.
        finest = 1e-12 * np.maximum(np.abs(low), np.abs(high)).max(axis=1) + 1e-150
        margins = np.maximum(space.eps_in_coordinates / 100, 8 * finest)
        areas, diagonals = planar_areas(rings), np.hypot(*(high - low).T)
        needs_more = hulls.uncovered | (self.style == "dissolve")
        if self.style == "concave":
            needs_more |= (areas > 2 * margins * diagonals) & _may_have_bays(rings, space)
        pads = np.where(areas <= finest * diagonals, margins, 0.0)
        rings = padded_rings(rings, pads + great_circle_sag(low, high) if geography else pads)
        if space.on_spheroid:
            needs_more |= need_a_local_map(rings, space, hulls.widest_flat)
        if geography:
            rings = subdivided(rings, EDGE_DEGREES)
        return ConvexOutlines(
            _as_multipolygons(rings), ring_areas(rings, space), margins, needs_more
        )

    def redraw(
        self,
        convex: ConvexOutlines,
        chosen: Ints,
        members: Members,
        clusters: Ints,
        centres: Floats,
        pool: Pool,
    ) -> None:
        """Replace the chosen outlines. `members` knows them by the numbers in `clusters`."""
        if not len(chosen):
            return
        from pgdense.geometry.outlines.multipolygons import wkb_and_areas

        canvas = Canvas(self.style, self.space, centres, convex.margins, pool.abandoned)
        room = threading.Semaphore(self.at_once or pool.threads)

        def draw(first: int, stop: int) -> None:
            batch = chosen[first:stop]
            with room:
                if pool.closed:
                    return
                shapes = members.redraw(clusters[first:stop], canvas.of(batch))
                outlines, convex.areas[batch] = wkb_and_areas(shapes, self.space)
            for index, outline in zip(batch.tolist(), outlines, strict=True):
                convex.outlines[index] = outline

        pool.map(draw, batches(members.vertex_counts(clusters), self.batch_vertices))


def _as_multipolygons(rings: PointSets) -> list[bytes]:
    # Little-endian; a MultiPolygon of one part; little-endian; a Polygon of one ring.
    header = struct.pack("<BIIBII", 1, 6, 1, 1, 3, 1)
    coordinates = rings.points.astype("<f8").tobytes()
    return [
        header + (stop - start).to_bytes(4, "little") + coordinates[16 * start : 16 * stop]
        for start, stop in pairwise(rings.starts.tolist())
    ]


def _may_have_bays(rings: PointSets, space: Space) -> Flags:
    """Tell which convex rings may have an edge that is longer than twice eps."""
    points, longest = rings.points, 2 * space.eps
    if space.on_spheroid:
        points, longest = (
            space.ground.to_lonlat(points),
            longest / space.ground.metres_per_degree[1],
        )
    with np.errstate(invalid="ignore"):
        lengths = np.hypot(*np.diff(points, axis=0, append=points[-1:]).T)
    lengths[rings.starts[1:] - 1] = 0
    return np.maximum.reduceat(lengths, rings.starts[:-1]) > longest


def great_circle_sag(low: Floats, high: Floats) -> Floats:
    """Return the degrees by which an edge in each box may leave its line as geography."""
    across, up = np.radians(np.minimum(high - low, EDGE_DEGREES)).T
    latitude = np.radians(np.minimum(np.maximum(-low[:, 1], high[:, 1]), 89.99))
    return np.degrees(across * (across / 2 + 2 * up * np.tan(latitude)) / 4) + 1e-8


def need_a_local_map(rings: PointSets, space: Space, widest: int) -> Any:
    """Tell which rings picture the ground poorly, being too wide or off the edge of the map."""
    low, high = PointSets(space.ground.to_lonlat(rings.points), rings.starts).bounds()
    with np.errstate(invalid="ignore"):
        fits = (high[:, 0] - low[:, 0] < widest) & (low[:, 1] >= -90) & (high[:, 1] <= 90)
    return (
        ~fits
        | ((low[:, 0] < -180) != (high[:, 0] < -180))
        | ((low[:, 0] <= 180) != (high[:, 0] <= 180))
    )
