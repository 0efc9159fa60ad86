"""GEOS unites lines and polygons. That needs no kernels, so another process can do it."""

from typing import Any

import shapely

from pgdense.compute import killable

QUARTER_SEGMENTS = 4  # the chords in a quarter of a circle

_SECONDS_TO_BUFFER_A_VERTEX = 35e-6
_SECONDS_TO_UNITE_A_VERTEX = 10e-6


def union_of_buffers(parts: Any, radius: float) -> Any:
    seconds = _SECONDS_TO_BUFFER_A_VERTEX * shapely.get_num_coordinates(parts).sum()
    return killable.call(seconds, _union_of_buffers, shapely.geometrycollections(parts), radius)


def covering_union(areas: Any, rounding: float) -> Any:
    """Return a union that is grown by the rounding of its own corners."""
    if len(areas) == 1:
        return areas[0]
    seconds = _SECONDS_TO_UNITE_A_VERTEX * shapely.get_num_coordinates(areas).sum()
    return killable.call(seconds, _covering_union, shapely.geometrycollections(areas), rounding)


def _union_of_buffers(collection: Any, radius: float) -> Any:
    parts = shapely.make_valid(shapely.get_parts(collection))
    return shapely.union_all(shapely.buffer(parts, radius, quad_segs=QUARTER_SEGMENTS))


def _covering_union(collection: Any, rounding: float) -> Any:
    return shapely.buffer(shapely.union_all(collection), rounding, join_style="mitre")
