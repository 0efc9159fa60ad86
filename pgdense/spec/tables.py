"""The tables of a result. This is a stored format: see FORMAT_VERSION."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

FORMAT_VERSION = 1

ROW_ID = "row_id"  # the key of a source that has none

ROLES = ("core", "border", "noise", "skipped")
CORE, BORDER, NOISE, SKIPPED = range(len(ROLES))
KINDS_OF_CHANGE = ("new", "grown", "shrunk", "merged", "split", "gone")


class Type(NamedTuple):
    """A negative integer stands for NULL, and so does NaN."""

    name: str  # in SQL, unless the type depends on the source
    values: tuple[str, ...] = ()  # an array then holds positions in these
    finite: bool = False  # whether infinity is NULL too


INTEGER, BIGINT, BOOLEAN = Type("integer"), Type("bigint"), Type("boolean")
TEXT, JSON, TIMESTAMP = Type("text"), Type("jsonb"), Type("timestamp with time zone")
FLOAT, FINITE = Type("double precision"), Type("double precision", finite=True)

# These depend on the source.
TIME = Type("time")
POINT, POLYGONS = Type("Point"), Type("MultiPolygon")
KEY, GROUP = Type("key"), Type("group")  # its own columns, under their own names
KEPT, AGGREGATES = Type("kept"), Type("aggregates")  # as many columns as the call asks for
MEMBER = Type("member")  # the key of some row
OTHER_ROW = Type("other row")  # another row's key, or NULL; an algorithm gives a row, or NONE


Function = Literal["min", "max", "sum", "mean", "inverse mean"]  # the last three pass over NULL


class Aggregate(NamedTuple):
    function: Function
    of: str  # one of `Fit.columns`, or of the rows' measures


class Column(NamedTuple):
    name: str
    type: Type
    comment: str
    aggregate: Aggregate | None = None  # for OUTPUT_clusters
    is_optional: bool = False  # it is added to a table when there is first a use for it


@dataclass(frozen=True)
class Table:
    part: str
    suffix: str  # after the output's name
    comment: str
    columns: tuple[Column, ...]
    key_length: int = 1  # the first so many columns are the primary key

    def with_columns(self, columns: Sequence[Column]) -> "Table":
        return replace(self, columns=(*self.columns, *columns))


_KEY = Column("key", KEY, "Key of the source row.")
_ROLE = Type("text", ROLES)

LABELS = Table(
    "labels",
    "",
    "one row for each source row, with its cluster.",
    (
        _KEY,
        Column("cluster_id", INTEGER, "The row's cluster; NULL if it is in none."),
        Column("role", _ROLE, "core, border, noise or skipped."),
        Column("kept", KEPT, "A copy of the source's column."),
    ),
)
MEMBERSHIP = Column("membership", FLOAT, "In its best cluster; 0 with none.")

CLUSTERS = Table(
    "clusters",
    "_clusters",
    "one row for each cluster.",
    (
        Column("cluster_id", INTEGER, "From 1, largest first."),
        Column("size", BIGINT, "Rows in the cluster."),
        Column("centre", POINT, "Mean position of the members."),
        Column("outline", POLYGONS, "A valid shape that covers them."),
        Column("area_m2", FLOAT, "Area of the outline on the ground."),
        Column("representative", MEMBER, "Key of the member nearest the centre."),
        Column("weight", FLOAT, "Sum of the members' weights.", Aggregate("sum", "weight")),
        Column("group", GROUP, "The cluster's group."),
        Column("aggregates", AGGREGATES, "One of the run's aggregates."),
    ),
)

MEMBERSHIPS = Table(
    "memberships",
    "_memberships",
    "one row for each row and each cluster that it is in.",
    (
        _KEY,
        Column("cluster_id", INTEGER, "A cluster that the row is in."),
        Column("role", _ROLE, "core or border, in that cluster."),
        Column("membership", FLOAT, "Above 0, and at most 1."),
    ),
    key_length=2,
)

TREE = Table(
    "tree",
    "_tree",
    "one row for each of the nested clusters.",
    (
        Column("node", INTEGER, "From 1."),
        Column("parent", INTEGER, "NULL for a root."),
        Column("high", FINITE, "The level at which it merges into its parent."),
        Column("low", FLOAT, "The level at which it splits or ends."),
        Column("size", BIGINT, "Rows in it, with those of the nodes under it."),
        Column("stability", FLOAT, "Its excess of mass."),
        Column("selected", BOOLEAN, "Whether the cut chose it."),
        Column("cluster_id", INTEGER, "The cluster that it became."),
    ),
)

RUN = Table(
    "run",
    "_run",
    "how the result was made.",
    (
        Column("format_version", INTEGER, "Version of the layout of these tables."),
        Column("pgdense_version", TEXT, "The release that made the result."),
        Column("created_at", TIMESTAMP, "When the run ended."),
        Column("algorithm", TEXT, "The procedure that was called."),
        Column("parameters", JSON, "Its arguments, with the defaults and columns it used."),
        Column("chosen", JSON, "Parameters that the algorithm chose for itself."),
        Column("source", TEXT, "The table or query that was clustered."),
        Column("fingerprint", TEXT, "A hash of the keys and values that were read."),
        Column("space", TEXT, "Where distances were measured: plane or spheroid."),
        Column("unit", TEXT, "The unit of the distances in this result."),
        Column("settings", JSON, "The session settings that the filter may depend on."),
        Column("counts", JSON, "Rows in all and by role, clusters, and blocks read."),
        Column("skipped", JSON, "How many rows were skipped for each reason."),
        Column("candidate_pairs", BIGINT, "Pairs of rows that had to be looked at one by one."),
        Column("exact_distances", BIGINT, "Exact distances that were computed."),
        Column("timings", JSON, "Seconds spent in each step."),
    ),
    key_length=0,
)
# The record of a result with memberships has these too.
SCORES = (
    Column("partition_coefficient", FLOAT, "The sum of the squared memberships, over the rows."),
    Column("fuzzy_performance_index", FLOAT, "1 - K / (K - 1) * (1 - that), for K clusters."),
)

CHANGES = Table(
    "changes",
    "_changes",
    "what the last refresh did to each cluster.",
    (
        Column("cluster_id", INTEGER, "A cluster of this result, or of the one before."),
        Column(
            "change", Type("text", KINDS_OF_CHANGE), "new, grown, shrunk, merged, split or gone."
        ),
        Column("other_id", INTEGER, "The cluster that it merged into, or split from."),
        Column("size", BIGINT, "NULL if it has merged or gone."),
        Column("previous_size", BIGINT, "NULL if it is new or has split off."),
    ),
)
# OUTPUT_changes has these too if the user has added columns to OUTPUT_clusters.
USER_VALUES = (
    Column("user_values", JSON, "Your columns of a cluster that ended.", is_optional=True),
    Column("ended_at", TIMESTAMP, "When it did.", is_optional=True),
)

SUGGESTIONS = Table(
    "suggestions",
    "",
    "values of eps to try.",
    (
        Column("eps", FLOAT, "A value to try."),
        Column("unit", TEXT, "Its unit."),
        Column("clusters", BIGINT, "The clusters that DBSCAN finds with it."),
        Column("noise_share", FLOAT, "The share of rows that are then noise."),
        Column("largest_share", FLOAT, "The share in the largest cluster."),
        Column("knee", BOOLEAN, "Whether it is at the knee of the k-distance curve."),
    ),
)

CURVE = Table(
    "curve",
    "_curve",
    "the k-distance curve.",
    (
        Column("core_share", FLOAT, "From 0 to 1, in steps of a hundredth."),
        Column("eps", FLOAT, "The least eps at which this share of the rows are cores."),
    ),
)

# Any of these may stand under a result's name.
PARTS = {
    table.part: table
    for table in (LABELS, CLUSTERS, RUN, TREE, MEMBERSHIPS, CHANGES, SUGGESTIONS, CURVE)
}
