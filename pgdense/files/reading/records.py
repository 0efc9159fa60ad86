"""A CSV file is split into rows below its header, as people and spreadsheets write it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pgdense.errors import SourceError
from pgdense.files.reading.text import TextFile

_DELIMITERS = ",;\t|"
_HEAD = 100  # lines, in which the header must be
_BATCH = 2**21  # characters
_LONGEST_CELL = 2**28  # characters; the default is too few for the WKT of a country


class Record(NamedTuple):
    line: int
    cells: list[str]


class Head(NamedTuple):
    """A head is one way to read the start of a file."""

    delimiter: str
    header: Record
    below: list[Record]
    is_first: bool  # whether no text is above the header

    @property
    def is_as_wide_as_next(self) -> bool:
        return any(len(cells) == len(self.header.cells) for _, cells in self.below[:1])


def heads(file: TextFile) -> list[Head]:
    """Return every row near the start that may be the header, under every delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    with closing(file.lines()) as all_lines:
        lines = list(islice(all_lines, _HEAD))
    told = re.fullmatch(r'(?i)"?sep=([^"\n])"?[,;\t ]*\n?', lines[0]) if lines else None
    if told:
        lines[0] = "\n"
    found = []
    for delimiter in told[1] if told else _DELIMITERS:
        records = []
        with suppress(SourceError):  # the delimiter may be wrong, or a cell cut off
            for line, cells, _ in _split(lines, delimiter):
                if any(cells := [cell.strip() for cell in cells]):
                    records.append(Record(line, cells))
        found += [Head(delimiter, each, records[n + 1 :], not n) for n, each in enumerate(records)]
    return sorted(found, key=lambda head: (head.header.line, -len(head.header.cells)))


def _split(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str], int]]:
    """Yield each row's first line, its cells and its length."""
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line
        taken.append("")  # only a row with an open quote asks for more

    number, padded = 1, delimiter != " "
    try:
        for cells in csv.reader(taking(), delimiter=delimiter, skipinitialspace=padded):
            size = len(taken[0])
            if len(taken) > 1:
                # A stray quote would swallow the rows after it, so such a row must be well formed.
                list(csv.reader(taken, delimiter=delimiter, skipinitialspace=padded, strict=True))
                size = sum(map(len, taken))
            yield number, cells, size
            number += len(taken)
            taken.clear()
    except csv.Error:
        raise SourceError(
            f"line {number} opens a quote that is not closed at the end of a cell",
            'Close it. Inside quotes, a quote is written twice: "5"" nails".',
        ) from None


class Rows:
    """These are the rows below a header. Blank ones, and copies of the header, are left out."""

    def __init__(self, file: TextFile, head: Head) -> None:
        self._file, self._head = file, head
        self._header = head.header.cells
        self._named = max(n for n, cell in enumerate(self._header, 1) if cell)
        self._odd: dict[str, tuple[int, int]] = {}  # the first line of each kind, and how many
        self.last = Record(0, [])

    def batches(self, advance: Callable[[float], None]) -> Iterator[list[pa.Array]]:
        """Yield the lines and then each column, without padding, and with null for nothing."""
        header, below = self._header, self._head.header.line
        width, first, size = len(header), header[0], 0
        lines: list[int] = []
        cells: list[str] = []
        for line, row, length in _split(self._file.lines(), self._head.delimiter):
            if line <= below:
                continue
            if len(row) != width or row[0].strip() in ("", first):
                row = self._regular(line, [cell.strip() for cell in row])
                if not row:
                    continue
            if size > _BATCH:
                yield _columns(lines, cells)
                advance(self._file.fraction)
                lines, cells, size = [], [], 0
            lines.append(line)
            cells += row
            size += length + width
        if lines:
            self.last = Record(lines[-1], [cell.strip() for cell in cells[-width:]])
            yield _columns(lines, cells)

    def _regular(self, line: int, row: list[str]) -> list[str]:
        width = len(self._header)
        if not any(row) or row == ["\x1a"]:  # DOS ends a file so
            return []
        if row == self._header:
            self._count("Left out rows that repeat the header", line)
            return []
        if any(row[width:]):
            raise SourceError(
                f"line {line} has {len(row)} cells, and the header has {width}",
                f"Put quotes round a value that holds {self._head.delimiter!r}.",
            )
        if len(row) == 1 < self._named:
            raise SourceError(
                f"line {line} has only {row[0][:40]!r}, and the header has {width} cells",
                "Remove the line, or complete it.",
            )
        if len(row) < self._named:
            self._count("Filled out short rows with NULL", line)
        return row[:width] + [""] * (width - len(row))

    def _count(self, note: str, line: int) -> None:
        first, count = self._odd.get(note, (line, 0))
        self._odd[note] = first, count + 1

    def notes(self) -> Iterator[str]:
        if not self._head.is_first:
            yield f"Left out the text above the header, which is on line {self._head.header.line}."
        for note, (line, count) in self._odd.items():
            yield f"{note}: {count:,}, from line {line}."


def _columns(lines: list[int], cells: list[str]) -> list[pa.Array]:
    flat, width = pc.utf8_trim_whitespace(pa.array(cells, pa.string())), len(cells) // len(lines)
    flat = pc.if_else(pc.equal(flat, ""), None, flat)
    return [pa.array(lines, pa.int64()), *(flat[start::width] for start in range(width))]
