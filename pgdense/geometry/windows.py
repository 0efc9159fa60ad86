"""A window is the box of the ground, or of the plane, within which all rows are read.

On the spheroid it is in degrees, and its longitudes may run past 180.
"""

from collections.abc import Callable

import numpy as np

from pgdense.compute.kernels import Flags, Floats
from pgdense.geometry.edge_paths import wrapped
from pgdense.geometry.regions import Box, Region, around_block
from pgdense.geometry.shapes import Shapes
from pgdense.geometry.space import Space

_SAMPLES = 9  # along each side of a box that is carried from one system to another
_HALF_TURN = 180
_EVERYWHERE = Box(-360.0, -90.0, 360.0, 90.0)


def boxes_of(places: Floats, shapes: Shapes | None, space: Space, middle: float) -> Floats:
    """Return each row's box, in the coordinates of a window whose longitude is about `middle`."""
    boxes = np.hstack([places[:, :2]] * 2)
    if shapes is not None and len(shapes.vertices):
        present = np.diff(shapes.starts) > 0
        firsts, ends = shapes.starts[:-1][present], (np.minimum, np.maximum)
        boxes[present] = np.hstack([end.reduceat(shapes.vertices, firsts) for end in ends])
    if not space.on_spheroid:
        return boxes
    boxes = in_degrees(boxes, space, are_points=shapes is None)
    centres = boxes[:, ::2].mean(axis=1, keepdims=True)
    boxes[:, ::2] += middle + wrapped(centres - middle) - centres
    return boxes


def in_degrees(boxes: Floats, space: Space, are_points: bool = False) -> Floats:
    """Return boxes of longitude and latitude that hold shapes with these boxes in the source."""
    crs = space.ground
    if are_points:
        return np.hstack([crs.to_lonlat(boxes[:, :2])] * 2)
    if not crs.in_degrees:
        return _carried(boxes, crs.to_lonlat)
    boxes = boxes.copy()
    if space.geography:  # a great circle bows towards the pole
        half_span = np.radians(np.minimum(boxes[:, 2] - boxes[:, 0], _HALF_TURN)) / 2
        bowed = np.degrees(np.arctan2(np.tan(np.radians(boxes[:, 1::2])).T, np.cos(half_span)))
        boxes[:, 1], boxes[:, 3] = np.fmin(boxes[:, 1], bowed[0]), np.fmax(boxes[:, 3], bowed[1])
    return boxes


def _carried(boxes: Floats, transform: Callable[[Floats], Floats]) -> Floats:
    """Return boxes round the images of boxes, with room for what lies between the samples."""
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, _SAMPLES)] * 2), axis=-1).reshape(-1, 2)
    samples = boxes[:, None, :2] + shares * (boxes[:, None, 2:] - boxes[:, None, :2])
    images = transform(samples.reshape(-1, 2)).reshape(samples.shape)
    low, high = images.min(axis=1), images.max(axis=1)
    with np.errstate(invalid="ignore"):  # off the map, they are infinite
        room = (high - low) / (_SAMPLES - 1)
        return np.hstack([low - room, high + room])


def envelope(boxes: Floats) -> Box:
    return Box(*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())


def meet(boxes: Floats, window: Box) -> Flags:
    return np.logical_and.reduce(
        np.hstack([boxes[:, :2] <= window[2:], boxes[:, 2:] >= window[:2]]).T
    )


def widened(window: Box, needed: Box) -> Box | None:
    """Return a window that holds what is needed, or None if this one does.

    It doubles towards each side that falls short, so that a long cluster takes few steps.
    """
    outward = np.array([-1, -1, 1, 1])
    reached, wanted = outward * window, outward * needed
    if not (is_short := ~(wanted <= reached)).any():
        return None
    step = max(window.east - window.west, window.north - window.south)
    return Box(
        *(outward * np.where(is_short, np.maximum(reached + step, wanted), reached)).tolist()
    )


def is_local(window: Box, space: Space) -> bool:
    """Return whether its longitudes tell east from west, as near a pole they do not."""
    is_narrow = not space.on_spheroid or window.east - window.west < _HALF_TURN
    return is_narrow and bool(np.isfinite(window).all())


def region_of(window: Box, space: Space) -> Region | None:
    """Return a window in the source's coordinates, unless part of it is off the source's map."""
    if not space.on_spheroid:
        return Region(window, [window], 0.0)
    window = window._replace(south=max(window.south, -90), north=min(window.north, 90))
    if space.ground.in_degrees:
        return around_block(window, 0.0, _EVERYWHERE, space)
    whole = _EVERYWHERE._replace(west=-_HALF_TURN, east=_HALF_TURN)
    parts = np.clip(around_block(window, 0.0, whole, space).boxes, whole[:2] * 2, whole[2:] * 2)
    boxes = _carried(parts, space.ground.from_lonlat)
    return (
        Region(window, [Box(*box) for box in boxes.tolist()], 0.0)
        if np.isfinite(boxes).all()
        else None
    )
