"""The columns of the result tables. This is a stored format: see FORMAT_VERSION."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pgdense.db.catalog import Column
from pgdense.db.session import identifier
from pgdense.db.source import Source

FORMAT_VERSION = 1

# Comments that start with this are how pgdense knows its own tables and columns.
MARK = "pgdense"

PARTS = {
    "labels": ("", "one row for each source row, with its cluster."),
    "clusters": ("_clusters", "one row for each cluster."),
    "run": ("_run", "how the result was made."),
}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    comment: str
    collation: str | None = None

    @property
    def sql(self) -> str:
        return identifier(self.name)

    @property
    def full_type(self) -> str:
        return self.type + (f" COLLATE {self.collation}" if self.collation else "")

    @property
    def definition(self) -> str:
        return f"{self.sql} {self.full_type}"


@dataclass(frozen=True)
class Layout:
    part: str
    fields: tuple[Field, ...]
    key_length: int = 0  # the first so many fields are the primary key

    @property
    def key(self) -> tuple[Field, ...]:
        return self.fields[: self.key_length]


def column_list(fields: Iterable[Field]) -> str:
    return ", ".join(field.sql for field in fields)


RUN = Layout(
    "run",
    (
        Field("format_version", "integer", "Version of the layout of these tables."),
        Field("pgdense_version", "text", "The release that made the result."),
        Field("created_at", "timestamp with time zone", "When the run ended."),
        Field("algorithm", "text", "The procedure that was called."),
        Field("parameters", "jsonb", "Its arguments, with the defaults and columns it used."),
        Field("source", "text", "The table or query that was clustered."),
        Field("fingerprint", "text", "A hash of the keys and values that were read."),
        Field("space", "text", "Where distances were measured: plane or spheroid."),
        Field("unit", "text", "The unit of the distances in this result."),
        Field("settings", "jsonb", "The session settings that the filter may depend on."),
        Field("counts", "jsonb", "Rows in all and by role, clusters, and blocks read."),
        Field("skipped", "jsonb", "How many rows were skipped for each reason."),
        Field("candidate_pairs", "bigint", "Pairs of rows that had to be looked at one by one."),
        Field("exact_distances", "bigint", "Exact distances that were computed."),
        Field("timings", "jsonb", "Seconds spent in each step."),
    ),
)


def labels_layout(source: Source) -> Layout:
    own = (
        Field("cluster_id", "integer", "The row's cluster; NULL if it is in none."),
        Field("role", "text", "core, border, noise or skipped."),
    )
    key = _borrow(source.key, "Key of the source row.", own)
    return Layout("labels", (*key, *own), len(key))


def clusters_layout(source: Source, srid: int, heights: bool) -> Layout:
    geometry = f"{source.postgis}.geometry"
    own = [
        Field("cluster_id", "integer", "From 1, largest first."),
        Field("size", "bigint", "Rows in the cluster."),
        Field(
            "centre", f"{geometry}(Point{'Z' * heights},{srid})", "Mean position of the members."
        ),
        Field("outline", f"{geometry}(MultiPolygon,{srid})", "A valid shape that covers them."),
        Field("area_m2", "double precision", "Area of the outline on the ground."),
    ]
    for column in source.key:
        name = "representative" if len(source.key) == 1 else f"representative_{column.name}"
        own.append(
            Field(name, column.type, "Key of the member nearest the centre.", column.collation)
        )
    if source.weight:
        own.append(Field("weight", "double precision", "Sum of the members' weights."))
    return Layout("clusters", (*own, *_borrow(source.groups, "The cluster's group.", own)), 1)


def _borrow(columns: Sequence[Column], comment: str, own: Sequence[Field]) -> list[Field]:
    """Fields named and typed as source columns, with `source_` in front of a name that is taken."""
    ours = {field.name for field in own}
    taken = ours | {column.name for column in columns}
    fields = []
    for column in columns:
        field = Field(column.name, column.type, comment, column.collation)
        while column.name in ours and field.name in taken:
            field = replace(field, name=f"source_{field.name}")
        taken.add(field.name)
        fields.append(field)
    return fields
