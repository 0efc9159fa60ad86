"""Headers become column names, and some of those say where a row is."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import count

from pgdense.spec.parameters import LATITUDES, LONGITUDES

GEOMETRY = "geom"
GEOMETRIES = ("wkt", GEOMETRY, "geometry", "the_geom", "wkb_geometry", "geom_wkt", "geometry_wkt")
# These say nothing of the reference system.
AXES = (("x", "y"), ("easting", "northing"), ("geometry_x", "geometry_y"), ("geom_x", "geom_y"))

_NAME_BYTES = 63
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


def column_name(header: str) -> str:
    """Return a header's words in lower case, joined by underscores."""
    text = unicodedata.normalize("NFKC", header).lower()
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return "_".join("".join(kept).split())


def unused(name: str, taken: Collection[str]) -> str:
    """Return the name, cut to PostgreSQL's length and numbered if it is taken."""
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    names = (name.encode()[: _NAME_BYTES - len(s)].decode(errors="ignore") + s for s in suffixes)
    return next(each for each in names if each not in taken and each not in _SYSTEM_COLUMNS)


def column_names(headers: Iterable[str]) -> list[str]:
    wanted = [column_name(header) or f"column_{n}" for n, header in enumerate(headers, 1)]
    names: dict[str, None] = {GEOMETRY: None}
    reserved = {GEOMETRY, *wanted}  # a number that we add must not take a later column's name
    for name in wanted:
        chosen = name if unused(name, names) == name else unused(name, reserved)
        names[chosen] = None
        reserved.add(chosen)
    return [*names][1:]


def coordinate_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """Return the positions of pairs such as lon and lat, or else start_lng and start_lat."""
    xs, ys = _without(LONGITUDES, names), _without(LATITUDES, names)
    pairs = [(x, y) for x in xs for y in ys if xs[x] == ys[y]]
    return [(x, y) for x, y in pairs if xs[x] == "*"] or pairs


def _without(words: Sequence[str], names: Sequence[str]) -> dict[int, str]:
    """Return the names that hold one of the words, with a star in its place."""
    # The longest word is known even where it is run together with others.
    word = re.compile(rf"{max(words, key=len)}|(?<![^\W\d_])({'|'.join(words)})(?![^\W\d_])")
    starred = {n: word.sub("*", name, count=1) for n, name in enumerate(names)}
    return {n: name for n, name in starred.items() if "*" in name}
