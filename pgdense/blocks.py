"""The regions that range queries ask for: blocks with their halos, and probes round shapes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgdense.kernels import Floats
from pgdense.neighbours.spheroid import tightest_curvature_radius
from pgdense.objects import PlacedShapes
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
    margin = _with_slack(
        _degrees_of(reach, space, extent) if space.on_spheroid else reach, extent[:, :2]
    )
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


def _grown(boxes: Floats, degrees: float) -> Floats:
    """Boxes of longitude and latitude that hold all within an angle of the ones given."""
    west, south, east, north = boxes.T
    narrowest = np.cos(np.radians(np.maximum(-south, north)))
    with np.errstate(all="ignore"):
        spread = np.degrees(np.arcsin(math.sin(math.radians(degrees)) / narrowest))
    polar = (south - degrees <= -90) | (north + degrees >= 90) | np.isnan(spread)
    return np.column_stack(
        [
            np.where(polar, -360, west - spread),
            np.maximum(south - degrees, -91),
            np.where(polar, 360, east + spread),
            np.minimum(north + degrees, 91),
        ]
    )


def probe_boxes(
    placed: PlacedShapes, space: Space, with_edges: bool
) -> tuple[Floats, Floats, float]:
    """Each shape's box, its probe, and a margin: its neighbours' boxes are that near its probe.

    On the spheroid, a box holds the shape's vertices and, only `with_edges`, all the rest of it.
    """
    figures, eps = placed.figures, space.eps
    if not space.on_spheroid:
        boxes = figures.boxes.reshape(-1, 4)
        return boxes, boxes, _with_slack(eps, boxes[np.isfinite(boxes)])
    present, starts = np.diff(figures.starts) > 0, figures.starts[:-1]
    boxes = np.zeros((len(present), 4))
    ends = (np.minimum, np.maximum)
    boxes[present] = np.hstack(
        [end.reduceat(placed.measured.vertices, starts[present]) for end in ends]
    )
    whole = boxes.copy()
    whole[:, 1::2] = np.degrees(np.arcsin(np.clip(figures.boxes[:, :, 2], -1, 1)))
    # Edges that span half the world may go round the other way.
    whole[boxes[:, 2] - boxes[:, 0] >= 180, ::2] = -360, 360
    probes = _grown(
        whole, 1.01 * math.degrees(eps / tightest_curvature_radius(space.ground.geod)) + 1e-6
    )
    west, east = boxes[present, 0].min(), boxes[present, 2].max()
    probes[(probes[:, 0] + 360 <= east) | (probes[:, 2] - 360 >= west), ::2] = -360, 360
    return whole if with_edges else boxes, probes, 0.0


def _with_slack(distance: float, coordinates: Floats) -> float:
    # For rounding, and on the spheroid for a datum shift between PostGIS's degrees and ours.
    return 1.01 * distance + 4 * float(np.spacing(np.abs(coordinates).max()))


def _on_the_globe(block: Box, degrees: float, whole: Box, space: Space) -> Region:
    around = Box(*_grown(np.array([block]), degrees)[0].tolist())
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
