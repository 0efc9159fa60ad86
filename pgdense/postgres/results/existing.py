"""Find the tables that stand under a result's name, and tell ours from the user's."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property

from pgdense.errors import StaleSnapshotError
from pgdense.postgres.catalog import NAME_BYTES, Column, Relation, ask_relations
from pgdense.postgres.locks import retry_on_lock
from pgdense.postgres.results.checksum import Record, read_record
from pgdense.postgres.results.column_types import holds_same_keys
from pgdense.postgres.results.layout import MARK, Layout, recorded_names
from pgdense.postgres.results.outline_index import ask_outline_indexes
from pgdense.postgres.session import Session, identifier
from pgdense.spec.declarations import Declaration
from pgdense.spec.tables import KEY, PARTS


class ExistingResult:
    """No run changes it, as far as this transaction sees, and writers take turns."""

    def __init__(
        self,
        session: Session,
        schema: str,
        name: str,
        for_writing: bool,
        declarations: Mapping[str, Declaration],
    ) -> None:
        self.session, self.schema, self.name = session, schema, name
        self._declarations, self._for_writing = declarations, for_writing
        if for_writing or not session.facts.has_one_snapshot:
            session.lock(identifier(schema, name), shared=not for_writing)
        self.look()

    def look(self) -> None:
        """Ask which tables there are now."""
        # PostgreSQL would cut a name that is too long, perhaps to that of another table.
        fitting = [part for part in PARTS if len(self._name(part).encode()) <= NAME_BYTES]
        if self._for_writing:  # which is asked first, so that it needs no round trip of its own
            self.outline_indexes = ask_outline_indexes(self.session, self.table("clusters"))
        relations = ask_relations(self.session, [self.table(part) for part in fitting])

        def named() -> dict[str, Relation]:
            found = relations()
            tables = {
                part: found[self.table(part)] for part in fitting if self.table(part) in found
            }
            for part, table in tables.items():
                if is_ours(table, part) and table.has_new_columns:
                    raise StaleSnapshotError(table.label)
            return tables

        self._named = cache(named)

    @property
    def parts(self) -> dict[str, Relation]:
        return {part: table for part, table in self._named().items() if is_ours(table, part)}

    @property
    def others(self) -> dict[str, Relation]:
        """These have the name of a part, and are not ours."""
        return {part: table for part, table in self._named().items() if not is_ours(table, part)}

    def _name(self, part: str) -> str:
        return self.name + PARTS[part].suffix

    def table(self, part: str) -> str:
        return identifier(self.schema, self._name(part))

    @cached_property
    def record(self) -> Record | None:
        return read_record(self.session, self.parts["run"]) if "run" in self.parts else None

    @cached_property
    def is_owners_work(self) -> bool:
        """Only then may the SQL in its record be run, or believed."""
        return bool(self.record and self.record.is_owners(self.session, self.parts.values()))

    def user_columns(self, part: str) -> list[Column]:
        """Ours have our mark for a comment or, if the user has written over that, our names."""
        unmarked = [
            column
            for column in self.parts[part].columns
            if not (column.comment or "").startswith(f"{MARK}: ")
        ]
        if not unmarked:
            return []
        record = self.record.values if self.record else {}
        made_by = self._declarations.get(record.get("algorithm") or "")
        ours = recorded_names(part, record.get("parameters") or {}, made_by)
        return [column for column in unmarked if column.name not in ours]

    def has_same_key(self, layout: Layout) -> bool:
        """Tell whether a source key in this table stands for the same row as in the layout."""
        parameters = (self.record and self.record.values["parameters"]) or {}
        if layout.is_numbered or parameters.get("numbered"):
            return False
        table, fields = self.parts[layout.part], layout.of_type(KEY)
        names, by_name = [f.name for f in fields], {c.name: c for c in table.columns}
        key, is_named = [by_name.get(n, Column("")) for n in names], names == parameters.get("key")
        if len(table.primary_key) == layout.key_length:  # which the user may have renamed
            key = table.primary_key[: len(fields)]
            is_named |= names == [column.name for column in key]
        pairs = zip(key, fields, strict=True)
        return is_named and all(holds_same_keys(column, field.type) for column, field in pairs)

    @property
    def most_rows(self) -> float:
        """This is about the number of rows in the longest table."""
        return max((table.rows for table in self.parts.values()), default=0)

    @property
    def srid(self) -> int:
        """This is the SRID of the clusters, or 0."""
        columns = self.parts["clusters"].columns if "clusters" in self.parts else ()
        declared = "".join(column.type for column in columns if column.name == "centre")
        return int(declared.partition(",")[2].rstrip(")") or 0)

    @contextmanager
    def past_row_security(self) -> Iterator[None]:
        """Let an owner who has forced row security on itself see and write every row."""
        tables = [t.only for t in self.parts.values() if t.is_owned and t.filters_rows]

        def alter(how: str) -> None:
            self.session.script(f"ALTER TABLE {t} {how} ROW LEVEL SECURITY" for t in tables)

        if tables:
            retry_on_lock(self.session, lambda: alter("NO FORCE"), altered=tables)
        yield
        alter("FORCE")  # after an error, rolling back does it


def is_ours(relation: Relation, part: str) -> bool:
    return relation.kind == "r" and (relation.comment or "").startswith(f"{MARK} {part}:")
