"""Creates, replaces and drops result tables, and harms nothing else on the way."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import compress

from pgdense.db.catalog import (
    NAME_BYTES,
    Relation,
    StaleSnapshotError,
    find_relation,
    require_relation,
    table_name_parts,
)
from pgdense.db.reading.selection import Selection
from pgdense.db.reading.source import qualified_name
from pgdense.db.results.grants import restrict_to_readers
from pgdense.db.results.layout import MARK, PARTS, Layout
from pgdense.db.results.refill import Refill, creating, drop_unless_added_to
from pgdense.db.session import Session, identifier, literal
from pgdense.errors import OutputError, ParameterError

# Both functions see past the transaction's snapshot: to a TRUNCATE, and to a new column.
_HAS_CHANGED = """
SELECT pg_relation_filenode(oid) <> relfilenode
    OR has_column_privilege(oid, (relnatts + 1)::int2, 'SELECT') IS NOT NULL
FROM pg_class WHERE oid = $1::oid
"""


class Output:
    """The tables under one result's name, locked against other runs until the transaction ends."""

    def __init__(self, session: Session, schema: str, name: str) -> None:
        self._session, self.schema, self.name = session, schema, name
        self._leftovers: list[str] = []  # parts that only the result being replaced has
        self._deletions: list[str] = []
        self._revealed: list[tuple[Relation, str]] = []
        self.written: dict[str, object] = {}  # a description of each part
        session.lock(identifier(schema, name))
        # PostgreSQL would cut a name that is too long, perhaps to that of another table.
        parts = [part for part in PARTS if len(self._name(part).encode()) <= NAME_BYTES]
        found = session.row(f"to_regclass({literal(self.table(p))}) IS NOT NULL" for p in parts)
        self._existing = {
            part: relation for part in compress(parts, found) if (relation := self._find(part))
        }

    def _find(self, part: str) -> Relation | None:
        relation = find_relation(self._session, [self.schema, self._name(part)])
        if (
            relation
            and is_ours(relation, part)
            and self._session.value(_HAS_CHANGED, str(relation.oid))
        ):
            raise StaleSnapshotError(relation.label)
        return relation

    @classmethod
    def for_writing(
        cls, session: Session, text: str, replace: bool, parts: Collection[str]
    ) -> "Output":
        *schemas, name = table_name_parts(session, text)
        room = NAME_BYTES - max(len(PARTS[part][0]) for part in ("clusters", *parts))
        if len(name.encode()) > room:
            raise ParameterError(
                f"output {name} is too long to take suffixes such as _clusters",
                f"Use a name of at most {room} bytes.",
            )
        schema = schemas[0] if schemas else session.value("SELECT current_schema()::text")
        allowed = schema and session.value(
            "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1",
            schema,
        )
        if not allowed:
            problem = "you may not create tables in" if allowed is False else "there is no"
            raise OutputError(
                f"{problem} schema {schema or 'on the search path'}",
                "Put a schema where you have CREATE in front of the output: myschema.name.",
                "42501" if allowed is False else "3F000",
            )
        output = cls(session, schema, name)
        leftovers = [
            part for part, r in output._existing.items() if part not in parts and is_ours(r, part)
        ]
        output._existing = {part: r for part, r in output._existing.items() if part in parts}
        for part, relation in output._existing.items():
            if not is_ours(relation, part):
                raise OutputError(
                    f"{relation.label} exists, and is not the {part} table of a pgdense result",
                    "Choose another output; pgdense replaces only its own tables.",
                    "42P07",
                )
        if (output._existing or leftovers) and not replace:
            raise OutputError(
                f"the result {text} already exists",
                "Use replace to overwrite it, or choose another output.",
                "42P07",
            )
        output._leftovers = leftovers
        if labels := output._existing.get("labels"):  # its owner may have closed it to some
            output.also_reveals(labels)
        return output

    def _name(self, part: str) -> str:
        return self.name + PARTS[part][0]

    def table(self, part: str) -> str:
        return identifier(self.schema, self._name(part))

    def qualified_name(self) -> str:
        return qualified_name(self._session, self.schema, self.name)

    def also_reveals(self, relation: Relation, condition: str = "true") -> None:
        """Keep the new tables from those who cannot read this either."""
        self._revealed.append((relation, condition))

    def check_apart_from(self, source: Relation) -> None:
        if source.sql in map(self.table, [*self._existing, *self._leftovers]):
            raise OutputError(
                f"the output would overwrite its source, {source.label}", "Choose another output."
            )

    def drop(self) -> list[str]:
        ours = [relation for part, relation in self._existing.items() if is_ours(relation, part)]
        if ours:
            self._session.query(f"DROP TABLE {', '.join(relation.sql for relation in ours)}")
        return [relation.label for relation in ours]

    def earlier_srid(self) -> int:
        """That of the result being replaced, or 0."""
        return srid_of(self._existing.get("clusters"))

    def existing(self, part: str) -> Relation | None:
        relation = self._existing.get(part)
        return relation if relation and is_ours(relation, part) else None

    def check_replaceable(self, layout: Layout) -> None:
        """Refuse before the work is done, where it is clear already that `filling` would."""
        if old := self._existing.get(layout.part):
            Refill(self._session, old, layout)

    @contextmanager
    def filling(
        self, layout: Layout, selection: Selection, keeps_ids: bool = False
    ) -> Iterator[str]:
        """Gives a table to load the layout's columns into, and makes that the result's part."""
        session, table = self._session, self.table(layout.part)
        self.written[layout.part] = layout.describe(self.schema, self.name)
        while self._leftovers:
            drop_unless_added_to(session, self._lock(self._leftovers.pop()))
        if layout.part not in self._existing:
            with creating(session, table, layout):
                source = selection.source
                for revealed in [(source.relation, source.condition), *self._revealed]:
                    restrict_to_readers(session, table, *revealed)
                yield table
            return
        refill = Refill(session, self._lock(layout.part), layout, keeps_ids)
        with refill.filling(selection.scratch) as target:
            yield target
        if refill.deletion:
            self._deletions.append(refill.deletion)

    def finish(self) -> None:
        self._session.script(self._deletions)

    def _lock(self, part: str) -> Relation:
        """Look again under a lock: someone may have added to the table during the run."""
        self._session.query(f"LOCK {self.table(part)}")
        old = self._find(part)
        if old is None or not is_ours(old, part):
            raise StaleSnapshotError(self.table(part))
        return old


def drop_result(session: Session, text: str) -> list[str]:
    parts = table_name_parts(session, text)
    # Any part that is left leads to the others.
    parts_left = (
        find_relation(session, [*parts[:-1], parts[-1] + suffix]) for suffix, _ in PARTS.values()
    )
    found = next(filter(None, parts_left), None) or require_relation(session, text)
    dropped = Output(session, found.schema, parts[-1]).drop()
    if not dropped:
        raise OutputError(
            f"{text} is not a pgdense result",
            "Give the name that was used as output. Other tables need DROP TABLE.",
            "42809",
        )
    return dropped


def srid_of(clusters: Relation | None) -> int:
    types = "".join(c.type for c in (clusters.columns if clusters else ()) if c.name == "centre")
    return int(types.partition(",")[2].rstrip(")") or 0)


def is_ours(relation: Relation, part: str) -> bool:
    return relation.kind == "r" and (relation.comment or "").startswith(f"{MARK} {part}:")
