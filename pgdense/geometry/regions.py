"""Range queries ask for these regions: blocks with their halos."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pgdense.compute.kernels import Floats
from pgdense.geometry.space import Space
from pgdense.geometry.spheroid import arc, tightest_curvature_radius

_FILL = 0.9  # of a block's capacity; the rest is for sampling error


class Box(NamedTuple):
    """A block owns the points with west <= x < east and south <= y < north."""

    west: float
    south: float
    east: float
    north: float


class Region(NamedTuple):
    """A region is a block and its halo: all that is within `margin` of one of the boxes.

    One with no boxes stands for the rows that have no place.
    """

    block: Box
    boxes: list[Box]
    margin: float
    cap: tuple[float, float, float] | None = None  # longitude, latitude and metres that cover it
    has_duplicates: bool = False  # if so, duplicates in the halo are read as one weighted row
    slice: int = 0  # the rows of a block that cannot be cut are hashed to slices by their keys
    slices: int = 1
    load: float = 0.0  # expected, in the unit of a sample's sizes


class Sample(NamedTuple):
    rows: Floats  # x, y, and a hash of whatever else tells rows apart
    sizes: Floats  # how much of the source each stands for

    def within(self, boxes: Sequence[Box], margin: float) -> "Sample":
        x, y, keep = self.rows[:, 0], self.rows[:, 1], np.zeros(len(self.rows), np.bool_)
        for west, south, east, north in boxes:
            keep |= (
                (west - margin <= x)
                & (x < east + margin)
                & (south - margin <= y)
                & (y < north + margin)
            )
        return Sample(self.rows[keep], self.sizes[keep])

    def distinct_size(self) -> float:
        """Return the size without duplicates. A row that was drawn twice counts as 1."""
        _, firsts, counts = np.unique(self.rows, axis=0, return_index=True, return_counts=True)
        return float(self.sizes[firsts[counts == 1]].sum() + np.count_nonzero(counts > 1))


def plan_regions(
    sample: Sample, extent: Floats, capacity: float, space: Space, reach: float, of_points: bool
) -> list[Region]:
    """Return regions whose blocks tile `extent`, each within `capacity` if that can be done.

    Coordinates are degrees on the spheroid, where `reach` is in metres.
    """
    margin = _with_slack(
        _degrees_of(reach, space, extent) if space.on_spheroid else reach, extent[:, :2]
    )
    whole = Box(*extent[0, :2].tolist(), *np.nextafter(extent[1, :2], np.inf).tolist())

    def around(block: Box) -> Region:
        if space.on_spheroid:
            return around_block(block, margin, whole, space)
        return Region(block, [block], margin)

    def split(block: Box, sample: Sample) -> Iterator[Region]:
        region = around(block)
        sample = sample.within(region.boxes, region.margin)
        owned, load, room = sample.within([block], 0), float(sample.sizes.sum()), _FILL * capacity
        if load <= room:
            yield region._replace(load=load)
            return
        own, halo = float(owned.sizes.sum()), sample.distinct_size() if of_points else load
        spans = np.ptp(owned.rows[:, :2], axis=0) if len(owned.rows) else np.zeros(2)
        if space.on_spheroid and len(owned.rows):  # or a pole would be cut into thin wedges
            spans[0] *= np.cos(np.radians(owned.rows[:, 1])).mean()
        # Rows that all lie in each other's halo would only be read again by each half.
        if halo + own > room and spans.max() > margin:
            for half in _halves(block, owned, int(spans.argmax()), math.ceil(1.02 * load / room)):
                yield from split(half, sample)
        elif halo < load / 2:
            slices = max(math.ceil(own / max(room - halo, halo, 1)), 1)
            sliced = region._replace(has_duplicates=True, slices=slices, load=halo + own / slices)
            yield from (sliced._replace(slice=number) for number in range(slices))
        else:
            yield region._replace(load=load)

    return list(split(whole, sample))


def placeless_regions(count: int, capacity: float) -> list[Region]:
    slices, nowhere = max(math.ceil(count / (_FILL * capacity)), 1), Box(*[math.nan] * 4)
    return [
        Region(nowhere, [], 0.0, slice=n, slices=slices, load=count / slices) for n in range(slices)
    ]


def _halves(block: Box, owned: Sample, axis: int, parts: int) -> tuple[Box, Box]:
    values = owned.rows[:, axis]
    middle = np.quantile(values, (parts // 2) / parts, weights=owned.sizes, method="inverted_cdf")
    cut = float(max(middle, values[values > values.min()].min()))
    low, high = (("east", "west"), ("north", "south"))[axis]
    return block._replace(**{low: cut}), block._replace(**{high: cut})


def reaching_into(regions: Sequence[Region]) -> list[list[int]]:
    """Return for each region the others whose halo may hold rows of its block."""
    numbered = [(n, *box, r.margin) for n, r in enumerate(regions) for box in r.boxes]
    numbers, west, south, east, north, margin = np.array(numbered).reshape(-1, 6).T

    def touching(number: int, block: Box) -> list[int]:
        meets = (west - margin <= block.east) & (block.west <= east + margin) & (numbers != number)
        meets &= (south - margin <= block.north) & (block.south <= north + margin)
        return np.unique(numbers[meets]).astype(int).tolist()

    return [touching(n, region.block) for n, region in enumerate(regions)]


def _degrees_of(metres: float, space: Space, extent: Floats) -> float:
    """Return the widest angle between the verticals at two places that are `metres` apart."""
    radius = tightest_curvature_radius(space.ground.geod)
    if extent.shape[1] == 2:
        return math.degrees(metres / radius)
    radius = max(radius + min(extent[0, 2] * space.ground.height_unit_size, 0.0), 1.0)
    return math.degrees(arc(metres / radius, 1.0))


def _grown(boxes: Floats, degrees: float) -> Floats:
    """Return boxes of longitude and latitude that hold all within an angle of the ones given."""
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


def _with_slack(distance: float, coordinates: Floats) -> float:
    # This covers rounding, and on the spheroid a datum shift between PostGIS's degrees and ours.
    return 1.01 * distance + 4 * float(np.spacing(np.abs(coordinates).max()))


def with_reach(box: Box, reach: float, space: Space, lowest: float | None = None) -> Box:
    """Return a box that holds all within reach of one. `lowest` is a height, if those count."""
    corners = np.reshape(box, (2, 2))
    if not space.on_spheroid:
        return Box(
            *(corners + _with_slack(reach, corners) * np.array([[-1], [1]])).ravel().tolist()
        )
    heights = np.empty((2, 0))
    if lowest is not None:
        heights = np.full((2, 1), lowest - reach / space.ground.height_unit_size)
    degrees = _with_slack(_degrees_of(reach, space, np.hstack([corners, heights])), corners)
    return Box(*_grown(np.array([box]), degrees)[0].tolist())


def around_block(block: Box, degrees: float, whole: Box, space: Space) -> Region:
    """Return all within an angle of a block, in each turn of longitude that meets `whole`."""
    around = Box(*_grown(np.array([block]), degrees)[0].tolist())
    copies = (
        around._replace(west=around.west + turn, east=around.east + turn)
        for turn in (0, -360, 360, -720, 720)
    )
    boxes = [box for box in copies if box.west <= whole.east and box.east >= whole.west]
    return Region(block, boxes, 0.0, _cap(around, space))


def _cap(box: Box, space: Space) -> tuple[float, float, float]:
    """Return the longitude, latitude and radius in metres of a circle that covers a box."""
    geod = space.ground.geod
    south, north = max(box.south, -90.0), min(box.north, 90.0)
    if box.east - box.west > 180:
        pole, rim = (90.0, south) if south + north > 0 else (-90.0, north)
        return 0.0, pole, 1.02 * geod.inv(0, pole, 0, rim)[2] + 1
    # No wider than a hemisphere, a box is farthest from its middle at a corner.
    longitude, latitude = (box.west + box.east) / 2, (south + north) / 2
    metres = max(geod.inv(longitude, latitude, box.east, rim)[2] for rim in (south, north))
    return (longitude + 180) % 360 - 180, latitude, 1.02 * metres + 1
