"""Usage: python -m benchmarks [NAME ...]"""

import sys

from benchmarks import (
    around,
    breadth,
    budgets,
    calls,
    exporting,
    hierarchies,
    loading,
    matching,
    network,
    objects,
    outlines,
    points,
    rows,
    scale,
    starting,
    stored,
    variants,
    vectors,
)
from benchmarks.harness import bench_database

available = {
    benchmark.__name__: benchmark
    for benchmark in (
        *points.BENCHMARKS,
        *network.BENCHMARKS,
        *starting.BENCHMARKS,
        *calls.BENCHMARKS,
        *rows.BENCHMARKS,
        *objects.BENCHMARKS,
        *vectors.BENCHMARKS,
        *outlines.BENCHMARKS,
        *hierarchies.BENCHMARKS,
        *variants.BENCHMARKS,
        *scale.BENCHMARKS,
        *around.BENCHMARKS,
        *stored.BENCHMARKS,
        *matching.BENCHMARKS,
        *loading.BENCHMARKS,
        *exporting.BENCHMARKS,
        *budgets.BENCHMARKS,
        *breadth.BENCHMARKS,
    )
}
if __name__ == "__main__":  # Dask's workers import this module
    names = sys.argv[1:] or list(available)
    if not set(names) <= set(available):
        sys.exit(f"The benchmarks are: {', '.join(available)}")
    with bench_database() as bench:
        for name in names:
            available[name](bench)
