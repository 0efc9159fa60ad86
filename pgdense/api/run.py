"""What a call from Python returns."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pgdense.api import pictures

if TYPE_CHECKING:
    import geopandas
    import sqlalchemy
    from matplotlib.figure import Figure

    from pgdense.postgres.connect import Database


_SPACES = {"plane": "on the plane", "spheroid": "on the spheroid", "features": "by features"}
_SCORES = ("partition_coefficient", "fuzzy_performance_index")


class Run:
    """A finished run: its figures, and the way to its tables."""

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
        self.scores: dict[str, float | None] = {n: report[n] for n in _SCORES if n in report}

    def __repr__(self) -> str:
        return "<Run " + "\n     ".join(describe(self._report)) + ">"

    @cached_property
    def _tables(self) -> dict[str, "sqlalchemy.Table"]:
        from pgdense.postgres.results.tables import as_sqlalchemy

        return as_sqlalchemy(self._report.get("tables", {}))

    @property
    def labels(self) -> "sqlalchemy.Table":
        """OUTPUT: one row for each source row."""
        return self._tables["labels"]

    @property
    def clusters(self) -> "sqlalchemy.Table":
        """OUTPUT_clusters: one row for each cluster."""
        return self._tables["clusters"]

    @property
    def record(self) -> "sqlalchemy.Table":
        """OUTPUT_run: how the result was made."""
        return self._tables["run"]

    @property
    def tree(self) -> "sqlalchemy.Table | None":
        """OUTPUT_tree, if the algorithm nests its clusters."""
        return self._tables.get("tree")

    @property
    def memberships(self) -> "sqlalchemy.Table | None":
        """OUTPUT_memberships, if the algorithm is fuzzy."""
        return self._tables.get("memberships")

    @property
    def changes(self) -> "sqlalchemy.Table | None":
        """OUTPUT_changes, after a refresh."""
        return self._tables.get("changes")

    def to_geopandas(
        self, table: Literal["clusters", "labels"] = "clusters"
    ) -> "geopandas.GeoDataFrame":
        """The clusters with their outlines, or the labels with the source's geometry."""
        from pgdense.postgres.results.tables import as_geopandas

        return as_geopandas(self._db, self._report, table)

    def plot(self, kind: str | None = None, to: str | PathLike[str] | None = None) -> "Figure":
        """As `pgdense.plot`."""
        return pictures.plot(self._db, self.output, kind=kind, to=to)

    def report(self, to: str | PathLike[str]) -> Path:
        """As `pgdense.report`."""
        return pictures.report(self._db, self.output, to=to)


def describe(report: Mapping[str, Any]) -> list[str]:
    """A report in a few lines, the same in Python, the CLI and SQL."""
    if "dropped" in report:
        return [f"Dropped {', '.join(report['dropped'])}."]
    if "suggestions" in report:
        lines = [
            f"eps {each['eps']:g} {each['unit']}: {_counted(each['clusters'], 'cluster')},"
            f" {each['noise_share']:.0%} noise, {each['largest_share']:.0%} in the largest"
            + " (the knee of the curve)"
            * each["knee"]
            for each in report["suggestions"]
        ]
        return [*lines, *report["hints"]] or ["No row has min_points neighbours at any eps."]
    if plan := report.get("plan"):
        return [
            f"{report['output']} would read {_counted(plan['rows'], 'row')} in"
            f" {_counted(plan['blocks'], 'block')}.",
            f"Spatial index: {plan['index']}.",
            f"Expected memory: {plan['memory'] / 2**20:,.0f} MB above an idle process.",
        ]
    counts, chosen = report["counts"], report["chosen"]
    return [
        f"{report['output']}: {_counted(counts['clusters'], 'cluster')} in"
        f" {_counted(counts['rows'], 'row')} ({counts['core']:,} core, {counts['border']:,} border,"
        f" {counts['noise']:,} noise) {_SPACES[report['space']]},"
        f" in {report['timings']['total']:.2f} s",
        *(f"Skipped {_counted(n, 'row')}: {reason}." for reason, n in report["skipped"].items()),
        *([_choice(chosen, report["unit"])] if chosen.get("eps", []) != [] else []),
        *([_changes(report["changes"])] if "changes" in report else []),
        *report["hints"],
    ]


def _choice(chosen: Mapping[str, Any], unit: str) -> str:
    levels = chosen["eps"] if isinstance(chosen["eps"], list) else [chosen["eps"]]
    listed = ", ".join(f"{eps:g}" for eps in levels[:8]) + ", ..." * (len(levels) > 8)
    return f"Chose eps {listed} {unit} and min_points {chosen['min_points']}."


def _changes(counts: Mapping[str, int]) -> str:
    listed = ", ".join(f"{count:,} {change}" for change, count in counts.items() if count)
    return f"Clusters: {listed or 'no change'}."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
