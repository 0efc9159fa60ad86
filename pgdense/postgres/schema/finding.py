"""The doctor reports findings. This module is light, so that the API can import it at once."""

from typing import NamedTuple


class Finding(NamedTuple):
    subject: str
    state: str
    remedy: str = ""  # empty if all is well
