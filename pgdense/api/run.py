"""What a call from Python returns."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import geopandas
    import sqlalchemy

    from pgdense.db.connect import Database


_SPACES = {"plane": "on the plane", "spheroid": "on the spheroid", "features": "by features"}
_SCORES = ("partition_coefficient", "fuzzy_performance_index")


class Run:
    """A finished run: its figures, and the way to its tables."""

    def __init__(self, db: "Database", report: Mapping[str, Any]) -> None:
        self._db, self._report = db, report
        self.output: str = report["output"]
        self.algorithm: str = report["algorithm"]
        self.parameters: dict[str, Any] = report["parameters"]
        self.chosen: dict[str, Any] = report["chosen"]
        self.space: str = report["space"]
        self.counts: dict[str, int] = report["counts"]
        self.skipped: dict[str, int] = report["skipped"]
        self.candidate_pairs: int = report["candidate_pairs"]
        self.exact_distances: int = report["exact_distances"]
        self.timings: dict[str, float] = report["timings"]
        self.hints: list[str] = report["hints"]
        self.scores: dict[str, float | None] = {n: report[n] for n in _SCORES if n in report}

    def __repr__(self) -> str:
        return "<Run " + "\n     ".join(describe(self._report)) + ">"

    @cached_property
    def _tables(self) -> dict[str, "sqlalchemy.Table"]:
        from pgdense.db.tables import as_sqlalchemy

        return as_sqlalchemy(self._report["tables"])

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

    def to_geopandas(
        self, table: Literal["clusters", "labels"] = "clusters"
    ) -> "geopandas.GeoDataFrame":
        """The clusters with their outlines, or the labels with the source's geometry."""
        from pgdense.db.tables import as_geopandas

        return as_geopandas(self._db, self._report, table)


def describe(report: Mapping[str, Any]) -> list[str]:
    """A report in a few lines, the same in Python, the CLI and SQL."""
    if "dropped" in report:
        return [f"Dropped {', '.join(report['dropped'])}."]
    if "suggestions" in report:
        return [
            f"eps {each['eps']:g} {each['unit']}: {_counted(each['clusters'], 'cluster')},"
            f" {each['noise_share']:.0%} noise, {each['largest_share']:.0%} in the largest"
            + " (the knee of the curve)"
            * each["knee"]
            for each in report["suggestions"]
        ] or ["No row has min_points neighbours at any eps."]
    counts, chosen = report["counts"], report["chosen"]
    return [
        f"{report['output']}: {_counted(counts['clusters'], 'cluster')} in"
        f" {_counted(counts['rows'], 'row')} ({counts['core']:,} core, {counts['border']:,} border,"
        f" {counts['noise']:,} noise) {_SPACES[report['space']]},"
        f" in {report['timings']['total']:.2f} s",
        *(f"Skipped {_counted(n, 'row')}: {reason}." for reason, n in report["skipped"].items()),
        *([_choice(chosen, report["unit"])] if chosen.get("eps", []) != [] else []),
        *report["hints"],
    ]


def _choice(chosen: Mapping[str, Any], unit: str) -> str:
    levels = chosen["eps"] if isinstance(chosen["eps"], list) else [chosen["eps"]]
    listed = ", ".join(f"{eps:g}" for eps in levels[:8]) + ", ..." * (len(levels) > 8)
    return f"Chose eps {listed} {unit} and min_points {chosen['min_points']}."


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
