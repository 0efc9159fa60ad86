"""A call from Python returns a `Run`."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pgdense.api import pictures
from pgdense.spec.reports import describe_run
from pgdense.spec.tables import SCORES

if TYPE_CHECKING:
    import geopandas
    import sqlalchemy
    from matplotlib.figure import Figure

    from pgdense.postgres.connect import Database


class Run:
    """A run holds its figures, and leads to its tables."""

    def __init__(self, db: "Database", report: Mapping[str, Any]) -> None:
        self._db, self._report = db, report
        self.output: str = report["output"]
        self.algorithm: str = report["algorithm"]
        # After a dry run, this has the rows, blocks, index and bytes; the rest is empty.
        self.plan: dict[str, Any] | None = report.get("plan")
        self.parameters: dict[str, Any] = report.get("parameters", {})
        self.chosen: dict[str, Any] = report.get("chosen", {})
        self.space: str = report.get("space", "")
        self.counts: dict[str, int] = report.get("counts", {})
        self.skipped: dict[str, int] = report.get("skipped", {})
        self.changed: dict[str, int] = report.get("changes", {})  # clusters, by kind of change
        self.candidate_pairs: int = report.get("candidate_pairs", 0)
        self.exact_distances: int = report.get("exact_distances", 0)
        self.timings: dict[str, float] = report.get("timings", {})
        self.hints: list[str] = report.get("hints", [])
        self.scores: dict[str, float | None] = {
            s.name: report[s.name] for s in SCORES if s.name in report
        }

    def __repr__(self) -> str:
        return "<Run " + "\n     ".join(describe_run(self._report)) + ">"

    @cached_property
    def _tables(self) -> dict[str, "sqlalchemy.Table"]:
        from pgdense.postgres.results.tables import as_sqlalchemy

        return as_sqlalchemy(self._report.get("tables", {}))

    @property
    def labels(self) -> "sqlalchemy.Table":
        """OUTPUT has one row for each source row."""
        return self._tables["labels"]

    @property
    def clusters(self) -> "sqlalchemy.Table":
        """OUTPUT_clusters has one row for each cluster."""
        return self._tables["clusters"]

    @property
    def record(self) -> "sqlalchemy.Table":
        """OUTPUT_run says how the result was made."""
        return self._tables["run"]

    @property
    def tree(self) -> "sqlalchemy.Table | None":
        """OUTPUT_tree exists if the algorithm nests its clusters."""
        return self._tables.get("tree")

    @property
    def memberships(self) -> "sqlalchemy.Table | None":
        """OUTPUT_memberships exists if the algorithm is fuzzy."""
        return self._tables.get("memberships")

    @property
    def changes(self) -> "sqlalchemy.Table | None":
        """OUTPUT_changes exists after a refresh."""
        return self._tables.get("changes")

    def to_geopandas(
        self, table: Literal["clusters", "labels"] = "clusters"
    ) -> "geopandas.GeoDataFrame":
        """Return the clusters with their outlines, or the labels with the source's geometry."""
        from pgdense.postgres.results.tables import as_geopandas

        return as_geopandas(self._db, self._report, table)

    def plot(self, kind: str | None = None, to: str | PathLike[str] | None = None) -> "Figure":
        """Draw the result, as `pgdense.plot` does."""
        return pictures.plot(self._db, self.output, kind=kind, to=to)

    def report(self, to: str | PathLike[str]) -> Path:
        """Write the report, as `pgdense.report` does."""
        return pictures.report(self._db, self.output, to=to)
