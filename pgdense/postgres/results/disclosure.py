"""Work out what a result discloses about other tables, and so who may read it."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pgdense.postgres.catalog import Relation
from pgdense.postgres.dependencies import UNKNOWN, Dependency, find_dependencies
from pgdense.postgres.reading.recorded import as_table, kept_columns
from pgdense.postgres.reading.source import Source, resolve_predicate
from pgdense.postgres.results import grants
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.layout import table_comment
from pgdense.postgres.session import as_json, callers_settings, literal
from pgdense.spec.request import Request

# The labels' comment lists the roles that default privileges let in, since each run checks those
# again. Any other holder has its rights by the owner's choice.
_BY_DEFAULT = " Shared, while they can read its source, with "

_REVOKED = (
    "Revoked the result from {}: it now shows what they may not be able to read. GRANT it again if"
    " they should see it."
)
_GUARDED = (
    "The result has row security, since it may show rows that pg_read_all_data cannot read. A role"
    " that dumps it needs BYPASSRLS."
)


class Disclosure:
    """Labels say something about every row that a run has read, by its source or its SQL."""

    def __init__(self, existing: ExistingResult, source: Source, request: Request) -> None:
        self._session, self._existing = existing.session, existing
        self._source, self._request = source, request
        self._others: list[Relation | str] = []

    def add_result(self, result: ExistingResult) -> None:
        """Note that the run also reads a result, which its owner may have closed to some roles."""
        self._others += result.parts.values()

    def add_source(self, source: Source) -> None:
        self._others.append(_reading(source))

    def _find(self, readings: Sequence[Relation | str]) -> set[Dependency]:
        return find_dependencies(self._session, self._existing.schema, readings)

    @cached_property
    def _predicate(self) -> list[str]:
        if not isinstance(name := self._request.predicate, str):
            return []
        function, kind = resolve_predicate(self._session, self._source, name)
        shape = f"NULL::{self._source.postgis}.{kind}"
        return [f"SELECT {function}({shape}, {shape})"]

    @cached_property
    def _own(self) -> set[Dependency]:
        aggregates = self._source.aggregates
        computed = [f"SELECT FROM ({aggregates.statement}) AS computed"] if aggregates else []
        return self._find([_reading(self._source), *self._predicate, *computed])

    @cached_property
    def _all(self) -> set[Dependency]:
        return self._own | self._find(self._others)

    def new_dependencies(self) -> set[Dependency]:
        """Return the dependencies that the old result lacked. Its owner chose to share the rest."""
        existing, given = self._existing, self._request.arguments
        if not (existing.record and existing.is_owners_work):
            return self._all
        record = existing.record.values
        earlier = record["parameters"]
        if earlier.get("result") != given.get("result") or self._shows_more_than(record):
            return self._all
        predicate = self._predicate if earlier.get("predicate") == given.get("predicate") else []
        is_same = (record["source"], earlier["filter"]) == (self._source.name, given["filter"])
        if is_same and predicate == self._predicate:
            return set()
        rows = f"SELECT FROM {as_table(record['source'])} WHERE ({earlier['filter'] or 'true'}\n)"
        with self._session.pinned(callers_settings(record["settings"])):
            shared = self._find([rows])
        shared = (shared | self._find(predicate)) - {UNKNOWN}
        return self._all - shared if self._own - shared else set()

    def _shows_more_than(self, record: Mapping[str, Any]) -> bool:
        """Return whether there are now values of the source's that the old result did not have."""
        source, earlier = self._source, record["parameters"]
        if (source.kept or source.aggregates) and record["source"] != source.name:
            return True  # a column of the same name may now be another
        return not {column.name for column in source.kept} <= kept_columns(earlier).keys() or (
            self._request.aggregates not in (None, earlier.get("aggregates"))
        )

    def unguarded(self, tables: Sequence[str]) -> list[str]:
        """Return the old tables that need row security and lack it."""
        is_needed = tables and any(each.is_guarded for each in self._all)
        return grants.find_unguarded(self._session, tables) if is_needed else []

    def restrict(
        self, old: Sequence[str], new: Sequence[str], newly_read: set[Dependency]
    ) -> list[str]:
        """Close the written tables to roles that lack access, and return notes for the summary."""
        session, existing = self._session, self._existing
        labels = existing.parts.get("labels")
        comment = labels.comment or "" if labels else table_comment("labels")
        comment, _, listed = comment.partition(_BY_DEFAULT)
        by_default = set(json.loads(listed or "[]"))

        lost: set[str] = set()
        if newly_read:
            lost |= grants.revoke_unauthorised(session, old, newly_read).revoked
        if by_default:
            lost |= grants.revoke_unauthorised(session, old, self._all, among=by_default).revoked
        unguarded, admitted = self.unguarded(old), set()
        if new:
            siblings = [
                table for part, table in existing.parts.items() if existing.table(part) in old
            ]
            dependencies = self._all | self._find(siblings)
            holders = grants.revoke_unauthorised(session, new, dependencies)
            grants.revoke_escalating_rights(session, new, existing.table("run"), holders.roles)
            unguarded += new if any(each.is_guarded for each in dependencies) else []
            admitted = holders.roles - holders.revoked
        grants.guard(session, unguarded)

        if (remaining := by_default - lost if labels else admitted) != by_default:
            comment += f"{_BY_DEFAULT}{as_json(sorted(remaining))}" if remaining else ""
            session.ask(f"COMMENT ON TABLE {existing.table('labels')} IS {literal(comment)}")
        notes = [_REVOKED.format(", ".join(sorted(lost)))] if lost else []
        return [*notes, _GUARDED] if unguarded else notes


def _reading(source: Source) -> Relation | str:
    if source.condition == "true" and not source.relation.query:
        return source.relation
    return f"SELECT FROM {source.relation.sql} WHERE {source.condition}"
