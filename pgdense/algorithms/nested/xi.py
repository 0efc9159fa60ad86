"""Clusters from the steep areas of a reachability plot: OPTICS's xi method.

It has the predecessor correction of Schubert and Gertz (2018), and gives scikit-learn's labels.
"""

import math

import numpy as np

from pgdense.algorithms.labels import NONE, Nodes
from pgdense.kernels import Flags, Floats, Ints, inline, kernel


def cut_by_xi(
    positions: Ints,
    reachabilities: Floats,
    predecessors: Ints,
    xi: float,
    min_points: int,
    min_size: int,
) -> tuple[Nodes, Ints]:
    """The nested clusters, inner ones first, and each row's. Only the innermost get rows."""
    count = len(positions)
    plot, earlier = np.full(count + 1, np.inf), np.empty(count, np.int64)
    plot[positions], earlier[positions] = reachabilities, np.append(positions, NONE)[predecessors]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = plot[:-1] / plot[1:]
    shared = (
        plot,
        ratios,
        earlier,
        1 - xi,
        min_points,
        min_size,
        np.empty((count, 2), np.int64),
        np.empty(count),
    )
    spans = np.empty((_find_clusters(*shared, np.empty((0, 2), np.int64)), 2), np.int64)
    _find_clusters(*shared, spans)
    found = len(spans)
    nodes = Nodes(
        np.full(found, NONE),
        np.minimum(plot[spans[:, 0]], plot[spans[:, 1] + 1]),
        np.zeros(found),
        spans[:, 1] - spans[:, 0] + 1,
        np.full(found, np.nan),
        np.zeros(found, np.bool_),
    )
    labels = np.full(count, NONE)
    _nest(spans, plot, nodes.parent, nodes.low, nodes.selected, np.empty(found, np.int64), labels)
    return nodes, labels[positions]


@kernel
def _find_clusters(
    plot: Floats,
    ratios: Floats,
    predecessors: Ints,
    keep: float,
    min_points: int,
    min_size: int,
    descents: Ints,
    peaks: Floats,
    spans: Ints,
) -> int:
    """Returns the number of clusters, and lists as many as `spans` has room for.

    `descents` are the steep areas down that are still open, and `peaks` the highest value since.
    """
    found, opened, start, peak = 0, 0, 0, 0.0
    while start < len(ratios):
        peak, falls = max(peak, plot[start]), ratios[start] >= 1 / keep
        if not (falls or ratios[start] <= keep):
            start += 1
            continue
        kept = 0
        for area in range(opened if peak < math.inf else 0):
            if peak <= plot[descents[area, 0]] * keep:
                descents[kept, 0], descents[kept, 1] = descents[area, 0], descents[area, 1]
                peaks[kept], kept = max(peaks[area], peak), kept + 1
        opened, end = kept, _end_of_area(ratios, start, falls, keep, min_points)
        if falls:
            descents[opened, 0], descents[opened, 1], peaks[opened] = start, end, 0.0
            opened += 1
        for area in range(-1 if falls else opened - 1, -1, -1):
            if plot[end + 1] * keep < peaks[area]:
                continue
            first, last = _trim(
                plot, predecessors, descents[area, 0], descents[area, 1], start, end, keep
            )
            if (
                last - first + 1 >= max(min_size, 2)
                and first <= descents[area, 1]
                and last >= start
            ):
                if found < len(spans):
                    spans[found, 0], spans[found, 1] = first, last
                found += 1
        start, peak = end + 1, 0.0
    return found


@inline
def _end_of_area(ratios: Floats, start: int, falls: bool, keep: float, min_points: int) -> int:
    """The last steep step before the plot turns, or is gentle for over `min_points` steps."""
    end = start
    for step in range(start, len(ratios)):
        if ratios[step] >= 1 / keep if falls else ratios[step] <= keep:
            end = step
        elif (ratios[step] < 1 if falls else ratios[step] > 1) or step - end > min_points:
            break
    return end


@inline
def _trim(
    plot: Floats,
    predecessors: Ints,
    first: int,
    down_end: int,
    up_start: int,
    last: int,
    keep: float,
) -> tuple[int, int]:
    """Bring a cluster's two ends to the same height; then drop rows reached from outside it."""
    left, right = plot[first], plot[last + 1]
    if left * keep >= right:
        while plot[first + 1] > right and first < down_end:
            first += 1
    elif right * keep >= left:
        while plot[last - 1] > left and last > up_start:
            last -= 1
    while first < last and not (plot[first] > plot[last] or first <= predecessors[last] < last):
        last -= 1
    return first, last


@kernel
def _nest(
    spans: Ints,
    plot: Floats,
    parents: Ints,
    lows: Floats,
    selected: Flags,
    orphans: Ints,
    labels: Ints,
) -> None:
    waiting, labelled_to = 0, -1
    for cluster in range(len(spans)):
        first, last = spans[cluster, 0], spans[cluster, 1]
        while (
            waiting
            and first <= spans[orphans[waiting - 1], 0]
            and spans[orphans[waiting - 1], 1] <= last
        ):
            waiting -= 1
            parents[orphans[waiting]] = cluster
        orphans[waiting], waiting = cluster, waiting + 1
        # Reachability does not fall below this anywhere inside.
        lows[cluster] = math.inf
        for position in range(first + 1, last + 1):
            lows[cluster] = min(lows[cluster], plot[position])
        if first > labelled_to:
            labels[first : last + 1], selected[cluster], labelled_to = cluster, True, last
