"""Feature vectors, beside the fastest exact peers."""

from functools import partial

import numpy as np

import pgdense
from benchmarks import data
from benchmarks.harness import Bench, heading, row, seconds, versus
from benchmarks.points import COLUMNS

MIN_POINTS = 10
SENTENCES = 15_000


def _typical_eps(vectors: np.ndarray) -> float:
    """Return the radius that makes about two rows in three cores."""
    from scipy.spatial.distance import cdist

    distances = np.sort(cdist(vectors[:100], vectors), axis=1)
    return float(f"{np.quantile(distances[:, MIN_POINTS - 1], 0.67):.3g}")


def _dbscan(work: str, vectors: np.ndarray, eps: float, target: str, metric="euclidean") -> None:
    from sklearn.cluster import DBSCAN

    ours = partial(pgdense.arrays.dbscan, vectors, eps=eps, min_points=MIN_POINTS, metric=metric)
    # Its trees are quicker only in a few dimensions.
    methods = ("kd_tree", "brute") if vectors.shape[1] <= 16 else ("brute",)
    peers = [
        DBSCAN(eps, min_samples=MIN_POINTS, metric=metric, algorithm=method, n_jobs=-1)
        for method in methods
    ]
    peer = min(seconds(partial(each.fit, vectors), False, 1) for each in peers)
    if metric == "euclidean" and vectors.dtype == np.float64:
        assert np.array_equal(np.flatnonzero(ours().core), peers[0].core_sample_indices_)
    versus(f"{work}, eps {eps:g}", seconds(ours), peer, target)


def _hdbscan(work: str, vectors: np.ndarray, target: str) -> None:
    from hdbscan_rs import HDBSCAN

    ours = seconds(partial(pgdense.arrays.hdbscan, vectors, min_points=MIN_POINTS))
    peer = HDBSCAN(min_cluster_size=MIN_POINTS, min_samples=MIN_POINTS)
    versus(work, ours, seconds(partial(peer.fit_predict, vectors), False, 1), target)


def vector_dbscan(bench: Bench) -> None:
    heading("DBSCAN on vectors, beside scikit-learn's quickest method", *COLUMNS)
    vectors = data.unit_blobs(20_000, 384, 200)
    _dbscan("20,000 unit vectors x 384 in 200 blobs", vectors, _typical_eps(vectors), "2x")
    vectors = data.blobs(20_000, 384, 1)
    _dbscan("20,000 x 384 in one blob", vectors, _typical_eps(vectors), "1x")
    for count, width in ((50_000, 6), (50_000, 16), (20_000, 64), (20_000, 128), (10_000, 1536)):
        vectors = data.blobs(count, width, 40)
        _dbscan(f"{count:,} x {width:,} in 40 blobs", vectors, _typical_eps(vectors), "1x")


def vector_hdbscan(bench: Bench) -> None:
    heading("HDBSCAN on vectors in 40 blobs, beside `hdbscan-rs`", *COLUMNS)
    for count, width, target in (
        (100_000, 6, "2x"),
        (50_000, 16, "2x"),
        (10_000, 64, "1x"),
        (5_000, 384, "10x"),
        (3_000, 1536, "1x"),
    ):
        _hdbscan(f"{count:,} x {width:,}", data.blobs(count, width, 40), target)


def embeddings(bench: Bench) -> None:
    """The first run fetches the model and embeds the sentences."""
    vectors = data.sentence_embeddings(SENTENCES)
    heading(f"{len(vectors):,} sentences of Python docstrings, by all-MiniLM-L6-v2", *COLUMNS)
    _dbscan("DBSCAN by cosine, beside scikit-learn", vectors, 0.3, "1x", "cosine")
    _dbscan("DBSCAN, beside scikit-learn", vectors, 0.775, "1x")
    _hdbscan("HDBSCAN on 5,000, beside `hdbscan-rs`", vectors[:5000].astype(float), "1x")

    heading("The same by cosine, table to table", "Column", "Seconds")
    bench.sql("CREATE TABLE sentences (id int PRIMARY KEY, embedding float4[])")
    with bench.connection.cursor().copy("COPY sentences FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "float4[]"])
        for each in enumerate(vectors.tolist()):
            copy.write_row(each)
    kinds = ["float8[]", "float4[]"]
    if bench.sql("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount:
        bench.sql("CREATE EXTENSION IF NOT EXISTS vector")
        kinds += ["vector(384)", "halfvec(384)"]
    run = partial(pgdense.dbscan, bench.url, "sentences", output="ours", features="embedding")
    for kind in kinds:
        bench.sql(f"ALTER TABLE sentences ALTER embedding TYPE {kind}")
        bench.sql("VACUUM ANALYZE sentences")
        work = partial(run, metric="cosine", eps=0.3, min_points=MIN_POINTS)
        row(f"`{kind}`", bench.seconds_to_write(work))


BENCHMARKS = (vector_dbscan, vector_hdbscan, embeddings)
