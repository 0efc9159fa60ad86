"""A file's reference system is known by a code, which the database turns into an SRID."""

from collections.abc import Callable

from pgdense.errors import ParameterError, SourceError
from pgdense.files.reading.contents import Contents
from pgdense.geometry.crs import Crs, load_crs

_WGS84 = 4326


def choose_srid(contents: Contents, given: int | None, find: Callable[[str], int | None]) -> int:
    """Return the SRID of the geometries. `find` gives that of a code such as EPSG:27700."""
    srids = contents.geometries.srids
    if len(srids) > 1:
        raise SourceError(
            f"its geometries have several SRIDs: {', '.join(map(str, sorted(srids)))}",
            "Transform them to one.",
        )
    stated = next(iter(srids), None)
    crs = load_crs(contents.crs) if contents.crs else None
    if crs:
        codes = (each.to_authority() for each in (crs.definition, crs.definition.to_2d()))
        found = (find(":".join(code)) for code in codes if code)
        stated = _WGS84 if crs.name == "WGS 84 (CRS84)" else next(filter(None, found), None)
    if stated and given not in (None, stated):
        raise ParameterError(
            f"it is in SRID {stated}, and not in {given}",
            "Leave out srid. Nothing is reprojected, as distances are on the ground in any SRID.",
        )
    if given is not None:
        return given
    if stated or contents.assumes_degrees:
        return stated or _WGS84
    raise SourceError(
        f"the database does not know its reference system, {crs.name}"
        if crs and "undefined" not in crs.name.lower()
        else "it does not say what its reference system is",
        "Give the srid: 4326 for longitude and latitude, or 0 for a plane with no unit.",
    )


def check_range(contents: Contents, crs: Crs | None) -> None:
    """Refuse degrees that are not on the globe, and note coordinates that look odd."""
    geometries = contents.geometries
    if crs and crs.in_degrees:
        geometries.check_are_degrees()
        if geometries.east > 180.001:
            contents.notes.append(f"Longitudes reach {geometries.east:g}, counting on past 180.")
    elif crs and crs.projected and geometries.may_be_degrees:
        contents.notes.append(f"The coordinates look like degrees, and {crs.name} has none.")
