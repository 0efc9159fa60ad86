"""Clusters from the steep areas of a reachability plot: OPTICS's xi method.

It has the predecessor correction of Schubert and Gertz (2018), and gives scikit-learn's labels but
for outliers.
"""

import math
from typing import NamedTuple

import numpy as np

from pgdense.algorithms.base import Nodes
from pgdense.algorithms.steps.resolution import FAR
from pgdense.compute.kernels import Flags, Floats, Ints, inline, kernel
from pgdense.compute.rows import NONE
from pgdense.compute.weights import ALMOST


class Plot(NamedTuple):
    """Each row in the ordering has a bar. A heavy row has a second, for the rest of its weight."""

    bars: Floats  # and an infinite one after them
    predecessors: Ints  # a bar, or NONE
    totals: Floats  # the weight before each bar
    last_bars: Ints  # of each row


def reachability_plot(
    positions: Ints,
    reachabilities: Floats,
    core_distances: Floats,
    predecessors: Ints,
    weights: Floats,
) -> Plot:
    heavy, firsts, lasts = np.flatnonzero(weights > 1), positions, positions
    if len(heavy):
        lasts = (
            positions + np.bincount(positions[heavy], minlength=len(positions)).cumsum()[positions]
        )
        firsts = lasts - (weights > 1)
    count = len(positions) + len(heavy)
    bars, earlier, widths = (
        np.full(count + 1, np.inf),
        np.empty(count, np.int64),
        np.zeros(count + 1),
    )
    bars[firsts], earlier[firsts] = reachabilities, np.append(firsts, NONE)[predecessors]
    widths[firsts + 1] = np.minimum(weights, 1)
    # The first copy offers the others its core distance.
    seconds, is_nearer = lasts[heavy], core_distances[heavy] < reachabilities[heavy]
    bars[seconds] = np.where(is_nearer, core_distances[heavy], reachabilities[heavy])
    earlier[seconds] = np.where(is_nearer, seconds - 1, earlier[seconds - 1])
    widths[seconds + 1] = weights[heavy] - 1
    return Plot(bars, earlier, widths.cumsum(), lasts)


class _Steepness(NamedTuple):
    ratios: Floats  # of each bar to the next
    keep: float  # 1 - xi
    min_points: int
    min_size: float


def cut_by_xi(plot: Plot, xi: float, min_points: int, min_size: int) -> tuple[Nodes, Ints]:
    """Return the nested clusters, inner ones first, and each row's label among the innermost."""
    bars, count, least = plot.bars, len(plot.predecessors), min_size * ALMOST
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = bars[:-1] / bars[1:]
    shared = (
        plot,
        _Steepness(ratios, 1 - xi, min_points, least),
        np.empty((count, 2), np.int64),
        np.empty(count),
    )
    spans = np.empty((_find_clusters(*shared, np.empty((0, 2), np.int64)), 2), np.int64)
    found = _find_clusters(*shared, spans)
    parents, lows, selected = np.full(found, NONE), np.zeros(found), np.zeros(found, np.bool_)
    _nest(spans, bars, parents, lows, selected, np.empty(found, np.int64))
    labels = np.full(count, NONE)
    _label(spans, selected, bars, plot.totals, least, labels)
    rows_before = np.bincount(plot.last_bars + 1).cumsum()
    firsts, stops = spans[:, 0], spans[:, 1] + 1
    highs, sizes = np.minimum(bars[firsts], bars[stops]), rows_before[stops] - rows_before[firsts]
    nodes = Nodes(parents, highs, lows, sizes, np.full(found, np.nan), selected)
    return nodes, labels[plot.last_bars]


@kernel
def _find_clusters(
    whole: Plot, steepness: _Steepness, descents: Ints, peaks: Floats, spans: Ints
) -> int:
    """Return the number of clusters, and list as many as `spans` has room for.

    `descents` are the steep areas down that are still open, and `peaks` the highest value since.
    """
    (plot, predecessors, totals, _), (ratios, keep, min_points, min_size) = whole, steepness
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
        opened, end = kept, _end_of_area(ratios, totals, start, falls, keep, min_points)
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
                first < last
                and totals[last + 1] - totals[first] >= min_size
                and first <= descents[area, 1]
                and last >= start
            ):
                if found < len(spans):
                    spans[found, 0], spans[found, 1] = first, last
                found += 1
        start, peak = end + 1, 0.0
    return found


@inline
def _end_of_area(
    ratios: Floats, totals: Floats, start: int, falls: bool, keep: float, min_points: int
) -> int:
    """Find the last steep step before the plot turns, or is gentle for over `min_points` rows."""
    end = start
    for step in range(start, len(ratios)):
        is_steep = ratios[step] >= 1 / keep if falls else ratios[step] <= keep
        turns = ratios[step] < 1 if falls else ratios[step] > 1
        if turns or totals[step + 1] - totals[end + 1] - is_steep > min_points:
            break
        if is_steep:
            end = step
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
            selected[cluster], labelled_to = True, last


@kernel
def _label(
    spans: Ints, selected: Flags, plot: Floats, totals: Floats, min_size: float, labels: Ints
) -> None:
    """Label the selected spans, less their outliers.

    A steep area runs on over any step, however high, so a far row at either end of the plot would
    join the cluster beside it. A cluster is what grows from its lowest bar without such a step.
    """
    for cluster in range(len(spans)):
        if not selected[cluster]:
            continue
        start, end = spans[cluster, 0], spans[cluster, 1]
        last = start + 1
        for position in range(last, end + 1):
            if plot[position] < plot[last]:
                last = position
        first, level = last - 1, plot[last]
        while first > start or last < end:
            leftwards = last == end or (first > start and plot[first] <= plot[last + 1])
            step = plot[first] if leftwards else plot[last + 1]
            if step > FAR * level and totals[last + 1] - totals[first] >= min_size:
                break
            first, last, level = first - leftwards, last + (not leftwards), max(level, step)
        spans[cluster, 0], spans[cluster, 1], labels[first : last + 1] = first, last, cluster
