"""What a scan is given, and what it gives."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple

from pgdense.algorithms.labels import Components
from pgdense.algorithms.methods import Method, bytes_per_row, halo_in_eps
from pgdense.crs import Crs
from pgdense.db.selection import Selection
from pgdense.db.source import lookup_crs
from pgdense.errors import ParameterError, SourceChangedError
from pgdense.kernels import Floats, Pool
from pgdense.neighbours.shapes import Shapes
from pgdense.parameters.units import DEGREES, Distance
from pgdense.progress import Progress
from pgdense.rows import Rows
from pgdense.space import Space, choose_space, main_distance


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

    @property
    def needs_all_rows(self) -> bool:
        return halo_in_eps(self.method) == math.inf

    def check_memory(self) -> None:
        if not self.needs_all_rows:
            return
        rows = self.selection.count()
        if (needed := rows * bytes_per_row(self.method)) > self.budget:
            raise ParameterError(
                f"this method needs all {rows:,} rows in memory at once,"
                f" about {needed / 2**20:,.1f} MB,"
                f" and memory is {self.arguments['memory']}",
                f"Set memory to '{needed // 2**20 + 1} MB', or choose fewer rows with a filter.",
                "53200",
            )

    def crs(self) -> Crs | None:
        selection = self.selection
        return lookup_crs(selection.session, selection.source.postgis, selection.srid or 0)

    def space(self, extent: Floats | None) -> Space:
        eps, selection = main_distance(self.arguments), self.selection
        if selection.srid is None and extent is None:  # no row has a place, so no unit is wrong
            return Space(None, False, 0.0, (eps and eps.unit) or "coordinate unit")
        earlier = self.arguments.get("earlier")
        if not earlier:
            return self._space_for(eps, extent)
        # A recut keeps the space and the unit of its result, however the new eps is written.
        units = {"spheroid": "m", "degree": DEGREES}
        unit = units.get(earlier["space"]) or units.get(earlier["unit"])
        space = replace(self._space_for(Distance(Decimal(0), unit), extent), unit=earlier["unit"])
        if extent is None:
            return space
        if space.name != earlier["space"]:
            raise SourceChangedError
        return replace(space, eps=space.measure("eps", eps)) if eps else space

    def _space_for(self, eps: Distance | None, extent: Floats | None) -> Space:
        geography = self.selection.source.geography
        return choose_space(eps, self.crs(), extent, geography=geography, heights=self.heights)
