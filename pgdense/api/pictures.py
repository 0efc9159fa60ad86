"""Figures and the report are files, so they are for Python and the shell alone."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pgdense.errors import OutputError, ParameterError, PgdenseError
from pgdense.spec.kinds import Parameter

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pgdense.postgres.connect import Database

KINDS = ("map", "reachability", "k_distance", "hierarchy", "memberships", "timeline")


def plot(
    db: "Database", result: str, *, kind: str | None = None, to: str | PathLike[str] | None = None
) -> "Figure":
    """Draw a stored result, and save the figure if `to` names a PNG, SVG or PDF file.

    `kind` is map, reachability, k_distance, hierarchy, memberships or timeline. By default it is
    the first of those that the result has.
    """
    kind = kind and Parameter("", choices=KINDS).check("kind", str(kind).replace("-", "_"))
    path = None if to is None else _checked(to, "png", "svg", "pdf")
    _require_matplotlib()
    from pgdense.plots.data import with_plot_data
    from pgdense.plots.figures import as_bytes, draw

    figure = with_plot_data(
        db, Parameter("").check("result", result), lambda found: draw(found, kind)
    )
    if path:
        _save(path, as_bytes(figure, path.suffix[1:].lower()))
    return figure


def report(db: "Database", result: str, *, to: str | PathLike[str]) -> Path:
    """Write one HTML file, which works offline, with a result's map, figures and clusters."""
    path = _checked(to, "html", "htm")
    _require_matplotlib()
    from pgdense.plots.data import PlotData, with_plot_data
    from pgdense.plots.page import render

    def page_of(subject: object) -> str:
        if not isinstance(subject, PlotData):
            raise ParameterError(f"{result} holds suggestions, and no clusters", "Use plot.")
        return render(subject)

    page = with_plot_data(db, Parameter("").check("result", result), page_of)
    _save(path, page.encode())
    return path


def _checked(to: str | PathLike[str], *suffixes: str) -> Path:
    path = Path(to).expanduser()
    if path.suffix[1:].lower() not in suffixes:
        raise ParameterError(
            f"cannot tell a format from {path}", f"End the name in .{' or .'.join(suffixes)}."
        )
    return path


def _require_matplotlib() -> None:
    if not find_spec("matplotlib"):
        raise PgdenseError("figures need Matplotlib", "Install it with: pip install matplotlib")


def _save(path: Path, data: bytes) -> None:
    try:
        path.write_bytes(data)
    except OSError as error:
        raise OutputError(
            f"cannot write {path}: {error.strerror}", "Choose another file."
        ) from None
