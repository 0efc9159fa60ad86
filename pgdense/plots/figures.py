"""Draw a figure by the name of its kind, and turn it into a file."""

import io
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from pgdense.errors import ParameterError
from pgdense.plots import charts, maps
from pgdense.plots.data import PlotData, Suggestions

_DRAWERS: dict[str, Callable[[Any], Figure]] = {
    "map": maps.cluster_map,
    "reachability": charts.reachability,
    "hierarchy": charts.hierarchy,
    "memberships": maps.membership_map,
    "timeline": charts.timeline,
    "k_distance": charts.k_distance,
}


def draw(result: PlotData | Suggestions, kind: str | None) -> Figure:
    kinds = result.kinds
    if not kinds or (kind and kind not in kinds):
        raise ParameterError(
            f"{result.name} has no {kind or 'figure'} to draw",
            f"Its kinds are {', '.join(kinds)}." if kinds else "Its source has no geometry.",
        )
    return _DRAWERS[kind or kinds[0]](result)


def as_bytes(figure: Figure, file_format: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=file_format)
    return file.getvalue()
