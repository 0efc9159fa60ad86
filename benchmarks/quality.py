"""Scores on the labelled 2-D sets of deric/clustering-benchmark, as CSV files of id,x,y,class.

Usage: python -m benchmarks.quality FOLDER
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.metrics import v_measure_score

from benchmarks.harness import heading, row
from pgdense import arrays

PUBLISHED = {"r15": (0.74, 0.94), "flame": (0.02, 0.77), "compound": (0.98, 0.74)}


def labelled_set(path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = np.loadtxt(path, str, delimiter=",", skiprows=1)
    return table[:, 1:3].astype(float), table[:, 3]


def best_cut(points: np.ndarray, classes: np.ndarray, cut: str) -> tuple[float, int, float]:
    """The best V-measure over a small grid, and its min_points and quantile."""
    return max(
        (
            v_measure_score(
                classes, arrays.hdbscan(points, min_points=m, cut=cut, quantile=q).labels
            ),
            m,
            q,
        )
        for m, q in product((3, 4, 5, 8), (0.9, 0.925, 0.95, 0.975, 0.99, 0.995))
    )


if __name__ == "__main__":
    heading("V-measure", "Set", "Cut", "pgdense", "min_points", "quantile", "Paper")
    for name, figures in PUBLISHED.items():
        data = labelled_set(Path(sys.argv[1], f"{name}.csv"))
        for cut, figure in zip(("parameter_change", "alpha_shape"), figures, strict=True):
            row(name, cut, *best_cut(*data, cut), figure)
