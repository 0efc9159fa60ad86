"""The figures that are not maps."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from pgdense.compute.kernels import Floats
from pgdense.plots.data import PlotData, Suggestions
from pgdense.plots.maps import caption
from pgdense.plots.style import (
    COLOURS,
    FAINT,
    INK,
    NOISE,
    length,
    new_figure,
    plain_number,
    tidy,
)

_MOST_BARS = 1500
_MOST_NODES = 1500
_MOST_PERIODS = 25
_DAYS = (-550_000, 2_500_000)  # about the years 460 and 8800
_DARK = "#4d5359"


def reachability(subject: PlotData) -> Figure:
    rows = subject.columns(
        "labels", ["reachability", "cluster_id"], "WHERE ordering > 0 ORDER BY ordering"
    )
    figure = new_figure(f"Reachability of {subject.name}", caption(subject))
    axes, heights = figure.add_subplot(), rows["reachability"]
    floor, ceiling = _log_scale(axes, heights, subject.record["unit"])
    # A bar of many rows stands for its middle one; the peaks that part valleys are drawn behind.
    edges = np.unique(np.linspace(0, len(heights), _MOST_BARS + 1).astype(np.int64))
    heights, middles = np.nan_to_num(heights, nan=ceiling), (edges[:-1] + edges[1:]) // 2
    if len(heights) > _MOST_BARS:
        peaks = np.maximum.reduceat(heights, edges[:-1])
        axes.stairs(peaks, edges, baseline=floor, fill=True, color="#e4e6e9", linewidth=0)
    colours = COLOURS[
        subject.colours_of(np.nan_to_num(rows["cluster_id"][middles]).astype(np.int64))
    ]
    _rectangles(
        axes,
        edges[:-1],
        edges[1:],
        np.full(len(middles), floor),
        heights[middles],
        colours,
        antialiased=False,
    )
    axes.set_xlim(0, max(len(heights), 1))
    axes.xaxis.set_major_formatter(plain_number)
    tidy(axes, "rows, in OPTICS's order", "reachability")
    key = {"in a cluster": COLOURS[0], "noise": NOISE}
    _key(
        figure,
        key | ({"highest of the rows in a bar": "#e4e6e9"} if len(heights) > _MOST_BARS else {}),
    )
    return figure


def hierarchy(subject: PlotData) -> Figure:
    names = ["node", "parent", "high", "low", "size", "cluster_id"]
    nodes = subject.columns("tree", names, f"ORDER BY size DESC, high DESC LIMIT {_MOST_NODES}")
    figure = new_figure(f"Hierarchy of {subject.name}", caption(subject))
    axes, sizes, lefts = figure.add_subplot(), nodes["size"], _side_by_side(nodes)
    is_eps = subject.algorithm != "eps_hdbscan"
    levels = np.concatenate([nodes["low"], nodes["high"]])
    floor, ceiling = _log_scale(axes, levels, subject.record["unit"] if is_eps else "")
    highs, lows = np.nan_to_num(nodes["high"], nan=ceiling), np.maximum(nodes["low"], floor)
    clusters = np.nan_to_num(nodes["cluster_id"]).astype(np.int64)
    colours = np.where(clusters > 0, COLOURS[subject.colours_of(clusters)], "#d9dce0")
    _rectangles(
        axes, lefts, lefts + sizes, lows, highs, colours, edgecolors="white", linewidths=0.3
    )
    total = (lefts + sizes).max(initial=1)
    for node in np.flatnonzero((clusters > 0) & (sizes > total / 45) & (highs > 1.15 * lows)):
        middle = lefts[node] + sizes[node] / 2, np.sqrt(lows[node] * highs[node])
        axes.text(
            *middle,
            str(clusters[node]),
            ha="center",
            va="center",
            color="white",
            size=8.5,
            weight="bold",
        )
    axes.set_xlim(0, total)
    axes.xaxis.set_major_formatter(plain_number)
    level = "eps" if is_eps else "1 / min_points"
    tidy(axes, "rows: a node is as wide as its size, and hangs under its parent", level)
    _key(figure, {"selected as a cluster": COLOURS[0], "not selected": "#d9dce0"})
    return figure


def _side_by_side(nodes: Any) -> Floats:
    """Each node's left edge. The rows that its children lack are shared out around them."""
    positions = {node: position for position, node in enumerate(nodes["node"].tolist())}
    children, sizes = defaultdict(list), nodes["size"]
    for position, parent in enumerate(nodes["parent"].tolist()):
        children[positions.get(parent)].append(position)
    lefts, waiting = np.zeros(len(sizes)), [(None, 0.0, 0.0)]
    while waiting:
        parent, left, size = waiting.pop()
        own = children.pop(parent, [])
        gap = max(size - sizes[own].sum(), 0) / (len(own) + 1)
        for child in own:
            lefts[child] = left + gap
            left = lefts[child] + sizes[child]
            waiting.append((child, lefts[child], sizes[child]))  # type: ignore[arg-type]
    return lefts


def k_distance(subject: PlotData | Suggestions) -> Figure:
    curve, suggestions = (subject.k_distances[part] for part in ("curve", "suggestions"))
    unit = suggestions[0]["unit"] if suggestions else ""
    rows = f"{subject.min_points:,} rows" if subject.min_points else "min_points rows"
    figure = new_figure(
        f"k-distances of {subject.name}",
        f"The eps within which a row has {rows}, itself included, and so is a core",
    )
    axes = figure.add_subplot()
    shares, distances = (
        np.array([point[name] for point in curve]) for name in ("core_share", "eps")
    )
    own = subject.eps or []
    _log_scale(axes, np.array([*distances[1:-1], *own]), unit)  # the farthest row would swamp it
    axes.plot(shares, distances, color=COLOURS[0], lw=2)
    for each in suggestions:
        looks: Any = {"color": COLOURS[1] if each["knee"] else FAINT, "zorder": 3}
        place = np.interp(each["eps"], distances, shares), each["eps"]
        words = f"{length(each['eps'], unit)}: {each['clusters']:,} clusters,"
        words += f" {each['noise_share']:.0%} noise"
        axes.plot(*place, "o", ms=7 if each["knee"] else 5, **looks)
        axes.annotate(
            "suggested, " * each["knee"] + words,
            place,
            (-7, 3) if place[0] > 0.33 else (7, -11),
            textcoords="offset points",
            ha="right" if place[0] > 0.33 else "left",
            size=9,
            weight="bold" if each["knee"] else "normal",
            parse_math=False,
            **looks,
        )
    for eps in own[:8]:
        axes.axhline(eps, color=INK, lw=0.8, ls=(0, (4, 3)))
        words = f"this result, {length(eps, unit)}"
        axes.annotate(
            words, (0, eps), (5, 4), textcoords="offset points", size=9, color=INK, parse_math=False
        )
    axes.set_xlim(0, 1.01)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    tidy(axes, "rows that are cores", "eps")
    return figure


def timeline(subject: PlotData) -> Figure:
    outlines, marks = subject.outlines, subject.marks
    shown = np.argsort(outlines.periods[:_MOST_PERIODS, 0], kind="stable")
    time_type = {c.name: c.base for c in subject.stored.part("clusters").columns}["started_at"]
    # Matplotlib counts days from 1970, and has no room for dates that stand for "never".
    scale, (first, last) = (1, (-np.inf, np.inf)) if time_type == "float8" else (86_400, _DAYS)
    figure = new_figure(f"Timeline of {subject.name}", caption(subject), 2.6 + 0.17 * len(shown))
    counts, periods = figure.subplots(2, sharex=True, height_ratios=[1.7, 0.3 + 0.17 * len(shown)])
    if marks and (is_shown := (marks.times > first * scale) & (marks.times < last * scale)).any():
        times, edges = marks.times[is_shown] / scale, _whole_steps(marks.times[is_shown]) / scale
        for some, colour in ((times, NOISE), (times[marks.clusters[is_shown] > 0], _DARK)):
            heights = np.histogram(some, edges)[0] / marks.share
            counts.stairs(heights, edges, fill=True, color=colour, linewidth=0)
        _key(figure, {"rows in any cluster": _DARK, "noise": NOISE})
    counts.set_visible(marks is not None)
    counts.yaxis.set_major_formatter(plain_number)
    tidy(counts, "", "rows")
    for lane, colour in enumerate(COLOURS[subject.colours_of(outlines.ids[shown])]):
        period = outlines.periods[shown[lane]] / scale
        if first < period[0] and period[1] < last:  # the markers keep a brief cluster in sight
            periods.plot(
                period, [lane] * 2, "-|", color=colour, lw=6, ms=7, mew=2, solid_capstyle="butt"
            )
    names = [f"{outlines.ids[index]}  ({outlines.sizes[index]:,} rows)" for index in shown]
    periods.set_yticks(range(len(shown)), names)
    periods.set_ylim(len(shown) - 0.3, -0.7)
    periods.grid(axis="y", color="#eceef0")
    if time_type != "float8":
        periods.xaxis.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
        periods.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    zoned = time_type == "timestamptz"
    tidy(periods, subject.parameters["time_column"] + ", UTC" * zoned, "the largest clusters")
    return figure


def _whole_steps(times: Floats) -> Floats:
    """Edges of about 120 bins, each a whole number of the data's own steps, such as days."""
    distinct = np.unique(times)
    step = np.diff(distinct).min() if len(distinct) > 1 else max(abs(distinct[0]) * 1e-9, 1)
    steps = round((distinct[-1] - distinct[0]) / step) + 1
    width = -(-steps // 120)
    return distinct[0] + (np.arange(-(-steps // width) + 1.0) * width - 0.5) * step


def _log_scale(axes: Any, values: Floats, unit: str) -> tuple[float, float]:
    """Fit the y axis to the positive values, and give its ends."""
    values = values[np.isfinite(values) & (values > 0)]
    if not len(values):
        values = np.ones(1)
    floor, ceiling = np.quantile(values, 0.002) / 1.3, values.max() * 1.3
    axes.set(yscale="log", ylim=(floor, ceiling))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if ceiling < 3000 * floor else (1,)))
    formatter = FuncFormatter(lambda value, _: length(value, unit))
    axes.yaxis.set_major_formatter(formatter)
    axes.yaxis.set_minor_formatter(formatter if ceiling < 4 * floor else NullFormatter())
    return float(floor), float(ceiling)


def _rectangles(
    axes: Any, lefts: Any, rights: Any, lows: Any, highs: Any, colours: Any, **looks: Any
) -> None:
    corners = np.array([[lefts, lows], [rights, lows], [rights, highs], [lefts, highs]])
    looks.setdefault("linewidths", 0)
    shapes = PolyCollection(list(corners.transpose(2, 0, 1)), facecolors=colours, **looks)
    axes.add_collection(shapes, autolim=False)


def _key(figure: Figure, colours: dict[str, Any]) -> None:
    handles = [Patch(facecolor=colour, label=words) for words, colour in colours.items()]
    figure.legend(
        handles=handles,
        loc="outside lower left",
        ncols=3,
        frameon=False,
        fontsize=9,
        labelcolor=FAINT,
    )
