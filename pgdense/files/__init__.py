"""This package reads and writes the files that users load and export. It knows no SQL."""

from importlib import import_module

from pgdense.errors import PgdenseError

# A spreadsheet runs a cell that starts so. Some take the full-width signs too. Apostrophes in front
# count as part of it, so that the one that `export` adds can be told from a text's own.
FORMULA = r"'*(?:\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r])"


def require_extra() -> None:
    """Import the libraries of the extra `files`, or say how to get them."""
    try:
        import_module("pyarrow")
        import_module("pyogrio")
    except ImportError as error:
        raise PgdenseError(
            f"loading and exporting files need pyogrio and pyarrow: {error}",
            "Install them with: pip install pyogrio pyarrow",
        ) from None
