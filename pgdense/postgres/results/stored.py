"""Read back what an earlier run stored."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pgdense.compute.kernels import Floats, Ints
from pgdense.errors import DamagedResultError, OutputError
from pgdense.postgres.catalog import Relation, same_key
from pgdense.postgres.packing import number, packed_floats, unpack
from pgdense.postgres.reading.row_query import key_aliases, select_to_join
from pgdense.postgres.reading.source import Source
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.session import callers_settings
from pgdense.spec.tables import FORMAT_VERSION


def why_not_replayable(existing: ExistingResult) -> OutputError | None:
    """Its source, filter and search path would run with our rights, so they must be ours."""
    if not existing.parts["run"].is_owned_outright:
        return OutputError(
            f"only the owner of {existing.parts['labels'].label} can run its stored parameters"
            " again",
            "Call as that role, or make a result of your own.",
            "42501",
        )
    return existing.record.refusal() if existing.record and not existing.is_owners_work else None


class StoredResult:
    def __init__(self, existing: ExistingResult) -> None:
        self.session, self.existing = existing.session, existing
        self.labels = existing.parts["labels"]
        if not existing.record or existing.record.values["format_version"] > FORMAT_VERSION:
            raise DamagedResultError(self.labels.label)
        self.record: Mapping[str, Any] = existing.record.values
        self.settings = callers_settings(self.record["settings"])

    def part(self, name: str) -> Relation:
        if relation := self.existing.parts.get(name):
            return relation
        raise DamagedResultError(self.labels.label)

    @property
    def srid(self) -> int:
        self.part("clusters")
        return self.existing.srid

    @property
    def valid_rows(self) -> int:
        return self.record["counts"]["rows"] - self.record["counts"]["skipped"]

    @property
    def last_cluster_id(self) -> int:
        """This is the highest id that any refresh has given."""
        return self.record["chosen"].get("last_cluster_id", self.record["counts"]["clusters"])

    def columns(self, part: str, names: list[str], rest: str) -> dict[str, Floats]:
        """Return columns as floats, with NaN for NULL. `rest` follows the table's name."""
        rows = f"(SELECT * FROM {self.part(part).only} {rest} OFFSET 0) AS rows"
        [found] = self.session.aggregate([packed_floats(*(f"{n}::float8" for n in names))], rows)
        return dict(zip(names, unpack(found, ">f8").reshape(-1, len(names)).T, strict=True))

    def sizes(self) -> tuple[Ints, Ints]:
        """Return the ids of the clusters, and how many rows each has."""
        found = self.columns("clusters", ["cluster_id", "size"], "WHERE cluster_id > 0")
        return found["cluster_id"].astype(np.int64), np.nan_to_num(found["size"]).astype(np.int64)

    def levels(self) -> dict[str, Floats]:
        """Return the `cluster_id`, `high` and `low` of the tree's nodes that became clusters."""
        return self.columns("tree", ["cluster_id", "high", "low"], "WHERE cluster_id > 0")

    def keys(self, table: str = "") -> str:
        """Return the labels' key as a select list of key_N."""
        key = self.labels.primary_key
        if len(key) != len(self.record["parameters"]["key"]):
            raise DamagedResultError(self.labels.label)
        return ", ".join(f"{table}{column.sql} AS key_{index}" for index, column in enumerate(key))

    def joined_to(self, source: Source, labels: str) -> str:
        """Return a join of `source` with a query of the labels that has their `keys`."""
        on = _same_keys(source)
        return f"({select_to_join(source)}) AS source JOIN ({labels}) AS labels ON {on}"

    def looked_up(self, source: Source, rows: str, labels: str) -> str:
        """Do as `joined_to` does for a few of its `rows`, one by one and in their order."""
        own = f"SELECT * FROM ({labels}) AS labels WHERE {_same_keys(source)} OFFSET 0"
        return f"({rows}) AS source, LATERAL ({own}) AS labels"

    def fitted_rows(self, columns: Sequence[str] = ()) -> str:
        """Return a query for each valid row's key_N, cluster, strength as a core, and `columns`."""
        if not set(columns) <= {column.name for column in self.labels.columns}:
            raise DamagedResultError(self.labels.label)
        labels, key = f"{self.labels.only} AS r", self.labels.primary_key
        cluster, strength = "r.cluster_id", "(r.role = 'core')::int::float8"
        # A threshold may have unlabelled a core.
        if shares := self.existing.parts.get("memberships"):
            same = same_key(key, (f"m.{c.sql}" for c in key), (f"r.{c.sql}" for c in key))
            labels += f" LEFT JOIN {shares.only} AS m ON {same} AND m.role = 'core'"
            # Cluster 0 marks a row that has links, though too weak for a label.
            least = number(self.record["parameters"]["min_membership"])
            weak = f"CASE WHEN r.membership < {least} THEN 0 END"
            cluster = f"coalesce(m.cluster_id, r.cluster_id, {weak})"
            strength = "coalesce(m.membership, 0)"
        return (
            f"SELECT {self.keys('r.')}, {cluster} AS cluster_id, {strength} AS strength"
            f"{''.join(f', r.{name}' for name in columns)} FROM {labels} WHERE r.role <> 'skipped'"
        )


def _same_keys(source: Source) -> str:
    own, old = ([f"{side}.{k}" for k in key_aliases(source)] for side in ("source", "labels"))
    return same_key(source.key, own, old)
