"""A CSV file says nothing of its types or of where its rows are, so those are worked out."""

import codecs
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pgdense.compute.progress import Progress
from pgdense.errors import ParameterError, SourceError
from pgdense.files.reading import forms
from pgdense.files.reading.columns import MISSING, Column
from pgdense.files.reading.contents import Contents, Options
from pgdense.files.reading.geometries import WKT, Points, WellKnownText
from pgdense.files.reading.names import (
    AXES,
    GEOMETRIES,
    column_name,
    column_names,
    coordinate_pairs,
)
from pgdense.files.reading.records import Head, Record, Rows, heads
from pgdense.files.reading.spool import Spool
from pgdense.files.reading.text import READ_AS_WINDOWS, WINDOWS, TextFile

Place = tuple[int, ...]  # the positions of x and y, or of the WKT

_NO_COORDINATE = (*MISSING, "N/A", "n/a", "na", "null", "None", "NaN", "nan", "-", "?")
_EXPORTED = codecs.BOM_UTF8 + b'"'  # as `export` starts a file, and a spreadsheet does not
_TOTALS = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|suma):?")


def read_csv(path: Path, options: Options, folder: Path, progress: Progress) -> Contents:
    with progress.step("read"):
        file = TextFile(path, options.encoding)
        head, place = _find_header(heads(file), options)
        headers, rows = head.header.cells, Rows(file, head)
        batches = rows.batches(lambda fraction: progress.advance(int(1000 * fraction), 1000))
        spool = Spool(folder, "line", [pa.string()] * len(headers), batches, progress.repeat)
    notes = list(rows.notes())
    if file.encoding == WINDOWS and not options.encoding:
        notes.append(READ_AS_WINDOWS)
    with progress.step("check"):
        # The WKT turns into the geometry, so it needs no name.
        names = column_names("" if (n,) == place else each for n, each in enumerate(headers))
        if len(place) == 1:
            names[place[0]] = column_name(headers[place[0]])
        columns = [
            Column(spool, n, *each) for n, each in enumerate(zip(headers, names, strict=True))
        ]
        placing = [columns[position] for position in place]
        others = [c for c in columns if c not in placing and (c.header or not c.is_empty)]
        for column in columns:
            column.missing = _NO_COORDINATE if column in placing else MISSING
        _check_no_totals(rows.last, columns, place)
        _check_no_units(head, place)
        coordinates = placing if len(place) == 2 else []
        _choose_types(coordinates, others, head.delimiter, options)
        if file.start == _EXPORTED and head.delimiter == "," and "cluster_id" in headers:
            for column in others:
                _restore_text(column)
    geometries = Points(spool, *placing) if coordinates else WellKnownText(spool, *placing)
    kept = sorted([*coordinates, *others], key=lambda column: column.position)
    return Contents(spool, kept, geometries, notes, assumes_degrees=True)


def _find_header(found: Sequence[Head], options: Options) -> tuple[Head, Place]:
    """Return the first row that names the coordinates, which also settles the delimiter."""
    if not found:
        raise SourceError("it is empty", "Check that it was saved whole.")
    given = [name for name in (options.x, options.y, options.geometry) if name]
    tables = [each for each in found if each.is_as_wide_as_next]
    named = ((each, _places(each, options)) for each in found)
    unnamed = ((each, _places_of_wkt(each)) for each in tables if not given)
    likeliest = next((each for each in tables if len(each.header.cells) > 1), found[0])
    head, places = next((each for each in chain(named, unnamed) if each[1]), (likeliest, []))
    names = column_names(head.header.cells)
    listed = ", ".join(name[:30] for name in names[:40])
    if len(places) > 1:
        choices = "; ".join(" and ".join(names[n] for n in place) for place in places)
        raise ParameterError(
            f"several columns say where a row is: {choices}", "Choose with x and y, or geometry."
        )
    if places:
        return head, places[0]
    if given:
        lacking = [name for name in given if column_name(name) not in names] or given
        raise ParameterError(
            f"it has no column {' or '.join(lacking)}", f"Its columns are {listed}."
        )
    raise SourceError(
        f"it has no longitude and latitude, or WKT, among the columns {listed}",
        "Name them with x and y, and give their srid unless they are degrees. The file needs a"
        " header, and commas, semicolons, tabs or bars between its cells.",
    )


def _places(head: Head, options: Options) -> list[Place]:
    names = column_names(head.header.cells)
    plain = [column_name(header) for header in head.header.cells]

    def named(*wanted: str) -> list[Place]:
        found = [
            next((each.index(name) for each in (names, plain) if name in each), -1)
            for name in map(column_name, wanted)
        ]
        return [] if -1 in found else [tuple(found)]

    if options.x and options.y:
        return named(options.x, options.y)
    if options.geometry:
        return named(options.geometry)
    found = _places_of_wkt(head) if {*plain} & {*GEOMETRIES} else []
    shapes = [place for place in found if plain[place[0]] in GEOMETRIES]
    axes = [place for pair in AXES for place in named(*pair) if options.srid is not None]
    pairs: list[Place] = [*coordinate_pairs(names)]
    if options.srid not in (None, 4326):
        return shapes or axes or pairs or named("wkt")
    return shapes or pairs or axes or named("wkt")


def _places_of_wkt(head: Head) -> list[Place]:
    if any(map(WKT.match, head.header.cells)):  # then it is a row, and no header
        return []
    width = len(head.header.cells)
    cells = ((n, cell) for _, row in head.below for n, cell in enumerate(row[:width]))
    return sorted({(n,) for n, cell in cells if WKT.match(cell)})


def _check_no_totals(last: Record, columns: Sequence[Column], place: Place) -> None:
    """Refuse a last row that starts with a word such as Total, unless that may be a name."""
    position, label = next(((n, c) for n, c in enumerate(last.cells) if c), (0, ""))
    if not _TOTALS.fullmatch(label):
        return
    is_among_numbers = pc.any(forms.WHOLE.fits(columns[position].sample)).as_py()
    if is_among_numbers or not all(last.cells[n] for n in place):
        raise SourceError(f"line {last.line} holds totals", "Remove it.")


def _check_no_units(head: Head, place: Place) -> None:
    """Refuse a first row that has nothing but words above columns of numbers."""
    if len(head.below) < 2:
        return
    (line, cells), (_, following) = head.below[:2]
    filled = {n: cell for n, cell in enumerate(cells) if cell and cell not in _NO_COORDINATE}
    above_numbers = all(re.match(r"-?\d", "".join(following[n : n + 1])) for n in filled)
    is_units = filled and above_numbers and not filled.keys() <= set(place)
    if is_units and not any(re.match(r"[-+.]?\d", c) for c in filled.values()):
        raise SourceError(
            f"line {line} seems to hold units: {', '.join(filled.values())[:40]}",
            "Remove it, or join it to the header.",
        )


def _choose_types(
    coordinates: Sequence[Column], others: Sequence[Column], delimiter: str, options: Options
) -> None:
    are_degrees = options.srid in (None, 4326)
    if options.decimal:
        numbers: list[forms.Rivals] = [(forms.WHOLE,), (forms.GROUPED[options.decimal],)]
    else:
        marks = _decimal_marks([*coordinates, *others], coordinates if are_degrees else [])
        numbers = forms.number_forms(marks, delimiter)
    lenient: list[forms.Rivals] = [(form,) for form in forms.DEGREES.values()]
    for column in coordinates:
        # Degrees never have a mark between thousands, but metres may.
        is_usual = not are_degrees and any(column.fits(f) for rivals in numbers for f in rivals)
        column.choose_form(numbers if is_usual else lenient)
        if not len(column.sample):
            column.take(forms.DEGREES["."])
        if column.form is forms.TEXT:
            reason = column.reason or f"{column.misfit(forms.DEGREES['.'])}"
            example = "degrees as -3.7038" if are_degrees else "coordinates as 353200.5"
            raise SourceError(
                f"{column.name} must hold plain numbers, and {reason}",
                column.remedy
                or f"Correct that cell, or leave it empty. Write {example}, with one kind of"
                " decimal mark, which decimal can name.",
            )
        column.type = "numeric" if column.type == "numeric" else "double precision"
        column.note = None
    times = forms.time_forms(options.date_order)
    for column in others:
        ids = [(forms.WHOLE_WITH_POINT,)] if column.name == "id" else []
        column.choose_form([*ids, *numbers, (forms.BOOLEAN,), *times])
        if column.form is not forms.TEXT:
            column.is_settled_by_option = _needs_option(column, options)
            if column.missing and (cell := column.find(column.is_missing)):
                column.note = (
                    f"Column {column.name} has NULL where {cell}, and for any more such cells."
                )
        elif column.fits(forms.AMOUNT) and (cell := column.misfit(forms.DEGREES["."])):
            column.note = column.note or f"Column {column.name} is text, as {cell}."


def _needs_option(column: Column, options: Options) -> bool:
    if column.form.type != forms.NUMBER:
        return any(map(column.fits, forms.BY_DATE_ORDER.get(options.date_order or "", ())))
    fits_both = options.decimal and all(map(column.fits, forms.GROUPED.values()))
    return bool(fits_both) and not column.fits(forms.WHOLE)


def _restore_text(column: Column) -> None:
    if column.form is forms.TEXT and (
        cell := column.find(lambda cells: pc.match_substring_regex(cells, forms.GUARDED))
    ):
        column.form, column.missing = forms.EXPORTED_TEXT, ()
        column.note = f"Column {column.name} is without the apostrophes of export, as where {cell}."


def _decimal_marks(columns: Sequence[Column], degrees: Sequence[Column]) -> set[str]:
    """Return the decimal marks of the columns that can be read in only one way."""

    def shows(column: Column, mark: str, other: str) -> bool:
        if column in degrees:
            return column.fits(forms.DEGREES[mark]) and not column.fits(forms.DEGREES[other])
        if column.fits(forms.WHOLE):
            return False
        return column.fits(forms.DECIMAL[mark]) and not column.fits(forms.GROUPED[other])

    pairs = ((".", ","), (",", "."))
    return {mark for mark, other in pairs if any(shows(c, mark, other) for c in columns)}
