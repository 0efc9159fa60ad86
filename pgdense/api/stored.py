"""Operations on a stored result."""

from typing import TYPE_CHECKING

from pgdense import parameters as p
from pgdense.api import perform
from pgdense.api.run import Run
from pgdense.parameters.operations import operation

if TYPE_CHECKING:
    from pgdense.postgres.connect import Database


@operation
def recut(
    db: "Database",
    result: p.Result,
    *,
    output: p.RecutOutput = None,
    eps: p.CutEps = None,
    xi: p.Xi | None = None,
    cut: p.Cut | None = None,
    min_cluster_size: p.SmallestCluster = None,
    quantile: p.Quantile | None = None,
    alpha: p.Alpha = None,
    min_membership: p.MinMembership | None = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    min_eps: p.MinEps = None,
) -> Run:
    """Label a stored ordering, hierarchy or fuzzy result anew. Other parameters stay the same."""
    return Run(db, perform("recut", db, locals()))


@operation
def assign(
    db: "Database",
    result: p.Result,
    source: p.NewRows,
    *,
    output: p.AssignOutput = None,
    geometry: p.Geometry = None,
    key: p.Key = None,
    filter: p.Filter = None,
    replace: p.Replace = False,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
) -> Run:
    """Label new rows with the clusters of a stored result, which stays as it is.

    `geometry`, `key` and `filter` are those of the new rows. Groups, weights, times, values and
    features must be in columns named as the result's were.
    """
    return Run(db, perform("assign", db, locals()))


@operation
def refresh(
    db: "Database",
    result: p.Result,
    *,
    memory: p.Memory = "2 GB",
    threads: p.Threads = None,
    scheduler: p.Scheduler = None,
    dry_run: p.DryRun = False,
) -> Run:
    """Run a result again on its source as that is now. Clusters keep their ids."""
    return Run(db, perform("refresh", db, locals()))


@operation
def drop(db: "Database", result: p.Result) -> list[str]:
    """Remove the tables of a result.

    Returns their names. A table that pgdense did not make is never dropped, and a `label_column`
    stays in the source.
    """
    return perform("drop", db, locals())["dropped"]
