"""What a scan is given."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any

from pgdense.algorithms.methods import Method, halo_in_eps
from pgdense.compute.kernels import Floats
from pgdense.compute.pool import Pool
from pgdense.compute.progress import Progress
from pgdense.compute.store import temporary_file
from pgdense.errors import SridChangedError
from pgdense.geometry.crs import Crs
from pgdense.geometry.space import Space, choose_space, main_distance, recorded_space
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import lookup_crs


@dataclass(frozen=True)
class Task:
    selection: Selection
    arguments: Mapping[str, Any]
    method: Method
    budget: int  # bytes
    pool: Pool
    progress: Progress
    resources: ExitStack  # for what must last until the result is written
    holds_strays: bool = False  # new rows, which may lie where the result's plane is out of scale
    _systems: dict[int, Crs | None] = field(default_factory=dict)  # by SRID
    keeps_ids: bool = False  # of an earlier result's clusters

    @property
    def metric(self) -> str:
        return self.arguments.get("metric", "distance")

    @property
    def heights(self) -> bool:
        """Whether points have three axes. In a geocentric system, no two give a place."""
        crs = None if self.selection.source.features else self.crs()
        return self.metric == "3d" or bool(crs and crs.geocentric)

    @property
    def needs_all_rows(self) -> bool:
        return halo_in_eps(self.method) == math.inf

    def temporary_file(self) -> IO[bytes]:
        return self.resources.enter_context(temporary_file())

    def crs(self) -> Crs | None:
        selection, srid = self.selection, self.selection.srid or 0
        if srid not in self._systems:
            self._systems[srid] = lookup_crs(selection.session, selection.source.postgis, srid)
        return self._systems[srid]

    def space(self, extent: Floats | None) -> Space:
        eps, earlier = main_distance(self.arguments), self.arguments.get("earlier")
        geography = self.selection.source.geography
        if (
            self.selection.srid is None and extent is None
        ):  # no row has a place, so no unit is wrong
            return Space(None, False, 0.0, (eps and eps.unit) or "coordinate unit")
        # A result with no rows never learned where they would lie.
        if earlier and earlier["counts"]["rows"] > earlier["counts"]["skipped"]:
            if self.selection.srid != earlier["srid"]:
                raise SridChangedError(self.selection.srid, earlier["srid"])
            crs = self.crs()
            is_checked = not (self.holds_strays and crs and crs.projected)
            return recorded_space(earlier, eps, crs, extent if is_checked else None, geography)
        return choose_space(eps, self.crs(), extent, geography=geography, heights=self.heights)
