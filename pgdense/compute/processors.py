"""Kernels that are to run on other machines are compiled for a whole family of processors."""

from functools import cache

_X86_64_V3 = ("avx", "avx2", "bmi", "bmi2", "cx16", "f16c", "fma", "lzcnt", "movbe", "xsave")


@cache
def portable_processors() -> tuple[str, ...]:
    """Return LLVM's names of the families to which this processor belongs, the fastest first."""
    from llvmlite.binding import get_host_cpu_features

    try:
        features = get_host_cpu_features()
    except RuntimeError:
        features = {}
    return ("x86-64-v3", "generic") if all(map(features.get, _X86_64_V3)) else ("generic",)
