"""Reads a source, in one block or in many, and finds its components."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.labels import Components
from pgdense.algorithms.seams import Seams
from pgdense.blocks import Region, plan_regions
from pgdense.clustering import Method, find_components
from pgdense.db.reader import Reader, Survey
from pgdense.db.session import Session, budget_bytes
from pgdense.db.source import Source, lookup_crs
from pgdense.errors import SourceError
from pgdense.kernels import Floats, Pool
from pgdense.progress import Progress
from pgdense.rows import Rows
from pgdense.space import Space, choose_space
from pgdense.units import Distance

BYTES_PER_ROW = 250  # the peak of reading and clustering a block, with room to spare
_MOST_ROWS = 12_000_000  # keeps what one statement returns far below PostgreSQL's 1 GB
_SAMPLE_PER_BLOCK = 500


class Scan(NamedTuple):
    rows: Rows  # all of them, in key order
    found: Components  # of the usable ones
    space: Space
    blocks: int
    null_geometries: int


def block_capacity(session: Session, memory: str) -> int:
    """The rows that one block may hold."""
    return min(budget_bytes(session, memory) // BYTES_PER_ROW, _MOST_ROWS)


@dataclass
class Scanner:
    session: Session
    source: Source
    reader: Reader
    method: Method
    eps: Distance
    heights: bool
    capacity: int
    pool: Pool
    progress: Progress

    def scan(self) -> Scan:
        reader = self.reader
        with self.progress.step("read"):
            if self.source.srid:  # a wrong unit need not wait for the rows
                self._space(None)
            may_fit = reader.estimate_count() <= 2 * self.capacity
            batch = reader.read_all(self.capacity) if may_fit else None
        if batch is None:
            return self._scan_in_blocks()
        with self.progress.step("cluster"):
            space = self._space(batch.rows.extent)
            found = self._cluster(batch.rows, space)
        return Scan(batch.rows, found, space, 1, batch.null_geometries)

    def _space(self, extent: Floats | None) -> Space:
        if self.reader.srid is None and extent is None:  # no row has a place, so no unit is wrong
            return Space(None, False, float(self.eps.amount), self.eps.unit or "coordinate unit")
        crs = lookup_crs(self.session, self.source.postgis, self.reader.srid or 0)
        return choose_space(
            self.eps, crs, extent, geography=self.source.geography, heights=self.heights
        )

    def _cluster(self, rows: Rows, space: Space) -> Components:
        usable = rows.where(rows.usable)
        groups = self.reader.groups.merged(usable.groups)
        return find_components(self.method, usable, groups, space, self.pool)

    def _scan_in_blocks(self) -> Scan:
        reader, seams, parts = self.reader, Seams(), []
        with self.progress.step("plan"):
            survey, space, regions = self._plan()
        for number, region in enumerate(regions, 1):
            detail = f"block {number} of {len(regions)}"
            with self.progress.step("read", detail):
                rows, owned, _ = reader.read_region(region)
            with self.progress.step("cluster", detail):
                seams.add(rows.keys[rows.usable], owned[rows.usable], self._cluster(rows, space))
                parts.append(rows.where(owned & rows.placed))
        null_geometries = 0
        if survey.placed < survey.rows or not regions:
            with self.progress.step("read"):
                rows, _, null_geometries = reader.read_unplaced()
                parts.append(rows)
        with self.progress.step("cluster"):
            rows = Rows.concatenate(parts)
            parts.clear()
            if len(rows) != survey.rows:
                raise SourceError(
                    f"range queries found {len(rows):,} rows of the {survey.rows:,} in the source",
                    "Its spatial index may be damaged: REINDEX it.",
                    "XX002",
                )
            rows = rows.take(np.argsort(rows.keys))
            reader.check_unique(rows)
            found = seams.join() if regions else self._cluster(rows, space)
        return Scan(rows, found, space, max(len(regions), 1), null_geometries)

    def _plan(self) -> tuple[Survey, Space, list[Region]]:
        reader = self.reader
        isolation = self.session.value("SELECT current_setting('transaction_isolation')")
        # Below repeatable read, each statement would see a snapshot of its own.
        if isolation.startswith("read ") or not reader.has_usable_index():
            reader.stage()
        survey = reader.survey()
        space = self._space(survey.extent)
        if survey.extent is None:
            return survey, space, []
        if space.on_spheroid and not space.ground.in_degrees:
            reader.locate_in_degrees()
            survey = reader.survey()
        if reader.staged:
            reader.build_index()
        assert survey.extent is not None
        blocks = math.ceil(survey.placed / self.capacity)
        sample = reader.sample(max(_SAMPLE_PER_BLOCK * blocks, 20_000) / survey.placed)
        reach = self.method.halo_in_eps * space.eps
        regions = plan_regions(sample, survey.placed, survey.extent, self.capacity, space, reach)
        return survey, space, regions
