"""The report is one HTML file that loads nothing, and in which users' text stays text."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from html import escape
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from pgdense.compute.kernels import Ints
from pgdense.errors import PgdenseError
from pgdense.geometry.shapes import Shapes, take_shapes
from pgdense.plots.data import PlotData
from pgdense.plots.figures import as_bytes, draw
from pgdense.plots.frame import Frame
from pgdense.plots.maps import caption
from pgdense.plots.style import COLOURS
from pgdense.postgres.results.plot_queries import read_cluster_table

_MOST_TABLE_ROWS = 1000
_MOST_VERTICES = 300_000


def render(result: PlotData) -> str:
    record, counts = result.record, result.record["counts"]
    script, template = (
        (resources.files("pgdense.plots") / name).read_text("utf-8")
        for name in ("map.js", "page.html")
    )
    clusters = read_cluster_table(result.stored, _MOST_TABLE_ROWS)
    headline = {
        name: counts[name] for name in ("clusters", "rows", "core", "border", "noise", "skipped")
    }
    about = {name: record[name] for name in ("source", "algorithm", "space", "unit", "created_at")}
    about |= {
        name: value for name, value in record.items() if name.endswith(("_coefficient", "_index"))
    }
    about |= {f"skipped: {reason}": count for reason, count in record["skipped"].items()}
    about |= {f"chosen: {name}": value for name, value in record["chosen"].items()}
    about |= {"seconds": record["timings"]["total"], "pgdense": record["pgdense_version"]}
    has_map = "map" in result.kinds
    return Template(template).substitute(
        name=escape(result.name),
        caption=escape(caption(result)),
        headline="".join(f"<li><b>{count:,}</b>{escape(name)}" for name, count in headline.items()),
        hidden="" if has_map else "hidden",
        figures="".join(_figure(result, kind) for kind in result.kinds),
        shown=f"the {len(clusters):,} largest"
        if len(clusters) < counts["clusters"]
        else "largest first",
        clusters=_table(clusters),
        parameters=_pairs({n: v for n, v in result.parameters.items() if v is not None}),
        about=_pairs(about),
        # No < is left to close the element.
        data=json.dumps(_map_data(result) if has_map else None).replace("<", "\\u003c"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _figure(result: PlotData, kind: str) -> str:
    try:
        image = _base64(as_bytes(draw(result, kind), "png"))
    except PgdenseError as error:
        if kind != "k_distance":  # which alone must cluster the source again, and may not fit
            raise
        return f"<p class=note>There is no k-distance curve, as {escape(error.message)}.</p>"
    return f'<img alt="{kind.replace("_", "-")}" src="data:image/png;base64,{image}">'


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.6g}"
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else escape(str(value))


def _pairs(values: Mapping[str, Any]) -> str:
    return "".join(f"<dt>{escape(name)}<dd>{_text(value)}" for name, value in values.items())


def _table(rows: list[dict[str, Any]]) -> str:
    def cells(tag: str, values: Iterable[Any]) -> str:
        return "".join(f"<{tag}>{_text(value)}" for value in values)

    rows = [row | {"size": f"{row['size']:,}"} for row in rows]
    body = (
        f'<tr tabindex=0 data-cluster="{_text(r["cluster_id"])}">{cells("td", r.values())}'
        for r in rows
    )
    return f"<thead><tr>{cells('th', rows[0] if rows else ['No clusters'])}<tbody>{''.join(body)}"


def _map_data(result: PlotData) -> dict[str, Any]:
    frame, outlines, rows = result.frame, result.outlines, result.rows
    data = {
        "size": (frame.high - frame.low).tolist(),
        "metresPerUnit": [frame.metres_per_unit(up / 200) for up in range(201)],
        "colours": COLOURS.tolist(),
        "ids": outlines.ids.tolist(),
        "sizes": outlines.sizes.tolist(),
        "centres": _base64((frame.project(outlines.centres) - frame.low).astype("<f4").tobytes()),
        "outlines": _layer(frame, outlines.shapes, result.colours_of(outlines.ids)),
        "share": 0,
    }
    if rows:
        share = min(_MOST_VERTICES / max(len(rows.shapes.vertices), 1), 1)
        count = len(rows.clusters)
        shapes, colours = rows.shapes, result.colours_of(rows.clusters)
        if len(shapes.vertices) > 2 * count:  # a few shapes may be most of the map, so keep more
            share = min(4 * share, 1)
        chosen = np.flatnonzero(np.random.default_rng(0).random(count) < share)
        data |= {"marks": _layer(frame, take_shapes(shapes, chosen), colours[chosen])}
        data["share"] = share * rows.share
    return data


def _layer(frame: Frame, shapes: Shapes, colours: Ints) -> dict[str, str]:
    owners = np.repeat(np.arange(len(colours)), np.diff(shapes.first_paths))
    arrays = {
        "vertices": (frame.paths(shapes) - frame.low).astype("<f4"),
        "starts": shapes.first_vertices.astype("<i4"),
        "firstPaths": shapes.first_paths.astype("<i4"),
        "kinds": shapes.kinds,
        "colours": colours[owners].astype(np.uint8),
    }
    return {name: _base64(array.tobytes()) for name, array in arrays.items()}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
