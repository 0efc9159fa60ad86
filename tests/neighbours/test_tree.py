"""The tree's own steps, on more rows than a few leaves hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdense import arrays
from pgdense.compute.pool import Pool
from pgdense.neighbours.tree import point_ordering
from pgdense.neighbours.tree.boxes import build_tree, leaf_starts
from tests.support import oracle

SEEDS = st.integers(0, 2**32)


def towns(rng, count, axes):
    """Whole coordinates, so that distances tie, in blobs that range from stacks to strays."""
    centres, spreads = rng.integers(0, 150, (12, axes)), rng.choice([0, 0.7, 2, 6, 40], 12)
    homes = rng.integers(0, 12, count)
    return np.rint(centres[homes] + rng.normal(size=(count, axes)) * spreads[homes, None])


@given(SEEDS, st.sampled_from([1, 2, 4, 9, 120]), st.sampled_from([None, 0, 1, 3, 8, 25]))
def test_the_ordering_of_many_leaves_equals_the_definition(seed, min_points, max_eps):
    rng = np.random.default_rng(seed)
    count = rng.integers(100, 600)
    points = towns(rng, count, rng.choice([2, 3]))
    weights = rng.choice([0, 0.5, 1, 5], count).tolist() if rng.random() < 0.3 else None
    groups = rng.integers(0, rng.choice([1, 1, 3, 30]), count)
    distances = np.sqrt(((points[:, None] - points) ** 2).sum(axis=2))
    distances[groups[:, None] != groups] = np.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(point_ordering, "_LEAVES_PER_TASK", 1)
        patch.setattr(point_ordering, "_STEPS_PER_CALL", 50)
        found = arrays.optics(
            points, min_points=min_points, max_eps=max_eps, weight=weights, group_by=groups
        )
    columns = found.ordering, found.reachability, found.core_distance, found.predecessor
    expected = oracle.optics(distances, min_points, np.inf if max_eps is None else max_eps, weights)
    assert tuple(column.tolist() for column in columns) == expected


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
def test_a_border_of_two_clusters_is_visited_with_the_first_or_before_both(rows):
    left = np.column_stack([np.linspace(-1, 0, 40) ** 3 - 1, np.zeros(40)])
    left[:-1, 0] -= 0.5
    for points in (np.vstack([left, -left, [0, 0]])[rows], np.vstack([left, [0, 0], -left])[rows]):
        found = arrays.optics(points, min_points=5, max_eps=1)
        ordering, _, _, predecessors = oracle.optics(oracle.planar_distances(points), 5, 1)
        assert (found.ordering.tolist(), found.predecessor.tolist()) == (ordering, predecessors)


@given(SEEDS, st.integers(1, 700), st.sampled_from([1, 3, 1000]))
def test_siblings_lie_on_two_sides_of_a_split(seed, count, positions):
    points = np.random.default_rng(seed).integers(0, positions, (count, 2)).astype(float)
    with Pool(2) as pool:
        tree = build_tree(np.stack([points, points], axis=1), np.zeros(count, np.int64), pool)
    assert sorted(tree.objects) == list(range(count))
    lows = np.minimum.reduceat(points[tree.objects], leaf_starts(tree)[:-1])
    assert np.array_equal(tree.boxes[tree.leaves : 2 * tree.leaves, 0], lows)
    nodes = tree.boxes[2 : 2 * tree.leaves]
    assert (nodes[::2, 1] <= nodes[1::2, 0]).any(axis=1).all()
