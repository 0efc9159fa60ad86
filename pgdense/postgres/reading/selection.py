"""A selection is the rows that a run works on, with what every reader of them shares."""

import re
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, NoReturn

from pgdense.compute.kernels import Ints
from pgdense.errors import SourceError
from pgdense.postgres.reading.groups import Groups
from pgdense.postgres.reading.row_query import group_aliases, key_aliases, select_rows
from pgdense.postgres.reading.source import Source
from pgdense.postgres.session import Row, Scratch, Session


class Subset(NamedTuple):
    """A subset is the rows that one statement reads."""

    where: str = "true"
    owned: str | None = None  # the others are halo
    merges_duplicates: bool = False  # of the halo, each into its lowest key with all their weight
    limit: int | None = None


class Selection:
    """`sql` has the columns rank, key_N, place, group_N, features, and one for each measure.

    It is the source itself until `stage` copies it. Only PostgreSQL can rank a key that is not
    one integer. Such keys never leave the database, so they are staged at once if `writes_keys`.
    """

    def __init__(
        self, session: Session, source: Source, scratch: Scratch, writes_keys: bool = True
    ) -> None:
        self.session, self.source, self.scratch = session, source, scratch
        self.groups = Groups(session, source.groups)
        self.keys = ", ".join(key_aliases(source))
        self.shape = f"place::{source.postgis}.geometry"
        # The columns, besides its place, in which duplicate rows agree.
        self.attributes = group_aliases(source) + [m for m in source.measures if m != "weight"]
        self.srid = source.srid
        self.staged = False
        self._query = select_rows(source)
        self.sql = f"({self._query}) AS selection"
        if writes_keys and not source.integer_key:
            self.stage()

    def stage(self) -> None:
        """Copy the rows, once, so that every later statement sees the same ones."""
        if not self.staged:
            self.sql, self.staged = self.scratch.table(self._query), True

    def is_repeatable(self) -> bool:
        """Return whether several statements will all see the same rows."""
        return self.staged or (
            self.session.has_one_snapshot() and not self.session.is_volatile(self._query)
        )

    def index_serves(self, range_query: str) -> bool:
        return self.session.uses_spatial_index(f"SELECT FROM {self.sql} WHERE {range_query}")

    def estimate_count(self) -> int:
        return int(re.findall(r"rows=(\d+)", self.session.plan(f"SELECT FROM {self.sql}"))[0])

    @cached_property
    def group_bytes(self) -> int:
        """Estimate the bytes of a row's groups as text, from the planner's statistics."""
        names = group_aliases(self.source)
        if not names:
            return 0
        plan = self.session.plan(f"SELECT {', '.join(names)} FROM {self.sql}")
        return int(re.findall(r"width=(\d+)", plan)[0]) + 28 * len(names)

    def ranges(self, size: str, most: int) -> list[Subset]:
        """Split the keys into ranges whose rows' `size` adds up to about `most`.

        The rows are staged if the statements that read the ranges could see different ones.
        """
        if not self.is_repeatable():
            self.stage()
        if self.staged:
            self.session.query(f"CREATE INDEX ON {self.sql} (rank)")
        before = f"sum({size}) OVER (ORDER BY rank ROWS UNBOUNDED PRECEDING) - ({size})"
        firsts = self.session.query(
            f"SELECT DISTINCT min(rank) FROM (SELECT rank, ({before})::int8 / {most} AS bucket"
            f" FROM {self.sql} WHERE rank IS NOT NULL) AS sized GROUP BY bucket ORDER BY 1"
        )
        cuts = [first for (first,) in firsts[1:]]
        if not cuts:
            return [Subset()]
        return [
            Subset(f"(rank < {cuts[0]} OR rank IS NULL)"),  # so that reading refuses a NULL key
            *(Subset(f"rank >= {low} AND rank < {high}") for low, high in pairwise(cuts)),
            Subset(f"rank >= {cuts[-1]}"),
        ]

    def over_nonempty_shapes(self, aggregate: str, function: str, test: str = "") -> str:
        st = self.source.postgis
        value = f"{st}.{function}(shape) {test}"
        return f"{aggregate}({value}) FILTER (WHERE NOT {st}.ST_IsEmpty(shape))"

    def srid_range(self) -> list[str]:
        """Return the aggregates whose values `check_srids` takes."""
        if self.source.srid:
            return [str(self.source.srid)] * 2
        return [self.over_nonempty_shapes(end, "ST_SRID") for end in ("min", "max")]

    def count_with(self, aggregates: list[str]) -> Row:
        """Return the number of rows, and then some aggregates of their `shape`."""
        shapes = f"(SELECT {self.shape} AS shape FROM {self.sql}) AS shapes"
        return self.session.aggregate(["count(*)", *aggregates], shapes)

    def check_srids(self, low: int | None, high: int | None) -> None:
        found = sorted({srid for srid in (self.srid, low, high) if srid is not None})
        if len(found) > 1:
            raise SourceError(
                f"{self.source.relation.label} mixes SRIDs, {found[0]} and {found[-1]} among them",
                "Bring them to one with ST_Transform, or pick one with a filter on ST_SRID.",
            )
        self.srid = found[0] if found else None

    def key_hash(self) -> int:
        """Hash the keys for the fingerprint, if they are not their own ranks."""
        if self.source.integer_key:
            return 0
        hashed = f'sum(hashtextextended(ROW({self.keys})::text COLLATE "C", rank))'
        return int(self.session.value(f"SELECT coalesce({hashed}, 0)::text FROM {self.sql}"))

    def check_unique(self, keys: Ints) -> None:
        repeated = keys[1:][keys[1:] == keys[:-1]]
        if len(repeated):
            shown = repeated[0]
            if not self.source.integer_key:
                shown = self.session.value(
                    f"SELECT concat_ws(', ', {self.keys}) FROM {self.sql} WHERE rank = {shown}"
                )
            self.refuse_key(f"is not unique: {shown} is repeated")

    def refuse_key(self, problem: str) -> NoReturn:
        names = ", ".join(column.name for column in self.source.key)
        raise SourceError(
            f"the key ({names}) {problem}",
            "Name a column, or several, that identify every row with key.",
        )
