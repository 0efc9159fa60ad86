"""An outline covers its members, so a row that misses the outline's box is not as it was."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyproj
import shapely

from pgdense.compute.kernels import Floats
from pgdense.spec.layers import Columns

_SLACK = 1e-7  # of a coordinate, as the source may have been reprojected and back


class OutlineBoxes:
    def __init__(self, clusters: Iterable[Columns], crs: pyproj.CRS | None) -> None:
        # The first box is for rows with no cluster, and no row is outside it.
        ids, boxes = [np.zeros(1, np.int64)], [np.full((1, 4), np.nan)]
        for batch in clusters:
            ids.append(batch["cluster_id"].filled(0))
            boxes.append(_boxes(batch["outline"]))
        self._ids, first = np.unique(np.concatenate(ids), return_index=True)
        self._boxes = np.concatenate(boxes)[first]
        self._boxes += _SLACK * np.maximum(np.abs(self._boxes), 1) * [-1, -1, 1, 1]
        # A longitude may be counted from 0 to 360, and its outline from -180 to 180.
        self._turns = (0, -360, 360) if crs and crs.is_geographic else (0,)

    def count_outside(
        self, ids: np.ma.MaskedArray[Any, Any], places: np.ma.MaskedArray[Any, Any]
    ) -> int:
        own = ids.filled(0)
        is_known = (own != 0) & np.isin(own, self._ids)
        west, south, east, north = self._boxes[np.searchsorted(self._ids, own[is_known])].T
        left, bottom, right, top = _boxes(places[is_known]).T
        beside = [(right + turn < west) | (left + turn > east) for turn in self._turns]
        return int(np.count_nonzero(np.all(beside, axis=0) | (top < south) | (bottom > north)))


def _boxes(wkb: np.ma.MaskedArray[Any, Any]) -> Floats:
    shapes = np.where(np.ma.getmaskarray(wkb), None, wkb.data)  # type: ignore[call-overload]
    return shapely.bounds(shapely.from_wkb(shapes, on_invalid="ignore"))
