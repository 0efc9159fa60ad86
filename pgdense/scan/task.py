"""What a scan is given, and what it gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pgdense.algorithms.labels import Components
from pgdense.clustering import Method
from pgdense.crs import Crs
from pgdense.db.selection import Selection
from pgdense.db.source import lookup_crs
from pgdense.kernels import Floats, Pool
from pgdense.neighbours.shapes import Shapes
from pgdense.progress import Progress
from pgdense.rows import Rows
from pgdense.space import Space, choose_space


class Scan(NamedTuple):
    rows: Rows  # all of them, in key order
    found: Components  # of the usable ones
    space: Space
    blocks: int
    null_geometries: int
    shapes: Shapes | None = None
    features: Floats | None = None


@dataclass(frozen=True)
class Task:
    selection: Selection
    arguments: Mapping[str, Any]
    method: Method
    budget: int  # bytes
    pool: Pool
    progress: Progress

    @property
    def metric(self) -> str:
        return self.arguments.get("metric", "distance")

    @property
    def heights(self) -> bool:
        return self.metric == "3d"

    def crs(self) -> Crs | None:
        selection = self.selection
        return lookup_crs(selection.session, selection.source.postgis, selection.srid or 0)

    def space(self, extent: Floats | None) -> Space:
        eps, selection = self.arguments["eps"], self.selection
        if selection.srid is None and extent is None:  # no row has a place, so no unit is wrong
            return Space(None, False, float(eps.amount), eps.unit or "coordinate unit")
        geography = selection.source.geography
        return choose_space(eps, self.crs(), extent, geography=geography, heights=self.heights)
