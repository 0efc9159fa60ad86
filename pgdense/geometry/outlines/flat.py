"""An outline is drawn on a plane. That needs no kernels, so another process can do it."""

from typing import Any

import numpy as np
import shapely

from pgdense.compute import killable

_SECONDS_PER_VERTEX = {"convex": 0.0, "concave": 11e-6, "dissolve": 35e-6}


def draw_flat(shape: Any, style: str, eps: float, margin: float) -> Any:
    seconds = _SECONDS_PER_VERTEX[style] * shapely.get_num_coordinates(shape)
    return killable.call(seconds, _draw, shape, style, eps, margin)


def _draw(shape: Any, style: str, eps: float, margin: float) -> Any:
    if style == "dissolve":
        parts = shapely.make_valid(shapely.get_parts(shape))
        return shapely.union_all(shapely.buffer(parts, max(eps / 2, margin), quad_segs=4))
    hull = shape.convex_hull
    if style == "concave" and hull.area > margin * hull.length:
        # Bays wider than two eps are cut out. GEOS takes that as a share of the Delaunay edges.
        ends = shapely.get_coordinates(shapely.delaunay_triangles(shape, only_edges=True))
        edges = np.hypot(*(ends[::2] - ends[1::2]).T)
        share = (2 * eps - edges.min()) / max(np.ptp(edges), margin)
        hull = shapely.concave_hull(shape, min(max(share, 0), 1))
    return hull if hull.area else hull.buffer(margin, cap_style="square")
