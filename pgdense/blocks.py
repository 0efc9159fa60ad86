"""Cuts a source that is too large for the memory budget into blocks, and finds their halos."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgdense.kernels import Floats
from pgdense.neighbours.spheroid import tightest_curvature_radius
from pgdense.space import Space

_FILL = 0.8  # of a block's capacity; the rest is for its halo and for sampling error


class Box(NamedTuple):
    """A block owns the points with west <= x < east and south <= y < north."""

    west: float
    south: float
    east: float
    north: float


class Region(NamedTuple):
    """A block and its halo: all that is within `margin` of one of the boxes."""

    block: Box
    boxes: list[Box]
    margin: float
    cap: tuple[float, float, float] | None = None  # longitude, latitude and metres that cover it


def plan_regions(
    sample: Floats, count: int, extent: Floats, capacity: int, space: Space, reach: float
) -> list[Region]:
    """Regions whose blocks tile `extent`, from a sample of its `count` rows.

    Coordinates are degrees on the spheroid, where `reach` is in metres.
    """
    # Slack for rounding, and on the spheroid for a datum shift between PostGIS's and our degrees.
    margin = 1.01 * (_degrees_of(reach, space, extent) if space.on_spheroid else reach)
    margin += 4 * float(np.spacing(np.abs(extent[:, :2]).max()))
    whole = Box(*extent[0, :2].tolist(), *np.nextafter(extent[1, :2], np.inf).tolist())
    blocks = _split(whole, sample, math.ceil(count / (capacity * _FILL)), margin)
    if space.on_spheroid:
        return [_on_the_globe(block, margin, whole, space) for block in blocks]
    return [Region(block, [block], margin) for block in blocks]


def _split(box: Box, sample: Floats, parts: int, margin: float) -> Iterator[Box]:
    spans = np.ptp(sample, axis=0) if len(sample) else np.zeros(2)
    # Rows that all lie in each other's halo would only be read again by each part.
    if parts <= 1 or spans.max() <= margin:
        yield box
        return
    axis = int(spans.argmax())
    values = sample[:, axis]
    middle = np.quantile(values, (parts // 2) / parts, method="higher")
    cut = float(max(middle, values[values > values.min()].min()))
    below = values < cut
    low, high = (("east", "west"), ("north", "south"))[axis]
    for side, edge in ((below, low), (~below, high)):
        share = min(max(round(parts * side.mean()), 1), parts)
        yield from _split(box._replace(**{edge: cut}), sample[side], share, margin)


def _degrees_of(metres: float, space: Space, extent: Floats) -> float:
    """The widest angle between the verticals at two places that are `metres` apart."""
    radius = tightest_curvature_radius(space.ground.geod)
    if extent.shape[1] == 2:
        return math.degrees(metres / radius)
    radius = max(radius + min(extent[0, 2] * space.ground.height_unit_size, 0.0), 1.0)
    return math.degrees(2 * math.asin(min(metres / (2 * radius), 1.0)))


def _on_the_globe(block: Box, degrees: float, whole: Box, space: Space) -> Region:
    south, north = block.south - degrees, block.north + degrees
    if south <= -90 or north >= 90:  # every longitude meets at the pole
        around = Box(-360.0, max(south, -91.0), 360.0, min(north, 91.0))
    else:
        narrowest = math.cos(math.radians(max(abs(block.south), abs(block.north))))
        spread = math.degrees(math.asin(min(math.sin(math.radians(degrees)) / narrowest, 1.0)))
        around = Box(block.west - spread, south, block.east + spread, north)
    copies = (
        around._replace(west=around.west + turn, east=around.east + turn)
        for turn in (0, -360, 360, -720, 720)
    )
    boxes = [box for box in copies if box.west <= whole.east and box.east >= whole.west]
    return Region(block, boxes, 0.0, _cap(around, space))


def _cap(box: Box, space: Space) -> tuple[float, float, float]:
    geod = space.ground.geod
    south, north = max(box.south, -90.0), min(box.north, 90.0)
    if box.east - box.west > 180:
        pole, rim = (90.0, south) if south + north > 0 else (-90.0, north)
        return 0.0, pole, 1.02 * geod.inv(0, pole, 0, rim)[2] + 1
    # No wider than a hemisphere, a box is farthest from its middle at a corner.
    longitude, latitude = (box.west + box.east) / 2, (south + north) / 2
    metres = max(geod.inv(longitude, latitude, box.east, rim)[2] for rim in (south, north))
    return (longitude + 180) % 360 - 180, latitude, 1.02 * metres + 1
