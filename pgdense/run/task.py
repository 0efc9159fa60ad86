"""A task is a request bound to the rows that it selects."""

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any

from pgdense.compute.kernels import Floats
from pgdense.compute.pool import Pool
from pgdense.compute.progress import Progress
from pgdense.compute.store import temporary_file
from pgdense.errors import SridChangedError
from pgdense.geometry.crs import Crs
from pgdense.geometry.space import Space, choose_space, recorded_space
from pgdense.postgres.reading.selection import Selection
from pgdense.postgres.reading.source import lookup_crs
from pgdense.postgres.results.stored import StoredResult
from pgdense.spec.request import Request


@dataclass(frozen=True)
class Task:
    selection: Selection
    request: Request
    pool: Pool
    resources: ExitStack  # for what must last until the result is written
    earlier: StoredResult | None = None  # if its run is repeated, so that its space holds
    keeps_ids: bool = False  # of that result's clusters
    stored: Mapping[str, Any] | None = None  # the columns of that result, for a recut
    predicts: bool = False  # whether there are new rows among those of that result
    extent: Floats | None = None  # of all the rows, if only some are read
    stored_rows: float = 0  # of the result that is written over
    _systems: dict[int, Crs | None] = field(default_factory=dict)  # by SRID

    @property
    def progress(self) -> Progress:
        return self.pool.progress

    @property
    def budget(self) -> int:
        return int(self.pool.budget.size)

    @property
    def heights(self) -> bool:
        """Points have three axes if asked, or in a geocentric system, where two give no place."""
        crs = None if self.selection.source.features else self.crs()
        return self.request.metric == "3d" or bool(crs and crs.geocentric)

    @property
    def needs_all_rows(self) -> bool:
        return self.predicts or self.request.halo == math.inf

    @property
    def bytes_per_row(self) -> int:
        return max(self.request.bytes_per_row, 500) if self.predicts else self.request.bytes_per_row

    def temporary_file(self) -> IO[bytes]:
        return self.resources.enter_context(temporary_file())

    def crs(self) -> Crs | None:
        selection, srid = self.selection, self.selection.srid or 0
        source = selection.source
        if srid not in self._systems:
            self._systems[srid] = lookup_crs(
                selection.session, source.postgis, srid, source.reference_systems
            )
        return self._systems[srid]

    def space(self, extent: Floats | None) -> Space:
        extent = extent if self.extent is None else self.extent
        radius, earlier, srid = self.request.radius, self.earlier, self.selection.srid
        geography = self.selection.source.geography
        if srid is None and extent is None:  # no row has a place, so no unit is wrong
            return Space(None, False, 0.0, (radius and radius.unit) or "coordinate unit")
        # A result with no rows never learned where they would lie.
        if not (earlier and earlier.valid_rows):
            return choose_space(
                radius, self.crs(), extent, geography=geography, heights=self.heights
            )
        if srid != earlier.srid:
            raise SridChangedError(srid, earlier.srid)
        crs = self.crs()
        if self.predicts and crs and crs.projected:  # new rows may lie where it is out of scale
            extent = None
        return recorded_space(earlier.record, radius, crs, extent, geography)
