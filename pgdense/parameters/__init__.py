"""The parameters that operations take, each declared once, with its help and its kind."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Annotated, Any

from pgdense.spec.kinds import Parameter

Source = Annotated[Any, Parameter("The table, view or materialized view to cluster.")]
Result = Annotated[str, Parameter("The name that was given as output.")]
Output = Annotated[
    str, Parameter("Name of the result: tables OUTPUT, OUTPUT_clusters and OUTPUT_run.")
]
Replace = Annotated[bool, Parameter("Overwrite an earlier result of the same name.", "boolean")]
Geometry = Annotated[
    str | None, Parameter("The geometry or geography column. Default: the only one.")
]
Key = Annotated[
    str | Sequence[str] | None,
    Parameter("The columns that identify a row. Default: the primary key, else id.", "names"),
]
Filter = Annotated[
    str | None, Parameter("A boolean SQL expression; only the rows that pass it are clustered.")
]
GroupBy = Annotated[
    str | Sequence[str] | None,
    Parameter("Columns whose groups are each clustered on their own. NULL is a group.", "names"),
]
Weight = Annotated[
    str | None, Parameter("A non-negative column; weight k counts as k rows in the core test.")
]
Eps = Annotated[
    float | str,
    Parameter("Rows at most this far apart are neighbours: '150 m', '0.5 km'.", "distance"),
]
MinPoints = Annotated[
    int, Parameter("A row with this many neighbours, itself included, is a core.", "integer")
]
MinClusterSize = Annotated[int, Parameter("Clusters of fewer rows become noise.", "integer")]
Borders = Annotated[
    bool, Parameter("Let rows next to a core join its cluster. Off gives DBSCAN*.", "boolean")
]
Metric = Annotated[
    str,
    Parameter(
        "How distance is measured: between nearest points, in 3-D, by shape, or between features.",
        choices=("distance", "3d", "hausdorff", "frechet", "euclidean"),
    ),
]
Features = Annotated[
    str | Sequence[str] | None,
    Parameter("Numeric or array columns to cluster by; the geometry is then only drawn.", "names"),
]
Predicate = Annotated[
    str | Callable[[Any, Any], object],
    Parameter("A boolean function of two geometries, such as ST_Touches.", "function"),
]
Reach = Annotated[
    float | str, Parameter("How far apart rows that pass the predicate may be.", "distance")
]
MinWeight = Annotated[
    float,
    Parameter("A row whose neighbours, itself included, weigh this much is a core.", "number"),
]
Outline = Annotated[
    str,
    Parameter(
        "The shape drawn round each cluster.", choices=("convex", "concave", "dissolve", "none")
    ),
]
LabelColumn = Annotated[
    str | None, Parameter("Also write cluster_id into this column, which is added to the source.")
]
Memory = Annotated[str, Parameter("Memory budget; a source that needs more is read in blocks.")]
Threads = Annotated[int | None, Parameter("Threads to compute on. Default: all cores.", "integer")]
MaxEps = Annotated[
    float | str | None,
    Parameter("Rows farther apart are never neighbours. Default: no limit.", "distance"),
]
MinEps = Annotated[
    float | str | None,
    Parameter(
        "No cluster splits below this distance. Default: 0, or from the data if rows share"
        " positions.",
        "distance",
    ),
]
CutEps = Annotated[
    float | str | None,
    Parameter("Label as DBSCAN would at this eps, instead of by xi or cut.", "distance"),
]
Xi = Annotated[
    float, Parameter("The least relative step in reachability that bounds a cluster.", "share")
]
SmallestCluster = Annotated[
    int | None,
    Parameter(
        "The fewest rows in a cluster. Default for xi, eom and leaf: a weight of min_points, or"
        " 5 rows.",
        "integer",
    ),
]
Cut = Annotated[
    str,
    Parameter(
        "How clusters are picked from the hierarchy.",
        choices=("eom", "leaf", "parameter_change", "alpha_shape"),
    ),
]
Quantile = Annotated[
    float, Parameter("For the last two cuts: jumps above this quantile part clusters.", "share")
]
Alpha = Annotated[
    float | None,
    Parameter(
        "For alpha_shape: the squared radius of its discs. Default: from the data.", "number"
    ),
]
Criterion = Annotated[
    str,
    Parameter(
        "What the search maximises.", choices=("silhouette", "density_silhouette", "correlation")
    ),
]
RecutOutput = Annotated[str | None, Parameter("Name of a new result. Default: overwrite this one.")]
SuggestOutput = Annotated[str | None, Parameter("Also write the tables OUTPUT and OUTPUT_curve.")]

EpsLow = Annotated[
    float | str | None,
    Parameter("Rows this near are full neighbours. Default: half of eps_high.", "distance"),
]
EpsHigh = Annotated[
    float | str, Parameter("The distance at which neighbourhood has faded to 0.", "distance")
]
MinPointsLow = Annotated[
    int | None,
    Parameter("A core has more neighbours than this. Default: half of min_points_high.", "whole"),
]
MinPointsHigh = Annotated[
    int | None,
    Parameter("With this many it is a full core. Default: twice min_points_low, or 10.", "integer"),
]
BorderMembership = Annotated[
    str,
    Parameter(
        "Which of a cluster's neighbouring cores sets a border's membership: the weakest tie, as"
        " in the paper, or the strongest.",
        choices=("min", "max"),
    ),
]
MinMembership = Annotated[
    float, Parameter("A row whose best membership is lower is labelled noise.", "degree")
]
Decay = Annotated[
    str,
    Parameter(
        "How a neighbour's membership falls with distance.",
        choices=("linear", "exponential", "crisp"),
    ),
]
EdgeMembership = Annotated[float, Parameter("A neighbour's membership at eps.", "share")]
MinCardinality = Annotated[
    float | None,
    Parameter("A core's memberships sum to at least this. Default: 3.", "number"),
]
RelativeCardinality = Annotated[
    float | None,
    Parameter("Instead of min_cardinality: that sum, as a share of the largest.", "degree"),
]
Standardise = Annotated[
    bool, Parameter("Scale each feature to one range, so that no distance is above 1.", "boolean")
]
Fuzziness = Annotated[
    float, Parameter("The exponent of fuzzy c-means, above 1; larger is softer.", "number")
]
Tolerance = Annotated[float, Parameter("Stop once no centre moves this far.", "limit")]
MaxIterations = Annotated[int, Parameter("Stop after this many steps; 0 gives DBSCAN.", "whole")]
NearestClusters = Annotated[
    int, Parameter("How many clusters may share a row: its own and the nearest others.", "integer")
]
Accuracy = Annotated[
    str, Parameter("A column of metres: the true position is that near with probability 68%.")
]
Samples = Annotated[int, Parameter("Possible positions drawn for each row, up to 32.", "integer")]
Seed = Annotated[int, Parameter("With a row's key, this fixes its draws.", "whole")]
TimeColumn = Annotated[
    str | None,
    Parameter("A timestamp, date or numeric column. Default: the only timestamp or date."),
]
TimeEps = Annotated[
    timedelta | float | str,
    Parameter("Neighbours are at most this far apart in time: '30 minutes'.", "duration"),
]
ValueColumn = Annotated[str | None, Parameter("A numeric column, for value_eps and delta.")]
ValueEps = Annotated[float | None, Parameter("Neighbours' values differ by at most this.", "limit")]
Delta = Annotated[
    float | None,
    Parameter("A cluster admits only values within this of its mean so far.", "limit"),
]
MaxVariance = Annotated[
    float | None,
    Parameter(
        "A core expands only if its neighbours' counts have at most this mean squared distance"
        " from the cluster's mean count. Default: it follows that mean.",
        "limit",
    ),
]
MaxRange = Annotated[
    float | None,
    Parameter("And only if those counts span at most this. Default: no limit.", "limit"),
]
Levels = Annotated[
    float | str | Sequence[float | str] | None,
    Parameter("One eps for each density: '20 m, 80 m'. Default: found from the data.", "distances"),
]
AutoMinPoints = Annotated[bool, Parameter("Choose min_points from the data too.", "boolean")]
Eta = Annotated[
    float, Parameter("How far a row moves towards a rival cluster in each round.", "degree")
]
Rounds = Annotated[int, Parameter("Rounds of moving; with 0 nothing moves.", "whole")]
Scheduler = Annotated[
    Any,
    Parameter(
        "The address of a Dask scheduler, or in Python a Client, to run the blocks on. Not in SQL.",
        "client",
        in_sql=False,
    ),
]
DryRun = Annotated[
    bool, Parameter("Only report the rows, blocks, index use and expected memory.", "boolean")
]
NewRows = Annotated[Any, Parameter("The table or view of the rows to label.")]
AssignOutput = Annotated[str | None, Parameter("Name of the labels. Default: RESULT_assigned.")]
