"""Scores on the labelled 2-D sets of deric/clustering-benchmark, as CSV files of id,x,y,class.

Usage: python -m benchmarks.quality FOLDER
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score, v_measure_score

from benchmarks.data import mixed_densities
from benchmarks.harness import heading, row
from pgdense import arrays
from pgdense.registry import OPERATIONS

ALGORITHMS = [name for name in OPERATIONS if hasattr(arrays, name) and name != "suggest"]
WITHOUT_EPS = ("optics", "hdbscan", "vdbscan", "dmdbscan", "vddbscan")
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


def settings(name: str, eps: float, k: int, count: int) -> dict[str, object]:
    """An algorithm's arguments at one point of the grid. All others keep their defaults."""
    plain = {"eps": eps, "min_points": k}
    return {
        "fuzzy_core_dbscan": {"eps": eps, "min_points_low": k - 1},
        "fuzzy_border_dbscan": {"eps_high": 2 * eps, "min_points": k},
        "fuzzy_dbscan": {"eps_high": eps, "min_points_low": k // 2},
        "fn_dbscan": {"eps": eps, "min_cardinality": k / 2},
        "fdbscan": plain | {"accuracy": np.full(count, eps / 10)},
        "st_dbscan": plain | {"time": np.zeros(count), "time_eps": 0},
        "gdbscan": {"eps": eps, "min_weight": k, "predicate": lambda a, b: True},
        "eps_hdbscan": {"eps": eps, "min_cluster_size": k},
        "ao_dbscan": {},
        **{each: {"min_points": k} for each in WITHOUT_EPS},
    }.get(name, plain)


def best_score(name: str, points: np.ndarray, classes: np.ndarray) -> float:
    """Over 20 values of eps, from 1 to 20 times the median distance to the nearest row."""
    spacing = np.median(KDTree(points).query(points, 2)[0][:, 1])
    grid = product(spacing * np.geomspace(1, 20, 20), (4, 6, 10, 16))
    tries = {repr(each): each for each in (settings(name, *at, len(points)) for at in grid)}
    found = (getattr(arrays, name)(points, **each).labels for each in tries.values())
    return max(adjusted_rand_score(classes, labels) for labels in found)


def every_algorithm(folder: Path) -> None:
    sets = {path.stem: labelled_set(path) for path in sorted(folder.glob("*.csv"))}
    sets["mixed"] = mixed_densities()
    heading("Adjusted Rand index", "Algorithm", *sets)
    for name in ALGORITHMS:
        row(f"`{name}`", *(f"{best_score(name, *data):.2f}" for data in sets.values()))


if __name__ == "__main__":
    heading("V-measure", "Set", "Cut", "pgdense", "min_points", "quantile", "Paper")
    for name, figures in PUBLISHED.items():
        data = labelled_set(Path(sys.argv[1], f"{name}.csv"))
        for cut, figure in zip(("parameter_change", "alpha_shape"), figures, strict=True):
            row(name, cut, *best_cut(*data, cut), figure)
    every_algorithm(Path(sys.argv[1]))
