"""The parameters that several operations share. An operation declares its own in its own file.

An annotation gives the type that the operation sees. A distance has by then become a number in the
result's unit.
"""

from dataclasses import dataclass
from typing import Annotated, Any

from pgdense.spec.kinds import (
    CLIENT,
    COUNT,
    DEGREE,
    DISTANCE,
    FLAG,
    GEOMETRY,
    NAMES,
    RELATION,
    SRID,
    Parameter,
)

POINTS, SHAPES, FEATURES = "points", "shapes", "features"

# What each metric can measure. A point is a shape too, but is read more quickly as a point.
METRICS = {
    "distance": (POINTS, SHAPES, FEATURES),
    "3d": (POINTS,),
    "hausdorff": (SHAPES,),
    "frechet": (SHAPES,),
    "euclidean": (FEATURES,),
    "cosine": (FEATURES,),
}

# Columns with these names, in lower case, hold degrees.
LONGITUDES = ("longitude", "lon", "lng", "long")
LATITUDES = ("latitude", "lat")

# These say which rows a call reads.
OF_THE_SOURCE = ("query", "geometry", "x", "y", "srid", "key", "filter")

Source = Annotated[
    str | None,
    Parameter("The table, view or materialized view to cluster.", RELATION, positional=True),
]
Result = Annotated[str, Parameter("The name that was given as output.", positional=True)]
Output = Annotated[
    str | None,
    Parameter(
        "Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run. Python and the shell"
        " write nothing without it."
    ),
]
Eps = Annotated[
    float,
    Parameter(
        "Rows at most this far apart are neighbours: '150 m', '0.5 km'.", DISTANCE, loosen="larger"
    ),
]
MinPoints = Annotated[
    int,
    Parameter(
        "A row with this many neighbours, itself included, is a core.", COUNT, loosen="smaller"
    ),
]
Borders = Annotated[
    bool, Parameter("Let rows next to a core join its cluster. Off gives DBSCAN*.", FLAG)
]
Standardise = Annotated[
    bool, Parameter("Scale each feature to one range, so that no distance is above 1.", FLAG)
]
MinMembership = Annotated[
    float,
    Parameter(
        "A row whose best membership is lower is labelled noise.", DEGREE, loosen="smaller if given"
    ),
]
MinEps = Annotated[
    float | None,
    Parameter(
        "No cluster splits below this distance. Default: 0, or from the data if rows share"
        " positions.",
        DISTANCE,
        since=(0, 3),
    ),
]
CutEps = Annotated[
    float | None,
    Parameter(
        "Label as DBSCAN would at this eps, instead of by xi or cut.", DISTANCE, loosen="larger"
    ),
]
SmallestCluster = Annotated[
    int | None,
    Parameter(
        "The fewest rows in a cluster. Default for xi, eom and leaf: a weight of min_points, or"
        " 5 rows.",
        COUNT,
    ),
]


@dataclass(frozen=True, kw_only=True)
class Shared:
    """These follow an operation's own parameters, in this order. The run acts on them."""

    min_cluster_size: Annotated[
        int | None, Parameter("Clusters of fewer rows become noise.", COUNT)
    ] = 1
    query: Annotated[
        str | None, Parameter("A SELECT whose rows take the place of source.", since=(0, 5))
    ] = None
    geometry: Annotated[
        str | None, Parameter("The geometry or geography column. Default: the only one.")
    ] = None
    x: Annotated[
        str | None,
        Parameter(
            "A numeric column of longitudes or eastings, instead of a geometry.", since=(0, 5)
        ),
    ] = None
    y: Annotated[str | None, Parameter("The column of latitudes or northings.", since=(0, 5))] = (
        None
    )
    srid: Annotated[
        int | None,
        Parameter("The reference system of x and y. Default: 4326.", SRID, since=(0, 5)),
    ] = None
    key: Annotated[
        str | list[str] | None,
        Parameter(
            "The columns that identify a row. Default: the primary key, else id, else a row_id.",
            NAMES,
        ),
    ] = None
    filter: Annotated[
        str | None, Parameter("A boolean SQL expression; only the rows that pass it are clustered.")
    ] = None
    around: Annotated[
        str | None,
        Parameter(
            "A geometry. The result has only the clusters with a member in it, and its noise.",
            GEOMETRY,
            since=(0, 5),
        ),
    ] = None
    group_by: Annotated[
        str | list[str] | None,
        Parameter("Columns whose groups are each clustered on their own. NULL is a group.", NAMES),
    ] = None
    weight: Annotated[
        str | None,
        Parameter(
            "A non-negative column; weight k counts as k rows in the core test.", measure="weight"
        ),
    ] = None
    metric: Annotated[
        str,
        Parameter(
            "How distance is measured: between nearest points, in 3-D, by shape, or between"
            " features.",
            choices=tuple(METRICS),
        ),
    ] = "distance"
    features: Annotated[
        str | list[str] | None,
        Parameter(
            "Numeric, array or pgvector columns to cluster by; the geometry is then only drawn.",
            NAMES,
        ),
    ] = None
    outline: Annotated[
        str,
        Parameter(
            "The shape drawn round each cluster.", choices=("convex", "concave", "dissolve", "none")
        ),
    ] = "convex"
    keep: Annotated[
        str | list[str] | None,
        Parameter("Columns of the source to copy beside the labels, or *.", NAMES, since=(0, 5)),
    ] = None
    aggregates: Annotated[
        str | None,
        Parameter(
            "SQL over each cluster's rows, for columns of the clusters: 'sum(cost) AS cost'.",
            since=(0, 5),
        ),
    ] = None
    label_column: Annotated[
        str | None,
        Parameter("Also write cluster_id into this column, which is added to the source."),
    ] = None
    replace: Annotated[bool, Parameter("Overwrite an earlier result of the same name.", FLAG)] = (
        False
    )
    keep_ids: Annotated[
        bool,
        Parameter(
            "Update an earlier result of the same name, keeping its cluster ids and your columns.",
            FLAG,
            since=(0, 5),
        ),
    ] = False
    memory: Annotated[
        str, Parameter("Memory budget; a source that needs more is read in blocks.")
    ] = "2 GB"
    threads: Annotated[
        int | None, Parameter("Threads to compute on. Default: all cores.", COUNT)
    ] = None
    scheduler: Annotated[
        Any,
        Parameter(
            "The address of a Dask scheduler, or in Python a Client, to run the blocks on. Not in"
            " SQL.",
            CLIENT,
        ),
    ] = None
    dry_run: Annotated[
        bool, Parameter("Only report the rows, blocks, index use and expected memory.", FLAG)
    ] = False
