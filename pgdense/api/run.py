"""A call from Python returns a `Run`."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pgdense.api import notebook, pictures
from pgdense.api.exporting import export_and_warn
from pgdense.errors import OutputError, ParameterError, PgdenseError
from pgdense.files.destination import Destination
from pgdense.spec.layers import Columns, check_table
from pgdense.spec.reports import describe_run
from pgdense.spec.tables import SCORES

if TYPE_CHECKING:
    import geopandas
    import sqlalchemy
    from matplotlib.figure import Figure

    from pgdense.postgres.connect import Database
    from pgdense.postgres.results.layers import HeldLayers, Layers

Answer = TypeVar("Answer")


class Run:
    """A run holds its figures, and leads to its tables. With no output, it holds those too."""

    def __init__(self, db: "Database", report: Mapping[str, Any]) -> None:
        self._db, self._report = db, report
        self.output: str | None = report["output"]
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

    def _repr_html_(self) -> str:
        largest: Columns = {}
        if "clusters" in self._report.get("tables", ()):
            with suppress(PgdenseError):  # the result may be gone, or in use
                largest = self._read(
                    lambda layers: layers.largest_clusters(notebook.SHOWN_CLUSTERS),
                    lock_timeout="1s",
                )
        summary = describe_run(self._report)
        return notebook.as_html(self.algorithm, summary, largest, self.counts.get("clusters", 0))

    @property
    def _result(self) -> "str | HeldLayers":
        if self.plan:
            raise OutputError("a dry run has no result", "Run again without dry_run.")
        return self.output or self._report["held"]

    def _stored(self, wanted: str) -> str:
        if not isinstance(name := self._result, str):
            raise OutputError(
                f"{wanted} needs a stored result, and this run had no output",
                "Use to_numpy, to_geopandas or export, or run again with an output.",
            )
        return name

    def _read(self, read: "Callable[[Layers], Answer]", **settings: str) -> Answer:
        from pgdense.api.layers import with_layers

        return with_layers(self._db, self._result, read, **settings)

    @cached_property
    def _tables(self) -> dict[str, "sqlalchemy.Table"]:
        from pgdense.postgres.results.tables import as_sqlalchemy

        self._stored("a SQLAlchemy table")
        return as_sqlalchemy(self._report["tables"])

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

    def to_numpy(self, table: str = "labels") -> Columns:
        """Return a table's columns in the order of its key. NULL is masked, and geometry is WKB."""
        from pgdense.postgres.results.tables import as_numpy

        return self._read(lambda layers: as_numpy(layers.table(table)))

    def to_geopandas(
        self, table: Literal["clusters", "labels"] = "clusters"
    ) -> "geopandas.GeoDataFrame":
        """Return the clusters with their outlines, or the labels with the source's geometry."""
        from pgdense.postgres.results.tables import as_geopandas

        if not find_spec("geopandas"):
            raise PgdenseError(
                "to_geopandas needs GeoPandas", "Install it with: pip install geopandas"
            )

        def read(layers: "Layers") -> tuple["geopandas.GeoDataFrame", list[str]]:
            check_table(table, [part for part in layers.parts if part in ("clusters", "labels")])
            if table == "labels" and not layers.has_geometry:
                raise ParameterError(
                    "the source has no geometry to put with the labels", "Use to_numpy."
                )
            return as_geopandas(layers.layer(table)), layers.notes

        frame, notes = self._read(read)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return frame

    def export(
        self, to: str | PathLike[str], *, table: str | None = None, replace: bool = False
    ) -> Path:
        """Save the result as a file, as `pgdense.export` does."""
        return export_and_warn(self._db, self._result, Destination(to, table, replace))

    def plot(self, kind: str | None = None, to: str | PathLike[str] | None = None) -> "Figure":
        """Draw the result, as `pgdense.plot` does."""
        return pictures.plot(self._db, self._stored("plot"), kind=kind, to=to)

    def report(self, to: str | PathLike[str]) -> Path:
        """Write the report, as `pgdense.report` does."""
        return pictures.report(self._db, self._stored("report"), to=to)
