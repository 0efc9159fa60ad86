"""Draw the figures that are not maps."""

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
    add_legend,
    format_distance,
    format_number,
    new_figure,
    style_axes,
)

_MOST_BARS = 1500
_MOST_NODES = 1500
_MOST_PERIODS = 25
_DAYS = (-550_000, 2_500_000)  # about the years 460 and 8800
_DARK, _PEAK, _UNSELECTED = "#4d5359", "#e4e6e9", "#d9dce0"


def reachability(result: PlotData) -> Figure:
    in_order = "WHERE ordering > 0 ORDER BY ordering"
    rows = result.stored.columns("labels", ["reachability", "cluster_id"], in_order)
    figure = new_figure(f"Reachability of {result.name}", caption(result))
    axes, heights = figure.add_subplot(), rows["reachability"]
    floor, ceiling = _log_scale(axes, heights, result.record["unit"])
    # A bar of many rows stands for its middle one; the peaks that part valleys are drawn behind.
    edges = np.unique(np.linspace(0, len(heights), _MOST_BARS + 1).astype(np.int64))
    heights, middles = np.nan_to_num(heights, nan=ceiling), (edges[:-1] + edges[1:]) // 2
    legend = {"in a cluster": COLOURS[0], "noise": NOISE}
    if len(heights) > _MOST_BARS:
        peaks = np.maximum.reduceat(heights, edges[:-1])
        axes.stairs(peaks, edges, baseline=floor, fill=True, color=_PEAK, linewidth=0)
        legend["highest of the rows in a bar"] = _PEAK
    clusters = np.nan_to_num(rows["cluster_id"][middles]).astype(np.int64)
    colours, floors = COLOURS[result.colours_of(clusters)], np.full(len(middles), floor)
    _rectangles(axes, edges[:-1], edges[1:], floors, heights[middles], colours, antialiased=False)
    axes.set_xlim(0, max(len(heights), 1))
    axes.xaxis.set_major_formatter(format_number)
    style_axes(axes, "rows, in OPTICS's order", "reachability")
    _colour_legend(figure, legend)
    return figure


def hierarchy(result: PlotData) -> Figure:
    names = ["node", "parent", "high", "low", "size", "cluster_id"]
    largest = f"ORDER BY size DESC, high DESC LIMIT {_MOST_NODES}"
    nodes = result.stored.columns("tree", names, largest)
    figure = new_figure(f"Hierarchy of {result.name}", caption(result))
    axes, sizes, lefts = figure.add_subplot(), nodes["size"], _left_edges(nodes)
    is_eps = "min_points" in result.parameters  # otherwise eps is fixed, and min_points varies
    levels = np.concatenate([nodes["low"], nodes["high"]])
    floor, ceiling = _log_scale(axes, levels, result.record["unit"] if is_eps else "")
    highs, lows = np.nan_to_num(nodes["high"], nan=ceiling), np.maximum(nodes["low"], floor)
    clusters = np.nan_to_num(nodes["cluster_id"]).astype(np.int64)
    colours = np.where(clusters > 0, COLOURS[result.colours_of(clusters)], _UNSELECTED)
    _rectangles(
        axes, lefts, lefts + sizes, lows, highs, colours, edgecolors="white", linewidths=0.3
    )
    total = (lefts + sizes).max(initial=1)
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for node in np.flatnonzero((clusters > 0) & (sizes > total / 45) & (highs > 1.15 * lows)):
        middle = lefts[node] + sizes[node] / 2, np.sqrt(lows[node] * highs[node])
        axes.text(*middle, str(clusters[node]), color="white", size=8.5, weight="bold", **centred)
    axes.set_xlim(0, total)
    axes.xaxis.set_major_formatter(format_number)
    level = "eps" if is_eps else "1 / min_points"
    style_axes(axes, "rows: a node is as wide as its size, and hangs under its parent", level)
    _colour_legend(figure, {"selected as a cluster": COLOURS[0], "not selected": _UNSELECTED})
    return figure


def _left_edges(nodes: Any) -> Floats:
    """Return each node's left edge. The rows that its children lack are spread around them."""
    positions = {node: position for position, node in enumerate(nodes["node"].tolist())}
    children, sizes = defaultdict(list), nodes["size"]
    for position, parent in enumerate(nodes["parent"].tolist()):
        children[positions.get(parent)].append(position)
    lefts, stack = np.zeros(len(sizes)), [(None, 0.0, 0.0)]
    while stack:
        parent, left, size = stack.pop()
        own = children.pop(parent, [])
        gap = max(size - sizes[own].sum(), 0) / (len(own) + 1)
        for child in own:
            lefts[child] = left + gap
            left = lefts[child] + sizes[child]
            stack.append((child, lefts[child], sizes[child]))  # type: ignore[arg-type]
    return lefts


def k_distance(result: PlotData | Suggestions) -> Figure:
    curve, suggestions = (result.k_distances[part] for part in ("curve", "suggestions"))
    unit = suggestions[0]["unit"] if suggestions else ""
    rows = f"{result.min_points:,} rows" if result.min_points else "min_points rows"
    figure = new_figure(
        f"k-distances of {result.name}",
        f"The eps within which a row has {rows}, itself included, and so is a core",
    )
    axes = figure.add_subplot()
    shares, distances = (
        np.array([point[name] for point in curve]) for name in ("core_share", "eps")
    )
    own = result.eps or []
    _log_scale(axes, np.array([*distances[1:-1], *own]), unit)  # the farthest row would swamp it
    axes.plot(shares, distances, color=COLOURS[0], lw=2)
    for each in suggestions:
        options: Any = {"color": COLOURS[1] if each["knee"] else FAINT, "zorder": 3}
        point = np.interp(each["eps"], distances, shares), each["eps"]
        text = f"{format_distance(each['eps'], unit)}: {each['clusters']:,} clusters,"
        text += f" {each['noise_share']:.0%} noise"
        axes.plot(*point, "o", ms=7 if each["knee"] else 5, **options)
        axes.annotate(
            f"suggested, {text}" if each["knee"] else text,
            point,
            (-7, 3) if point[0] > 0.33 else (7, -11),
            textcoords="offset points",
            ha="right" if point[0] > 0.33 else "left",
            size=9,
            weight="bold" if each["knee"] else "normal",
            parse_math=False,
            **options,
        )
    for eps in own[:8]:
        axes.axhline(eps, color=INK, lw=0.8, ls=(0, (4, 3)))
        text = f"this result, {format_distance(eps, unit)}"
        axes.annotate(
            text, (0, eps), (5, 4), textcoords="offset points", size=9, color=INK, parse_math=False
        )
    axes.set_xlim(0, 1.01)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    style_axes(axes, "rows that are cores", "eps")
    return figure


def timeline(result: PlotData) -> Figure:
    outlines, rows = result.outlines, result.rows
    shown = np.argsort(outlines.periods[:_MOST_PERIODS, 0], kind="stable")
    time_type = {c.name: c.base for c in result.stored.part("clusters").columns}["started_at"]
    # Matplotlib counts days from 1970, and has no room for dates that stand for "never".
    scale, (first, last) = (1, (-np.inf, np.inf)) if time_type == "float8" else (86_400, _DAYS)
    figure = new_figure(f"Timeline of {result.name}", caption(result), 2.6 + 0.17 * len(shown))
    counts, periods = figure.subplots(2, sharex=True, height_ratios=[1.7, 0.3 + 0.17 * len(shown)])
    if rows and (is_shown := (rows.times > first * scale) & (rows.times < last * scale)).any():
        times, edges = rows.times[is_shown] / scale, _bin_edges(rows.times[is_shown]) / scale
        for some, colour in ((times, NOISE), (times[rows.clusters[is_shown] > 0], _DARK)):
            heights = np.histogram(some, edges)[0] / rows.share
            counts.stairs(heights, edges, fill=True, color=colour, linewidth=0)
        _colour_legend(figure, {"rows in any cluster": _DARK, "noise": NOISE})
    counts.set_visible(rows is not None)
    counts.yaxis.set_major_formatter(format_number)
    style_axes(counts, "", "rows")
    for lane, colour in enumerate(COLOURS[result.colours_of(outlines.ids[shown])]):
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
    zone = ", UTC" if time_type == "timestamptz" else ""
    style_axes(periods, result.parameters["time_column"] + zone, "the largest clusters")
    return figure


def _bin_edges(times: Floats) -> Floats:
    """Return the edges of about 120 bins, each a whole number of the data's steps, such as days."""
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
    formatter = FuncFormatter(lambda value, _: format_distance(value, unit))
    axes.yaxis.set_major_formatter(formatter)
    axes.yaxis.set_minor_formatter(formatter if ceiling < 4 * floor else NullFormatter())
    return float(floor), float(ceiling)


def _rectangles(
    axes: Any, lefts: Any, rights: Any, lows: Any, highs: Any, colours: Any, **options: Any
) -> None:
    corners = np.array([[lefts, lows], [rights, lows], [rights, highs], [lefts, highs]])
    options.setdefault("linewidths", 0)
    shapes = PolyCollection(list(corners.transpose(2, 0, 1)), facecolors=colours, **options)
    axes.add_collection(shapes, autolim=False)


def _colour_legend(figure: Figure, colours: dict[str, Any]) -> None:
    add_legend(figure, [Patch(facecolor=colour, label=text) for text, colour in colours.items()])
