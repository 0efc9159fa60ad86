"""Reads back an ordering or a hierarchy that an earlier run stored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgdense.db.catalog import find_relation, require_relation
from pgdense.db.layout import FORMAT_VERSION, PARTS, key_valued
from pgdense.db.output import is_ours
from pgdense.db.selection import packed, packed_floats, unpack
from pgdense.db.session import Session, identifier, select_list
from pgdense.errors import OutputError


class StoredResult:
    def __init__(self, session: Session, text: str) -> None:
        self._session = session
        self.labels = labels = require_relation(session, text)
        run = find_relation(session, [labels.schema, labels.name + PARTS["run"][0]])
        if not (run and is_ours(run, "run") and is_ours(labels, "labels")):
            raise OutputError(
                f"{text} is not a pgdense result", "Give the name that was used as output.", "42809"
            )
        # Its owner can edit the stored filter, which would then run with our rights.
        owns = "SELECT pg_get_userbyid(relowner) = current_user FROM pg_class WHERE oid = $1::oid"
        if not session.value(owns, str(run.oid)):
            raise OutputError(
                f"only the owner of {text} can run its stored parameters again",
                "Call as that role, or make a result of your own.",
                "42501",
            )
        records = session.records(f"SELECT * FROM {run.sql}")
        if len(records) != 1 or records[0]["format_version"] > FORMAT_VERSION:
            raise self._damaged()
        self.record: Mapping[str, Any] = records[0]

    def _damaged(self) -> OutputError:
        return OutputError(
            f"{self.labels.label} has been edited, or is from a later release",
            "Run its algorithm again, with replace.",
        )

    def _read(self, aggregates: list[str], more: str = "", join: str = "") -> tuple[Any, ...]:
        key = self.labels.primary_key
        order = ", ".join(f"r.{c.sql}" + (' COLLATE "C"' if c.collation else "") for c in key)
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
