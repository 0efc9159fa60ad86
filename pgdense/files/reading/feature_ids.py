"""GDAL makes up a number for an id in GeoJSON that is missing, repeated or not whole.

So the ids are read here, as they were written.
"""

import json
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO, Any

from pgdense.errors import SourceError

_CHUNK = 2**20  # characters
_LONGEST_NUMBER = 400  # characters
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)


class FeatureIds:
    def __init__(self, path: Path) -> None:
        self._path = path
        # These hold for the features that have been read.
        self.has_property = False  # whether any has a property called id
        self.repeat_property = True  # whether every id equals that property

    def read(self) -> Generator[str | None, None, None]:
        with self._path.open(encoding="utf-8-sig", errors="replace") as file:
            for feature in _features(_Values(file)):
                if not isinstance(feature, dict) or feature.get("type") != "Feature":
                    continue  # as GDAL does
                own, properties = feature.get("id"), feature.get("properties")
                properties = properties if isinstance(properties, dict) else {}
                self.has_property |= "id" in properties
                self.repeat_property &= own in (None, properties.get("id"))
                text = own if own is None or isinstance(own, str) else json.dumps(own)
                yield text and text.encode(errors="replace").decode()


class _Values:
    """This takes JSON a value at a time, so that only one feature is in memory."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0

    def _read_more(self) -> bool:
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def skip(self, bracket: str) -> bool:
        """Move to what comes next, and past it if it is this bracket."""
        while True:
            self._at = _BETWEEN_VALUES.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at + _LONGEST_NUMBER < len(self._text) or not self._read_more():
                break
        found = self._text.startswith(bracket, self._at)
        self._at += found
        return found

    def take(self) -> Any:
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError):
                if not self._read_more():
                    raise SourceError("it is not valid JSON", "Get the file again.") from None
            else:
                return value


def _features(values: _Values) -> Iterator[Any]:
    """Yield the features of a collection, and then the outermost object, which may be one."""
    outermost = {}
    values.skip("{")
    while not values.skip("}"):
        name = str(values.take())
        if not values.skip("["):
            outermost[name] = values.take()
            continue
        while not values.skip("]"):
            member = values.take()
            if name.lower() == "features":
                yield member
    yield outermost
