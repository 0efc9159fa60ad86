"""All figures share this style."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from pgdense.compute.kernels import Floats, Ints

# Okabe and Ito's colours, which people with any common colour blindness can tell apart. Their
# yellow is too pale for a dot, and Paul Tol's wine stands in.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#882255")
NOISE, INK, FAINT = "#b4b8bd", "#1f2429", "#687078"
COLOURS = np.array([*PALETTE, NOISE])
WIDTH = 10  # inches
DOTS_PER_INCH = 160

_UNITS = {"metre": " m", "degree": "°", "coordinate unit": "", "feature unit": "", "": ""}


def new_figure(title: str, subtitle: str, height: float = 5.2) -> Figure:
    figure = Figure((WIDTH, height + 0.9), DOTS_PER_INCH, facecolor="white")
    figure.set_layout_engine("constrained", rect=(0.005, 0.005, 0.985, height / (height + 0.9)))
    # Users' names are text, even with a $ in them.
    for text, down, options in (
        (title, 0.2, {"size": 15, "weight": "bold", "color": INK}),
        (subtitle, 0.54, {"size": 10, "color": FAINT}),
    ):
        figure.text(0.015, 1 - down / (height + 0.9), text, va="top", parse_math=False, **options)  # type: ignore[arg-type]
    return figure


def style_axes(axes: Any, x: str = "", y: str = "") -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(NOISE)
    axes.tick_params(which="both", color=NOISE, labelcolor=FAINT, labelsize=9)
    axes.set_xlabel(x, color=FAINT, parse_math=False)
    axes.set_ylabel(y, color=FAINT, parse_math=False)


def add_legend(figure: Figure, handles: Sequence[Any]) -> None:
    options: dict[str, Any] = {"frameon": False, "fontsize": 9, "labelcolor": FAINT}
    figure.legend(handles=handles, loc="outside lower left", ncols=4, **options)


def format_distance(value: float, unit: str) -> str:
    if unit == "metre" and value >= 1000:
        return f"{format_number(value / 1000)} km"
    return format_number(value) + _UNITS.get(unit, f" {unit}")


def format_number(value: float, _position: object = None) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def contrasting_colours(centres: Floats, sizes: Ints) -> Ints:
    """Give each cluster, largest first, the colour that is least used around it."""
    colours, centres = np.arange(len(centres)) % len(PALETTE), np.nan_to_num(centres)
    if len(centres) <= len(PALETTE):
        return colours
    distances, around = KDTree(centres).query(centres, min(len(centres), 40))
    for cluster in range(len(PALETTE), len(centres)):
        is_coloured = around[cluster] < cluster
        others = around[cluster, is_coloured]
        closeness = np.sqrt(sizes[others]) / (distances[cluster, is_coloured] + 1e-12) ** 2
        usage = np.bincount(colours[others], closeness, len(PALETTE))
        colours[cluster] = (np.roll(usage, -cluster).argmin() + cluster) % len(PALETTE)
    return colours
