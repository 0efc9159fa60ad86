"""The columns of the result tables. This is a stored format: see FORMAT_VERSION."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pgdense.postgres.catalog import NAME_BYTES, Column
from pgdense.postgres.reading.source import MEASURE_PARAMETERS, SourceColumns
from pgdense.postgres.session import identifier
from pgdense.postgres.times import stored_type

FORMAT_VERSION = 1

# Comments that start with this are how pgdense knows its own tables and columns.
MARK = "pgdense"

PARTS = {
    "labels": ("", "one row for each source row, with its cluster."),
    "clusters": ("_clusters", "one row for each cluster."),
    "run": ("_run", "how the result was made."),
    "tree": ("_tree", "one row for each of the nested clusters."),
    "memberships": ("_memberships", "one row for each row and each cluster that it is in."),
    "changes": ("_changes", "what the last refresh did to each cluster."),
    "suggestions": ("", "values of eps to try."),
    "curve": ("_curve", "the k-distance curve."),
}


def table_comment(part: str) -> str:
    return f"{MARK} {part}: {PARTS[part][1]}"


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    comment: str
    collation: str | None = None
    is_optional: bool = False  # whether it is added to a table when there is first a use for it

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

    @property
    def required(self) -> "Layout":
        """Without the optional fields, which a run leaves empty when it loads the table."""
        return replace(self, fields=tuple(each for each in self.fields if not each.is_optional))

    def describe(self, schema: str, output: str) -> dict[str, object]:
        return {
            "schema": schema,
            "name": output + PARTS[self.part][0],
            "columns": {field.name: field.type for field in self.fields},
            "key": [field.name for field in self.key],
        }


def column_list(fields: Iterable[Field]) -> str:
    return ", ".join(field.sql for field in fields)


_RUN = Layout(
    "run",
    (
        Field("format_version", "integer", "Version of the layout of these tables."),
        Field("pgdense_version", "text", "The release that made the result."),
        Field("created_at", "timestamp with time zone", "When the run ended."),
        Field("algorithm", "text", "The procedure that was called."),
        Field("parameters", "jsonb", "Its arguments, with the defaults and columns it used."),
        Field("chosen", "jsonb", "Parameters that the algorithm chose for itself."),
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


_REAL = "double precision"

TREE = Layout(
    "tree",
    (
        Field("node", "integer", "From 1."),
        Field("parent", "integer", "NULL for a root."),
        Field("high", _REAL, "The level at which it merges into its parent."),
        Field("low", _REAL, "The level at which it splits or ends."),
        Field("size", "bigint", "Rows in it, with those of the nodes under it."),
        Field("stability", _REAL, "Its excess of mass."),
        Field("selected", "boolean", "Whether the cut chose it."),
        Field("cluster_id", "integer", "The cluster that it became."),
    ),
    1,
)

CHANGES = Layout(
    "changes",
    (
        Field("cluster_id", "integer", "A cluster of this result, or of the one before."),
        Field("change", "text", "new, grown, shrunk, merged, split or gone."),
        Field("other_id", "integer", "The cluster that it merged into, or split from."),
        Field("size", "bigint", "NULL if it has merged or gone."),
        Field("previous_size", "bigint", "NULL if it is new or has split off."),
    ),
    1,
)

# For a result to whose clusters the user has added columns.
CHANGES_WITH_USER_VALUES = replace(
    CHANGES,
    fields=(
        *CHANGES.fields,
        Field("user_values", "jsonb", "Your columns of a cluster that ended.", is_optional=True),
        Field("ended_at", "timestamp with time zone", "When it did.", is_optional=True),
    ),
)

SUGGESTIONS = Layout(
    "suggestions",
    (
        Field("eps", _REAL, "A value to try."),
        Field("unit", "text", "Its unit."),
        Field("clusters", "bigint", "The clusters that DBSCAN finds with it."),
        Field("noise_share", _REAL, "The share of rows that are then noise."),
        Field("largest_share", _REAL, "The share in the largest cluster."),
        Field("knee", "boolean", "Whether it is at the knee of the k-distance curve."),
    ),
    1,
)

CURVE = Layout(
    "curve",
    (
        Field("core_share", _REAL, "From 0 to 1, in steps of a hundredth."),
        Field("eps", _REAL, "The least eps at which this share of the rows are cores."),
    ),
    1,
)

_HIERARCHY = (
    Field("probability", _REAL, "From 0 at the fringe of the row's cluster to 1 at its centre."),
    Field("outlier_score", _REAL, "GLOSH: from 0 to 1, higher for more of an outlier."),
    Field("core_level", _REAL, "The level from which the row is a core."),
    Field(
        "link", "bigint", "The row that it joins, by position in key order among those not skipped."
    ),
    Field("link_level", _REAL, "The level at which it does."),
)

# The algorithms whose results have a tree, and the further columns of their labels.
NESTED = {
    "optics": (
        Field("ordering", "bigint", "The row's position in the reachability plot, from 1."),
        Field("reachability", _REAL, "NULL where undefined."),
        Field("core_distance", _REAL, "NULL where undefined."),
    ),
    "hdbscan": _HIERARCHY,
    "eps_hdbscan": _HIERARCHY,
}

FUZZY = ("fuzzy_core_dbscan", "fuzzy_border_dbscan", "fuzzy_dbscan", "soft_dbscan")
_BY_LEVELS = ("vdbscan", "dmdbscan", "vddbscan")

_FURTHER = {
    **NESTED,
    **dict.fromkeys(FUZZY, (Field("membership", _REAL, "In its best cluster; 0 with none."),)),
    "fdbscan": (Field("core_probability", _REAL, "That it has min_points within eps."),),
}

_SCORES = (
    Field("partition_coefficient", _REAL, "The sum of the squared memberships, over the rows."),
    Field("fuzzy_performance_index", _REAL, "1 - K / (K - 1) * (1 - that), for K clusters."),
)


def run_layout(algorithm: str) -> Layout:
    return replace(_RUN, fields=_RUN.fields + _SCORES * (algorithm in FUZZY))


def further_parts(algorithm: str) -> list[str]:
    """Besides the labels, the clusters and the run."""
    return ["tree"] * (algorithm in NESTED) + ["memberships"] * (algorithm in FUZZY)


def key_valued(name: str, key_names: Sequence[str]) -> list[str]:
    """The names of the columns that hold another row's key."""
    if len(key_names) == 1:
        return [name]
    names = [_cut(f"{name}_{each}", NAME_BYTES) for each in key_names]
    if len(set(names)) < len(names):
        return [f"{name}_{position}" for position in range(1, len(names) + 1)]
    return names


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")


def _key_fields(
    name: str, source: SourceColumns, comment: str, nullable: bool = False
) -> list[Field]:
    names = key_valued(name, [column.name for column in source.key])
    return [
        # A key's domain may forbid NULL.
        Field(name, column.base_type if nullable else column.type, comment, column.collation)
        for name, column in zip(names, source.key, strict=True)
    ]


def labels_layout(source: SourceColumns, algorithm: str) -> Layout:
    own = (
        Field("cluster_id", "integer", "The row's cluster; NULL if it is in none."),
        Field("role", "text", "core, border, noise or skipped."),
        *_FURTHER.get(algorithm, ()),
        *(
            _key_fields("predecessor", source, "Key of the core that reached it.", nullable=True)
            * (algorithm == "optics")
        ),
    )
    key = _borrow(source.key, "Key of the source row.", own)
    return Layout("labels", (*key, *own), len(key))


def memberships_layout(source: SourceColumns) -> Layout:
    own = (
        Field("cluster_id", "integer", "A cluster that the row is in."),
        Field("role", "text", "core or border, in that cluster."),
        Field("membership", _REAL, "Above 0, and at most 1."),
    )
    key = _borrow(source.key, "Key of the source row.", own)
    return Layout("memberships", (*key, *own), len(key) + 1)


def cluster_facts(source: SourceColumns, algorithm: str) -> list[Field]:
    """The columns of OUTPUT_clusters that only some runs have."""
    facts = [Field("weight", _REAL, "Sum of the members' weights.")] * ("weight" in source.measures)
    if time := source.measures.get("time"):
        facts += [
            Field("started_at", stored_type(time), "The earliest member's time."),
            Field("ended_at", stored_type(time), "The latest member's time."),
            Field("density_factor", _REAL, "1 over the mean of farthest over nearest neighbour."),
        ]
    return facts + [Field("eps", _REAL, "The level that found it.")] * (algorithm in _BY_LEVELS)


def clusters_layout(source: SourceColumns, algorithm: str, srid: int, heights: bool) -> Layout:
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
    own += _key_fields("representative", source, "Key of the member nearest the centre.")
    own += cluster_facts(source, algorithm)
    return Layout("clusters", (*own, *_borrow(source.groups, "The cluster's group.", own)), 1)


def recorded_columns(record: Mapping[str, Any]) -> dict[str, set[str]]:
    """For each part, the names of the columns that the run of this record gave it."""
    parameters, algorithm = record.get("parameters") or {}, record.get("algorithm") or ""
    source = SourceColumns(
        postgis="",
        key=tuple(map(Column, parameters.get("key") or ())),
        groups=tuple(map(Column, parameters.get("group_by") or ())),
        measures={m: Column(p) for m, p in MEASURE_PARAMETERS.items() if parameters.get(p)},
    )
    layouts = (
        labels_layout(source, algorithm),
        clusters_layout(source, algorithm, 0, False),
        memberships_layout(source),
        run_layout(algorithm),
        TREE,
        CHANGES_WITH_USER_VALUES,
        SUGGESTIONS,
        CURVE,
    )
    return {each.part: {field.name for field in each.fields} for each in layouts}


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
