"""Reads back what an earlier run stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgdense.db.catalog import Relation, require_relation
from pgdense.db.reading.selection import Selection, key_order, number, packed, packed_floats, unpack
from pgdense.db.reading.source import INTEGER_BYTES
from pgdense.db.results.layout import FORMAT_VERSION, key_valued
from pgdense.db.results.output import Output, srid_of
from pgdense.db.session import CALLER_SETTINGS, Session, identifier, select_list
from pgdense.errors import OutputError
from pgdense.kernels import Ints


class StoredResult:
    """No other run can change it until the transaction ends."""

    def __init__(self, session: Session, text: str, owner_only: bool = True) -> None:
        self._session, named = session, require_relation(session, text)
        self._output = Output(session, named.schema, named.name)
        labels, run = map(self._output.existing, ("labels", "run"))
        if not (labels and run):
            raise OutputError(
                f"{text} is not a pgdense result", "Give the name that was used as output.", "42809"
            )
        self.labels = labels
        # Its owner can edit the stored filter, which would then run with our rights.
        owns = "SELECT pg_get_userbyid(relowner) = current_user FROM pg_class WHERE oid = $1::oid"
        self.is_ours = session.value(owns, str(run.oid))
        if owner_only and not self.is_ours:
            raise OutputError(
                f"only the owner of {text} can run its stored parameters again",
                "Call as that role, or make a result of your own.",
                "42501",
            )
        records = session.records(f"SELECT * FROM {run.sql}")
        if len(records) != 1 or records[0]["format_version"] > FORMAT_VERSION:
            raise self._damaged()
        self.record: Mapping[str, Any] = records[0]
        self.settings = {name: self.record["settings"][name] for name in CALLER_SETTINGS}

    def part(self, name: str) -> Relation:
        if relation := self._output.existing(name):
            return relation
        raise self._damaged()

    @property
    def srid(self) -> int:
        return srid_of(self.part("clusters"))

    @property
    def last_cluster_id(self) -> int:
        """The highest that any refresh has dealt."""
        return self.record["chosen"].get("last_cluster_id", self.record["counts"]["clusters"])

    def sizes(self) -> tuple[Ints, Ints]:
        """The ids that the labels have, in order, and how many rows have each."""
        columns = self._session.query(
            f"SELECT {select_list(map(_integers, ('cluster_id', 'size')))} FROM ("
            f" SELECT cluster_id, count(*) AS size FROM {self.labels.sql} WHERE cluster_id > 0"
            " GROUP BY 1 ORDER BY 1) AS sizes"
        )[0]
        ids, sizes = (unpack(column, ">i8") for column in columns)
        return ids, sizes

    def clusters_of(self, selection: Selection, keys: Ints) -> Ints:
        """The stored cluster of each of a selection's sorted keys, or 0."""
        rows = f"(SELECT {self.keys()}, cluster_id FROM {self.labels.sql}) AS labels"
        rank, pairs = "key_0", zip(self.labels.primary_key, selection.source.key, strict=True)
        if any(a.base != b.base and not {a.base, b.base} <= INTEGER_BYTES.keys() for a, b in pairs):
            raise OutputError(
                f"the source's key has another type now than in {self.labels.label}",
                "Alter the result's key to match, or run its algorithm again, with replace.",
            )
        if not selection.source.integer_key:
            rows, rank = f"{rows} JOIN {selection.sql} USING ({selection.keys})", "rank"
        columns = self._session.query(
            f"SELECT {select_list(map(_integers, (rank, 'cluster_id')))} FROM {rows}"
            f" WHERE cluster_id > 0 AND {rank} BETWEEN {keys[0]} AND {keys[-1]}"
        )[0]
        stored_keys, ids = (unpack(column, ">i8") for column in columns)
        clusters, positions = np.zeros(len(keys), np.int64), np.searchsorted(keys, stored_keys)
        is_there = keys[positions] == stored_keys
        clusters[positions[is_there]] = ids[is_there]
        return clusters

    def keys(self, table: str = "") -> str:
        """The labels' key as a select list of key_N."""
        key = self.labels.primary_key
        if len(key) != len(self.record["parameters"]["key"]):
            raise self._damaged()
        return ", ".join(f"{table}{column.sql} AS key_{index}" for index, column in enumerate(key))

    def standing(self) -> str:
        """A query for the key_N of each row that took part, its cluster, and its core strength."""
        labels = f"{self.labels.sql} AS r"
        cluster, strength = "r.cluster_id", "(r.role = 'core')::int::float8"
        if shares := self._output.existing("memberships"):  # a threshold may have unlabelled a core
            same = " AND ".join(f"m.{c.sql} = r.{c.sql}" for c in self.labels.primary_key)
            labels += f" LEFT JOIN {shares.sql} AS m ON {same} AND m.role = 'core'"
            # Cluster 0 marks a row that has ties, though too weak for a label.
            least = number(self.record["parameters"]["min_membership"])
            weak = f"CASE WHEN r.membership < {least} THEN 0 END"
            cluster = f"coalesce(m.cluster_id, r.cluster_id, {weak})"
            strength = "coalesce(m.membership, 0)"
        return (
            f"SELECT {self.keys('r.')}, {cluster} AS cluster_id, {strength} AS strength"
            f" FROM {labels} WHERE r.role <> 'skipped'"
        )

    def _damaged(self) -> OutputError:
        return OutputError(
            f"{self.labels.label} has been edited, or is from a later release",
            "Run its algorithm again, with replace.",
        )

    def _read(self, aggregates: list[str], more: str = "", join: str = "") -> tuple[Any, ...]:
        key = self.labels.primary_key
        order = key_order([f"r.{column.sql}" for column in key], key)
        return self._session.query(
            f"SELECT {select_list(aggregates)} FROM (SELECT r.*{more} FROM {self.labels.sql} AS r"
            f" {join} WHERE r.role <> 'skipped' ORDER BY {order} OFFSET 0) AS stored"
        )[0]

    def ordering(self) -> dict[str, Any]:
        """OPTICS's columns, in key order. They are checked, since kernels will trust them."""
        key, names = self.labels.primary_key, self.record["parameters"]["key"]
        pairs = zip(key, key_valued("predecessor", names), strict=True)
        same = " AND ".join(f"p.{column.sql} = r.{identifier(name)}" for column, name in pairs)
        ordering, earlier, reachability, core_distance = self._read(
            [
                *map(_integers, ("ordering", "pgdense_earlier")),
                *map(_floats, ("reachability", "core_distance")),
            ],
            ", p.ordering AS pgdense_earlier",
            f"LEFT JOIN {self.labels.sql} AS p ON {same} AND p.role <> 'skipped'",
        )
        ordering = unpack(ordering, ">i8")
        visited = np.argsort(ordering)
        if not np.array_equal(ordering[visited], np.arange(len(ordering)) + 1):
            raise self._damaged()
        return {
            "ordering": ordering,
            "reachability": unpack(reachability, ">f8"),
            "core_distance": unpack(core_distance, ">f8"),
            "predecessor": np.append(-1, visited)[unpack(earlier, ">i8")],
        }

    def hierarchy(self) -> dict[str, Any]:
        links, levels = self._read([_integers("link"), _floats("link_level")])
        links, levels = unpack(links, ">i8"), unpack(levels, ">f8")
        if not ((links >= 0) & (links <= np.arange(len(links))) & (levels >= 0)).all():
            raise self._damaged()
        return {"link": links, "link_level": levels}


def _integers(column: str) -> str:
    return packed(f"int8send(coalesce({column}, 0))")


def _floats(column: str) -> str:
    return packed_floats(f"coalesce({column}, 'Infinity')")
