"""Create, replace and drop result tables, and harm nothing else on the way."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from pgdense.errors import DatabaseError, OutputError, ParameterError, StaleSnapshotError
from pgdense.postgres.catalog import (
    NAME_BYTES,
    Relation,
    ask_relations,
    is_a_file,
    require_relation,
    table_name_parts,
)
from pgdense.postgres.locks import ask_changed_table, check_snapshot, retry_on_lock
from pgdense.postgres.pipeline import Reply
from pgdense.postgres.results.disclosure import Disclosure
from pgdense.postgres.results.existing import ExistingResult
from pgdense.postgres.results.grants import check_triggers
from pgdense.postgres.results.label_column import LabelColumn
from pgdense.postgres.results.layout import Layout
from pgdense.postgres.results.refill import Refill, Target, creating, drop_if_unmodified
from pgdense.postgres.results.stored import StoredResult
from pgdense.postgres.session import Session, identifier, is_temporary
from pgdense.spec.tables import PARTS

Result = TypeVar("Result")

_TO_KEEP_IDS = ("labels", "clusters", "run")

_PLACE = """
SELECT schema, quote_ident(schema) || '.' || quote_ident($2) AS qualified_name,
       CASE WHEN schema = 'pg_temp' THEN has_database_privilege(current_database(), 'TEMPORARY')
       ELSE (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = schema)
       END AS allowed
FROM (SELECT coalesce(nullif($1, ''), current_schema()::text)) AS given(schema)
"""


def place_output(session: Session, text: str, parts: Collection[str]) -> tuple[str, str, str]:
    """Return the schema, the name and the qualified name of an output that may be written."""
    *schemas, name = table_name_parts(session, text)
    room = NAME_BYTES - max(len(PARTS[part].suffix) for part in ("clusters", *parts))
    if len(name.encode()) > room:
        raise ParameterError(
            f"output {name} is too long to take suffixes such as _clusters",
            f"Use a name of at most {room} bytes.",
        )
    [(schema, qualified_name, allowed)] = session.query(_PLACE, "".join(schemas), name)
    if not allowed:
        problem = "you may not create tables in" if allowed is False else "there is no"
        raise OutputError(
            f"{problem} schema {schema or 'on the search path'}",
            "An output is a table. To save a file, use --to, or export."
            if is_a_file(text)
            else "Put a schema where you have CREATE in front of the output: myschema.name.",
            "42501" if allowed is False else "3F000",
        )
    return schema, name, qualified_name


class Output:
    """An output is the tables that a run is to write. It refuses those that are not ours."""

    def __init__(
        self, existing: ExistingResult, qualified_name: str, parts: Collection[str]
    ) -> None:
        self._session, self.existing, self._parts = existing.session, existing, parts
        self.schema, self.table, self.qualified_name = (
            existing.schema,
            existing.table,
            qualified_name,
        )
        self._keeps_ids = "changes" in parts
        self._indexes: list[str] = []
        self._targets: list[Target] = []
        self.notes: list[str] = []  # for the run's summary

    def check_is_free(self, replace: bool) -> None:
        self._check_names()
        if self.existing.parts and not replace:
            raise OutputError(
                f"the result {self.qualified_name} already exists",
                "Use replace to overwrite it, keep_ids to update it, or choose another output.",
                "42P07",
            )

    def _check_names(self) -> None:
        for part in self.existing.others.keys() & set(self._parts):
            raise OutputError(
                f"{self.existing.others[part].label} exists, and is not the {part} table of a"
                " pgdense result",
                "Choose another output; pgdense replaces only its own tables.",
                "42P07",
            )
        for table in self.existing.parts.values():
            if not table.is_owned:
                raise OutputError(
                    f"only the owner of {table.label} can replace it",
                    "Call as that role, or choose another output.",
                    "42501",
                )

    def check_is_latest(self) -> None:
        """Another run may have finished while this one, its snapshot taken, waited its turn."""
        session, record = self._session, self.existing.parts.get("run")

        def lock() -> None:
            assert record is not None
            session.ask(f"SELECT FROM {record.only} FOR KEY SHARE")
            _ = self.existing.record  # it is needed later, and can share the round trip

        try:
            if record:
                retry_on_lock(session, lock, only_locks=True)
        except DatabaseError as error:
            if record and error.sqlstate == StaleSnapshotError.sqlstate:
                raise StaleSnapshotError(record.label) from None
            raise

    def result_to_update(self) -> StoredResult | None:
        """Return the result whose ids are to be kept, if there is one."""
        parts = self.existing.parts
        if not parts:
            return None
        if lacking := [self.existing.table(p) for p in _TO_KEEP_IDS if p not in parts]:
            raise OutputError(
                f"{self.qualified_name} has no ids to keep, as there is no table {lacking[0]}",
                "Choose another output, or run with replace and without keep_ids.",
            )
        return StoredResult(self.existing)

    def check_apart_from(self, source: Relation) -> None:
        if any(table.oid == source.oid for table in self.existing.parts.values()):
            raise OutputError(
                f"the output would overwrite its source, {source.label}", "Choose another output."
            )

    def check_replaceable(self, layout: Layout) -> None:
        """Refuse before the work is done, where it is clear already that `filling` would."""
        if layout.part in self.existing.parts:
            Refill(self.existing, layout, self._keeps_ids).check()

    def write(
        self,
        work: Callable[[], Result],
        layouts: Sequence[Layout],
        source: Relation,
        disclosure: Disclosure,
        label_column: LabelColumn | None = None,
        keeps_ids: bool = False,
    ) -> Result:
        """Call `work`, which fills each layout's table, until no other session is in its way."""
        session, existing, self._keeps_ids = self._session, self.existing, keeps_ids
        held = [*existing.parts.values()]
        old = [each for each in layouts if each.part in existing.parts]
        old_tables = [self.table(each.part) for each in old]
        altered = [self.table(each.part) for each in old if Refill(existing, each).changes_columns]
        altered += [self.table(part) for part in existing.parts.keys() - set(self._parts)]
        altered += disclosure.unguarded(old_tables)
        new_dependencies = disclosure.new_dependencies() if old else set()

        def attempt() -> Result:
            changed_table = self._begin(source, held)
            new = [self.table(each.part) for each in layouts if each.part not in existing.parts]
            result = work()
            check_snapshot(session, source, changed_table)
            self.notes = disclosure.restrict(old_tables, new, new_dependencies)
            if is_temporary(self.schema):
                self.notes.append("The result is temporary, and goes when this connection closes.")
            return result

        altered, updated = ([f"ONLY {table}" for table in each] for each in (altered, old_tables))
        if label_column:
            altered, updated = label_column.altered + altered, label_column.updated + updated
        return retry_on_lock(session, attempt, altered=altered, updated=updated)

    def _begin(self, source: Relation, held: Sequence[Relation]) -> Reply:
        """Look again under a lock: someone may have added to the tables during the run."""
        session, existing = self._session, self.existing
        self._targets, self._indexes = [], []
        if not held:
            return ask_changed_table(session)
        session.ask(f"LOCK {', '.join(table.only for table in held)} IN ROW EXCLUSIVE MODE")
        existing.look()
        changed_table = ask_changed_table(session)
        check_triggers(session, [table.sql for table in held])
        self._check_names()
        check_snapshot(session, source, changed_table)
        for part in existing.parts.keys() - set(self._parts):
            drop_if_unmodified(existing, part)
        return changed_table

    @contextmanager
    def filling(self, layout: Layout) -> Iterator[Target]:
        """Give the table of one part, ready for its rows."""
        if layout.part in self.existing.parts:
            filling = Refill(self.existing, layout, self._keeps_ids).filling()
        else:
            filling = creating(self._session, self.table(layout.part), layout)
        with filling as target:
            self._targets.append(target)
            yield target
        self._indexes += target.indexes

    def delete_old_rows(self) -> None:
        """Delete in the reverse order of filling, as a user's foreign keys would have it."""
        self._session.ask_all(each for target in self._targets[::-1] for each in target.deletions)
        self._targets.clear()

    def build_indexes(self) -> None:
        """This comes after every update of the rows, each of which would have to go into them."""
        self._session.ask_all(self._indexes)


def drop_result(session: Session, text: str) -> list[str]:
    *schema, name = table_name_parts(session, text)
    # Any part that is left leads to the others.
    names = [identifier(*schema, name + table.suffix) for table in PARTS.values()]
    left = ask_relations(session, names)()
    found = next((left[n] for n in names if n in left), None) or require_relation(session, text)
    tables = ExistingResult(session, found.schema, name, True, {}).parts.values()
    if not tables:
        raise OutputError(
            f"{text} is not a pgdense result",
            "Give the name that was used as output. Other tables need DROP TABLE.",
            "42809",
        )
    drop = f"DROP TABLE {', '.join(table.sql for table in tables)}"
    retry_on_lock(session, lambda: session.query(drop), altered=[table.only for table in tables])
    return [table.label for table in tables]
