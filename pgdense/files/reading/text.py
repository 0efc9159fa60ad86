"""A text file is read line by line, in the encoding that it seems to have."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from pgdense.errors import SourceError

WINDOWS = "Windows-1252"
READ_AS_WINDOWS = (
    f"The text is not UTF-8, and was read as {WINDOWS}. If letters look wrong, give its encoding,"
    " such as cp1250."
)

_CHUNK = 2**20
_STARTS = {
    codecs.BOM_UTF8: "UTF-8",
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNDECODED = re.compile("[\udc80-\udcff]")
_LOOSE_ACCENT = re.compile("[\u0300-\u036f\u3099\u309a\u1161-\u1175]")
_GIVE_ENCODING = "Save it as UTF-8, or give its encoding, such as cp1251 or shift_jis."


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._size = path, path.stat().st_size
        self.fraction = 0.0  # of the file that has been read
        with self._bytes() as (_, stream):
            start = self.start = stream.read(4)
            if start in _WORKBOOKS:
                raise SourceError("it is a workbook or an archive, not text", "Save it as CSV.")
            stream.seek(0)
            marked = (name for mark, name in _STARTS.items() if start.startswith(mark))
            unmarked = "UTF-16-LE" if start[1::2] == b"\0\0" else None
            self.encoding = next(marked, None) or encoding or unmarked or guess_encoding(stream)

    @contextmanager
    def _bytes(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Give the file, and its contents."""
        try:
            with self._path.open("rb") as file, gzip.GzipFile(fileobj=file) as unpacked:
                yield file, cast(IO[bytes], unpacked) if file.peek()[:2] == b"\x1f\x8b" else file
        except (OSError, EOFError, zlib.error) as error:
            raise SourceError(f"it is damaged or cut short: {error}", "Get it again.") from None

    def lines(self) -> Generator[str, None, None]:
        number = 0
        with (
            self._bytes() as (file, stream),
            io.TextIOWrapper(stream, self.encoding, "surrogateescape") as text,
        ):
            try:
                while lines := text.readlines(_CHUNK // 16):
                    self.fraction = file.tell() / self._size
                    for line in lines:
                        number += 1
                        yield line if line.isascii() and "\0" not in line else _tidied(line)
            except UnicodeError:
                raise SourceError(
                    f"line {max(number, 1)} is not {self.encoding} text", _GIVE_ENCODING
                ) from None


def _tidied(line: str) -> str:
    if _UNDECODED.search(line):
        raise UnicodeError
    if _LOOSE_ACCENT.search(line):  # as macOS writes them, they would not equal what is typed
        line = unicodedata.normalize("NFC", line)
    # Fixed-width exports pad with NUL, which PostgreSQL cannot store. Files that were joined have
    # a byte order mark at each start.
    return line.replace("\0", "").removeprefix("\N{BYTE ORDER MARK}")


def guess_encoding(stream: IO[bytes]) -> str:
    """Tell UTF-8 from Windows-1252 by the first text that is not ASCII."""
    while chunk := stream.read(_CHUNK):
        if chunk.isascii():
            continue
        chunk = (chunk + stream.read(_CHUNK)).lstrip(bytes(range(128)))
        if not _UNDECODED.search(chunk[:8].decode(errors="surrogateescape")[:2]):
            break
        if re.search(rb"[\x80-\xff]{5}", chunk):  # no western word has so many accents in a row
            raise SourceError(f"its text is neither UTF-8 nor {WINDOWS}", _GIVE_ENCODING)
        return WINDOWS
    return "UTF-8"
