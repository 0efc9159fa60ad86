"""Draw the cluster map, and the map of fuzzy memberships."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps, patheffects
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from pgdense.compute.kernels import Floats, Ints
from pgdense.compute.ragged import ranges
from pgdense.geometry.shapes import HOLE, LINE, POINT, Shapes
from pgdense.plots import style
from pgdense.plots.data import PlotData
from pgdense.plots.frame import Frame
from pgdense.plots.style import (
    COLOURS,
    INK,
    NOISE,
    add_legend,
    format_number,
    new_figure,
    style_axes,
)
from pgdense.postgres.results.plot_queries import MOST_CLUSTERS, LabelledRows

_MOST_DOTS = 60_000  # more are counted into pixels
_PIXELS = 1100
_MOST_LABELS = 12
_HALO = [patheffects.withStroke(linewidth=2.5, foreground="white")]


def caption(result: PlotData) -> str:
    counts, parameters = result.record["counts"], result.parameters
    names = ("eps", "eps_high", "time_eps", "min_points", "min_cluster_size")
    given = [(name, parameters[name]) for name in names if parameters.get(name) not in (None, 1)]
    settings = "".join(f", {n} {', '.join(v) if isinstance(v, list) else v}" for n, v in given)
    noise = counts["noise"] / max(counts["rows"] - counts["skipped"], 1)
    return (
        f"{result.algorithm}{settings}  ·  {counts['clusters']:,} clusters in"
        f" {counts['rows']:,} rows  ·  {noise:.0%} noise"
    )


def cluster_map(result: PlotData) -> Figure:
    frame, rows, outlines = result.frame, result.rows, result.outlines
    figure = new_figure(
        f"Clusters of {result.name}", caption(result), _height(frame, style.WIDTH - 0.8)
    )
    axes = _map_axes(figure.add_subplot(), frame)
    colours = result.colours_of(outlines.ids)
    owners = np.repeat(colours, np.diff(outlines.shapes.first_paths))
    vertices = frame.paths(outlines.shapes)
    for colour in np.unique(owners):
        path = _compound_path(outlines.shapes, vertices, np.flatnonzero(owners == colour))
        options = {"edgecolors": COLOURS[colour], "facecolors": COLOURS[colour] + "1c"}
        axes.add_collection(PathCollection([path], linewidths=0.6, zorder=3, **options))
    if rows:
        _draw_rows(axes, frame, rows, to_rgba_array(COLOURS), result.colours_of(rows.clusters))
    else:
        axes.scatter(*frame.project(outlines.centres).T, s=8, c=COLOURS[colours], linewidths=0)
    _label_largest(axes, frame, outlines.ids, frame.project(outlines.centres))
    dots = {"in a cluster": COLOURS[0], "noise": NOISE} if rows else {"centre": COLOURS[0]}
    handles = [Line2D([], [], ls="", marker="o", ms=5, color=c, label=t) for t, c in dots.items()]
    if len(outlines.shapes.kinds):
        some = result.record["counts"]["clusters"] > MOST_CLUSTERS
        text = f"outline, of the {MOST_CLUSTERS:,} largest" if some else "outline"
        handles.append(Line2D([], [], lw=1, color=COLOURS[0], label=text))
    if rows and rows.share < 1:
        handles.append(Line2D([], [], ls="", label=f"a sample of {rows.share:.1%} of the rows"))
    add_legend(figure, handles)
    return figure


def membership_map(result: PlotData) -> Figure:
    frame, rows, shades = result.frame, result.rows, colormaps["viridis_r"]
    height = _height(frame, style.WIDTH - 2.8) if rows else 4
    figure = new_figure(f"Memberships of {result.name}", caption(result), height)
    if rows:
        axes, bars = figure.subplots(1, 2, width_ratios=[4.5, 1])
        levels = np.where(rows.clusters > 0, (rows.memberships * 15.999).astype(np.int64), 16)
        colours = np.vstack([shades(np.linspace(0.06, 1, 16)), to_rgba_array(NOISE)])
        _draw_rows(_map_axes(axes, frame), frame, rows, colours, levels)
    else:
        bars = figure.add_subplot()
    members = result.stored.columns("labels", ["membership"], "WHERE cluster_id > 0")
    counts, edges = np.histogram(members["membership"], np.linspace(0, 1, 17))
    bars.barh(edges[:-1], counts, 0.056, align="edge", color=shades(np.linspace(0.06, 1, 16)))
    bars.set_ylim(0, 1)
    bars.xaxis.set_major_locator(MaxNLocator(2, integer=True))
    bars.xaxis.set_major_formatter(format_number)
    style_axes(bars, "rows", "membership in the best cluster; grey is noise")
    return figure


def _height(frame: Frame, width: float) -> float:
    across, up = frame.high - frame.low
    return float(np.clip(width * up / across + 0.8, 3.2, 9))


def _map_axes(axes: Any, frame: Frame) -> Any:
    axes.set(xlim=(frame.low[0], frame.high[0]), ylim=(frame.low[1], frame.high[1]), aspect="equal")
    crs, unit = frame.crs, ""
    if frame.in_degrees:
        for axis, index, scale, signs in (
            (axes.xaxis, 0, frame.x_scale, "WE"),
            (axes.yaxis, 1, 1, "SN"),
        ):
            low, high = frame.low[index] / scale, frame.high[index] / scale
            locator = MaxNLocator(7 - index, steps=[1, 1.5, 2, 3, 5, 6, 10])
            ticks: Any = locator.tick_values(low, high)
            ticks = ticks[(ticks >= low) & (ticks <= high) & (abs(ticks) <= (720, 90)[index])]
            axis.set_ticks(ticks * scale, [_degrees(tick, signs) for tick in ticks])
    else:
        in_km = crs is not None and crs.unit == "metre" and (frame.high - frame.low).max() > 5000
        unit = "km" if in_km else crs.unit if crs else ""
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(lambda value, _: f"{value / (1000 if in_km else 1):,.10g}")
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    style_axes(axes, f"{unit}, in {crs.name}" if crs and unit else "")
    _scale_bar(axes, frame)
    return axes


def _degrees(value: float, signs: str) -> str:
    value = round((value + 180) % 360 - 180, 8)
    return f"{abs(value):.10g}°" + ("" if abs(value) in (0, 180) else signs[int(value > 0)])


def _scale_bar(axes: Any, frame: Frame) -> None:
    width, metres = (frame.high - frame.low)[0], frame.metres_per_unit()
    if not metres or width * metres > 6e6:  # no one scale holds over a wider map
        return
    power = 10 ** math.floor(math.log10(width * metres / 5))
    bar = max(step * power for step in (1, 2, 5) if step * power <= width * metres / 5)
    left, text = 0.97 - bar / metres / width, style.format_distance(bar, "metre")
    options = {"transform": axes.transAxes, "color": INK, "path_effects": _HALO, "zorder": 6}
    axes.plot([left, 0.97], [0.025] * 2, lw=1.5, solid_capstyle="butt", **options)
    axes.text((left + 0.97) / 2, 0.035, text, ha="center", va="bottom", size=8.5, **options)


def _draw_rows(
    axes: Any, frame: Frame, rows: LabelledRows, colours: Floats, colour_indices: Ints
) -> None:
    """Draw each row in its colour. The last colour is that of noise, which lies lowest."""
    shapes, noise = rows.shapes, len(colours) - 1
    vertices, colour_indices = (
        frame.paths(shapes),
        np.repeat(colour_indices, np.diff(shapes.first_paths)),
    )
    is_dot = shapes.kinds == POINT
    dots, dot_colours = vertices[shapes.first_vertices[:-1][is_dot]], colour_indices[is_dot]
    if len(dots) > _MOST_DOTS:
        extent = (frame.low[0], frame.high[0], frame.low[1], frame.high[1])
        image = _rasterise(frame, dots, colours, dot_colours)
        axes.imshow(image, origin="lower", extent=extent, interpolation="antialiased", zorder=2)
    elif len(dots):
        order, size = np.argsort(dot_colours != noise), np.clip(400 / len(dots) ** 0.5, 1.5, 30)
        sizes = np.where(dot_colours[order] == noise, 0.6, 1) * size
        options = {
            "c": colours[dot_colours[order]],
            "linewidths": 0,
            "rasterized": len(dots) > 5000,
        }
        axes.scatter(*dots[order].T, s=sizes, zorder=2, **options)
    for index in np.unique(colour_indices[~is_dot]):
        options = {"zorder": 2 - (index == noise), "rasterized": len(vertices) > 50_000}
        lines, rings = (
            np.flatnonzero((colour_indices == index) & own)
            for own in (shapes.kinds == LINE, shapes.kinds > LINE)
        )
        for paths, fill, width in ((lines, "none", 0.7), (rings, colours[index], 0.25)):
            if len(paths):
                path = _compound_path(shapes, vertices, paths)
                options |= {"facecolors": fill, "edgecolors": colours[index], "linewidths": width}
                axes.add_collection(PathCollection([path], **options))


def _rasterise(frame: Frame, dots: Floats, colours: Floats, colour_indices: Ints) -> Floats:
    """A pixel has the commonest colour of its clustered rows, and is stronger for more of them."""
    spans = frame.high - frame.low
    width, height = np.maximum(_PIXELS * spans / spans.max(), 1).astype(int)
    x, y = ((dots - frame.low) / spans * [width, height]).astype(np.int64).T
    pixels, best = y * width + x, np.zeros(width * height, np.int64)
    image = np.zeros((width * height, 4))
    noise = np.bincount(pixels[colour_indices == len(colours) - 1], minlength=len(best))
    image[:] = colours[-1]
    for index, colour in enumerate(colours[:-1]):
        counts = np.bincount(pixels[colour_indices == index], minlength=len(best))
        image[counts > best], best = colour, np.maximum(counts, best)
    image[:, 3] = np.where(best > 0, 1 - 0.45**best * 0.6, 1 - 0.35**noise)
    return image.reshape(height, width, 4)


def _compound_path(shapes: Shapes, vertices: Floats, paths: Ints) -> Path:
    entries, firsts = ranges(shapes.first_vertices, paths)
    codes = np.full(len(entries), Path.LINETO)
    codes[firsts[:-1]] = Path.MOVETO
    points = vertices[entries]
    # Matplotlib fills by winding, so holes must run against their shells.
    x, y = (points - np.repeat(points[firsts[:-1]], np.diff(firsts), axis=0)).T
    is_clockwise = np.add.reduceat(x * np.roll(y, -1) - y * np.roll(x, -1), firsts[:-1]) < 0
    turned = np.repeat(is_clockwise != (shapes.kinds[paths] == HOLE), np.diff(firsts))
    own, mirrored = np.arange(len(points)), np.repeat(firsts[:-1] + firsts[1:] - 1, np.diff(firsts))
    return Path(points[np.where(turned, mirrored - own, own)], codes)


def _label_largest(axes: Any, frame: Frame, ids: Ints, centres: Floats) -> None:
    named: list[Floats] = []
    room = 0.03 * (frame.high - frame.low).max()
    for cluster, centre in zip(ids[:_MOST_LABELS], centres, strict=False):
        if np.isfinite(centre).all() and all(np.hypot(*(centre - each)) > room for each in named):
            named.append(centre)
            options = {"size": 8.5, "weight": "bold", "color": INK, "path_effects": _HALO}
            axes.annotate(cluster, centre, (3, 3), textcoords="offset points", zorder=5, **options)
