"""Reads back what an earlier run stored."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.errors import OutputError
from pgdense.postgres.catalog import Relation, require_relation, same_key
from pgdense.postgres.packing import key_order, number, packed, packed_floats, unpack
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.layout import FORMAT_VERSION, key_valued
from pgdense.postgres.session import Session, callers_settings, identifier, select_list

_ROWS_PER_READ = 12_000_000  # keeps what one statement returns far below PostgreSQL's 1 GB


def find_result(session: Session, text: str, for_writing: bool) -> ExistingResult:
    named = require_relation(session, text)
    existing = ExistingResult(session, named.schema, named.name, for_writing)
    if not {"labels", "run"} <= existing.parts.keys():
        raise OutputError(
            f"{text} is not a pgdense result", "Give the name that was used as output.", "42809"
        )
    return existing


def why_not_replayable(existing: ExistingResult) -> OutputError | None:
    """Its source, filter and search path would run with our rights, so they must be ours."""
    owns = "SELECT pg_get_userbyid(relowner) = current_user FROM pg_class WHERE oid = $1::oid"
    if not existing.session.value(owns, str(existing.parts["run"].oid)):
        return OutputError(
            f"only the owner of {existing.parts['labels'].label} can run its stored parameters"
            " again",
            "Call as that role, or make a result of your own.",
            "42501",
        )
    return existing.record.refusal() if existing.record and not existing.is_owners_work else None


class StoredResult:
    def __init__(self, existing: ExistingResult) -> None:
        self._session, self.existing = existing.session, existing
        self.labels = existing.parts["labels"]
        if not existing.record or existing.record.values["format_version"] > FORMAT_VERSION:
            raise self._damaged()
        self.record: Mapping[str, Any] = existing.record.values
        self.settings = callers_settings(self.record["settings"])

    def part(self, name: str) -> Relation:
        if relation := self.existing.parts.get(name):
            return relation
        raise self._damaged()

    @property
    def srid(self) -> int:
        self.part("clusters")
        return self.existing.srid

    @property
    def has_valid_rows(self) -> bool:
        return self.record["counts"]["rows"] > self.record["counts"]["skipped"]

    @property
    def last_cluster_id(self) -> int:
        """The highest that any refresh has dealt."""
        return self.record["chosen"].get("last_cluster_id", self.record["counts"]["clusters"])

    def sizes(self) -> tuple[Ints, Ints]:
        """The ids of the clusters, and how many rows each has."""
        columns = self._session.query(
            f"SELECT {select_list(map(_integers, ('cluster_id', 'size')))}"
            f" FROM {self.part('clusters').only} WHERE cluster_id > 0"
        )[0]
        ids, sizes = (unpack(column, ">i8") for column in columns)
        return ids, sizes

    def keys(self, table: str = "") -> str:
        """The labels' key as a select list of key_N."""
        key = self.labels.primary_key
        if len(key) != len(self.record["parameters"]["key"]):
            raise self._damaged()
        return ", ".join(f"{table}{column.sql} AS key_{index}" for index, column in enumerate(key))

    def standing(self) -> str:
        """A query for the key_N of each row that took part, its cluster, and its core strength."""
        labels, key = f"{self.labels.only} AS r", self.labels.primary_key
        cluster, strength = "r.cluster_id", "(r.role = 'core')::int::float8"
        # A threshold may have unlabelled a core.
        if shares := self.existing.parts.get("memberships"):
            same = same_key(key, (f"m.{c.sql}" for c in key), (f"r.{c.sql}" for c in key))
            labels += f" LEFT JOIN {shares.only} AS m ON {same} AND m.role = 'core'"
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

    def _read(self, aggregates: list[str], more: str = "", join: str = "") -> list[bytes]:
        key, pages = self.labels.primary_key, []
        order = key_order([f"r.{column.sql}" for column in key], key)
        for offset in count(0, _ROWS_PER_READ):
            rows, *page = self._session.query(
                f"SELECT {select_list(['count(*)', *aggregates])} FROM (SELECT r.*{more}"
                f" FROM {self.labels.only} AS r {join} WHERE r.role <> 'skipped'"
                f" ORDER BY {order} LIMIT {_ROWS_PER_READ} OFFSET {offset}) AS stored"
            )[0]
            pages.append(page)
            if rows < _ROWS_PER_READ:
                break
        return [b"".join(filter(None, column)) for column in zip(*pages, strict=True)]

    def ordering(self) -> dict[str, Any]:
        """OPTICS's columns, in key order. They are checked, since kernels will trust them."""
        key, names = self.labels.primary_key, self.record["parameters"]["key"]
        predecessor = (f"r.{identifier(name)}" for name in key_valued("predecessor", names))
        same = same_key(key, (f"p.{column.sql}" for column in key), predecessor)
        positions, earlier, reachability, core_distance = self._read(
            [
                *map(_integers, ("ordering", "pgdense_earlier")),
                *map(_floats, ("reachability", "core_distance")),
            ],
            ", p.ordering AS pgdense_earlier",
            f"LEFT JOIN {self.labels.only} AS p ON {same} AND p.role <> 'skipped'",
        )
        ordering = unpack(positions, ">i8")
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
        columns = self._read([_integers("link"), _floats("link_level")])
        links, levels = map(unpack, columns, (">i8", ">f8"))
        if not ((links >= 0) & (links <= np.arange(len(links))) & (levels >= 0)).all():
            raise self._damaged()
        return {"link": links, "link_level": levels}


def _integers(column: str) -> str:
    return packed(f"int8send(coalesce({column}, 0))")


def _floats(column: str) -> str:
    return packed_floats(f"coalesce({column}, 'Infinity')")
