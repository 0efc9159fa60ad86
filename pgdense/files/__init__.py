"""This package reads and writes the files that users load and export. It knows no SQL."""

from importlib import import_module

from pgdense.errors import PgdenseError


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
