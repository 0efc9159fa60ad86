"""Get a run's kernels ready while its rows are read."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pgdense.compute.compiling import helpers
from pgdense.compute.pool import Pool
from pgdense.compute.rows import Rows
from pgdense.postgres.reading.source import Source
from pgdense.spec.parameters import FEATURES, METRICS, POINTS, SHAPES
from pgdense.spec.request import Request

_MOST_PROCESSES = 4  # with more, they mostly repeat each other's work


@contextmanager
def compiling_ahead(request: Request, source: Source, pool: Pool) -> Iterator[None]:
    """If a kernel proves not to be cached, have other processes compile those that come later."""
    kinds = {"Point": [POINTS], "Geometry": [POINTS, SHAPES]}.get(source.shape, [SHAPES])
    if source.features:
        kinds = [FEATURES]
    elif request.predicate or POINTS not in METRICS[request.metric]:
        kinds = [SHAPES]
    count = 0 if request.dry_run else min(pool.threads, _MOST_PROCESSES) - 1
    with helpers(count, request.declaration.name, request.metric, request.outline, *kinds):
        if "numba" not in sys.modules and not request.dry_run:
            # Every run needs this kernel, and the first to be called loads numba.
            pool.start(lambda: Rows(np.arange(1), np.zeros((1, 2))).placed)
        yield
