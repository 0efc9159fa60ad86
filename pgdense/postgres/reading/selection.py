"""A selection is the rows that a run works on, with what every reader of them shares."""

import re
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, NoReturn

from pgdense.compute.kernels import Ints
from pgdense.errors import SourceError, UnusableKeyError
from pgdense.postgres.pipeline import Row
from pgdense.postgres.reading.groups import Groups
from pgdense.postgres.reading.keys import Keys, hashed_key, key_order, key_width, unpack_keys
from pgdense.postgres.reading.row_query import (
    group_aliases,
    key_aliases,
    select_rows,
    select_values,
)
from pgdense.postgres.reading.source import Source
from pgdense.postgres.session import ONE_ORDER, Scratch, Session


class Subset(NamedTuple):
    """A subset is the rows that one statement reads."""

    where: str = "true"
    owned: str | None = None  # the others are halo
    merges_duplicates: bool = False  # of the halo, each into its lowest key with all their weight
    limit: int | None = None


class Selection:
    """`sql` has the columns rank, key_N, place, group_N, carried_N, features, and the measures.

    It is the source itself until `stage` copies it. The rank of a key that is not one integer is
    its place among the keys, from 1. A uuid or a text is ranked in memory by the one statement that
    reads all the rows, and until staging `sql` has no rank for it. Any other key never leaves the
    database, so it is staged at once if `writes_keys`. So are rows that have to be numbered.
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
        self.key_width = key_width(source.key)  # 0 if `sql` has the ranks
        self.keys_in_memory: Keys | None = None  # in order, once they have been read
        self._key_hash: int | None = None
        self._writes_keys = writes_keys
        self._rows = f"({select_rows(source, ranked=False)})"
        if source.is_numbered or not (source.integer_key or self.key_width):
            self.rank_in_database()
        elif source.carried and not self._is_a_fixed_table:
            self.stage()

    @property
    def _is_a_fixed_table(self) -> bool:
        """Any other rows may depend on the plan, or on the result that is being written."""
        source = self.source
        is_plain = source.relation.is_plain and source.condition == "true"
        return is_plain and self.session.facts.has_one_snapshot

    @property
    def sql(self) -> str:
        return self._rows if self.staged else f"{self._rows} AS selection"

    def rank_in_memory(self, packed: bytes | None, count: int, key_hash: str) -> Ints | None:
        """Keep the keys of all the rows, and return the positions that sort them, if any do."""
        keys = unpack_keys(self.source.key[0], packed)
        if (order := key_order(keys, count)) is not None:
            self.keys_in_memory, self._key_hash = keys.take(order), int(key_hash)
        return order

    def rank_in_database(self) -> None:
        self.key_width, self.keys_in_memory, self._key_hash = 0, None, None
        if not self.staged:
            self._rows = f"({select_rows(self.source)})"
        if self._writes_keys:
            self.stage()

    def stage(self) -> None:
        """Make every later statement see the same rows, with the same ranks.

        That takes a copy, unless the run is to write nothing and can do without.
        """
        if self.staged:
            return
        self.key_width, self.keys_in_memory, self._key_hash = 0, None, None
        query = select_rows(self.source)
        if self.scratch.can_write or not self.sees_same_rows():
            self._rows, self.staged = self.scratch.table(query), True
        elif self.session.depends_on_order(select_values(self.source)):
            # Each statement then has the same plan for it, whichever of its columns it needs.
            self.scratch.pin(ONE_ORDER)
            self._rows = f"(WITH pgdense_rows AS MATERIALIZED ({query}) TABLE pgdense_rows)"
        else:
            self._rows = f"({query})"

    def is_repeatable(self) -> bool:
        """Return whether several statements will all see the same rows, with the same ranks."""
        return self.staged or (not self.key_width and self.sees_same_rows())

    def sees_same_rows(self) -> bool:
        session = self.session
        return session.facts.has_one_snapshot and not session.is_volatile(select_rows(self.source))

    def index_serves(self, range_query: str) -> bool:
        return self.session.uses_spatial_index(f"SELECT FROM {self.sql} WHERE {range_query}")

    def may_have_at_most(self, count: float) -> bool:
        """Guess from the table's statistics or, where those leave it open, from the planner's."""
        if 0 <= self.source.relation.rows <= count:
            return True
        return self.estimate_count() <= count

    def estimate_count(self) -> int:
        return self.session.estimate_count(self.sql)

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
        if self.key_width:
            self.rank_in_database()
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

    def sum_of_key_hashes(self) -> str:
        """Return the aggregate that gives `key_hash`."""
        key = self.source.key
        return _sum(hashed_key(key[0], "key_0") if key_width(key) else self._hashed_with_rank)

    def key_hash(self) -> int:
        """Hash the keys for the fingerprint, if they are not their own ranks."""
        if self.source.integer_key:
            return 0
        if self._key_hash is None:
            self._key_hash = int(self.session.aggregate([self.sum_of_key_hashes()], self.sql)[0])
        return self._key_hash

    def key_hash_before_0_4(self) -> int:
        if self.source.integer_key:
            return 0
        rows = self.sql if self.staged else f"({select_rows(self.source)}) AS ranked"
        return int(self.session.aggregate([_sum(self._hashed_with_rank)], rows)[0])

    @property
    def _hashed_with_rank(self) -> str:
        return f'hashtextextended(ROW({self.keys})::text COLLATE "C", rank)'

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
        raise (UnusableKeyError if self.source.key_is_a_guess else SourceError)(
            f"the key ({names}) {problem}",
            "Name a column, or several, that identify every row with key.",
        )


def _sum(value: str) -> str:
    return f"coalesce(sum({value}), 0)::text"
