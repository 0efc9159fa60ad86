"""Kernels run whatever state their cache is in, and the cache heals."""

import os
import subprocess
import sys
import tempfile

import numba
import numpy as np
import pytest

from pgdense.compute import cache_directory, kernel_cache
from pgdense.compute.kernels import kernel
from pgdense.compute.processors import portable_processors
from pgdense.compute.union_find import flatten


def double(number):
    return 2 * number


def comes_from_the_cache():
    """Call a kernel as a new process would."""
    cache_directory.directory.cache_clear()
    compiled = kernel(double)
    assert compiled(21) == 42
    return bool(compiled.dispatcher.stats.cache_hits)


@pytest.fixture
def root(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    yield tmp_path
    monkeypatch.undo()
    cache_directory.directory.cache_clear()


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data)), flip_a_bit],
    ids=["emptied", "truncated", "zeroed", "one bit"],
)
def test_a_damaged_file_is_compiled_again(root, damage):
    assert not comes_from_the_cache()
    [file] = root.glob("cache/*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert [comes_from_the_cache() for _ in range(2)] == [False, True]


def test_a_directory_that_others_may_write_is_passed_over(root):
    comes_from_the_cache()
    [directory] = root.glob("cache/*")
    directory.chmod(0o777)
    assert [comes_from_the_cache() for _ in range(2)] == [False, True]
    assert len(list(root.glob("temporary/*/*"))) == 1


def test_with_nowhere_to_write_each_process_compiles(root):
    (root / "temporary").rmdir()
    for name in ("cache", "temporary"):
        (root / name).touch()  # not even root can make a directory in a file
    assert [comes_from_the_cache() for _ in range(2)] == [False, False]


def test_shared_kernels_serve_another_user_on_another_processor(root, monkeypatch):
    shared = root / "package" / "kernels"
    code = (
        "import numpy, pathlib, sys; from pgdense.compute import cache_directory, union_find;"
        " cache_directory.SHARED = pathlib.Path(sys.argv[1]);"
        " union_find.flatten(numpy.array([0])); cache_directory.share()"
    )
    family = {"NUMBA_CPU_NAME": portable_processors()[0], "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", code, shared], env=os.environ | family, check=True)
    [file] = shared.iterdir()
    assert [path.stat().st_mode & 0o007 for path in (shared, file)] == [0o005, 0o004]

    monkeypatch.setattr(kernel_cache, "SHARED", shared)
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    cache_directory.directory.cache_clear()
    assert cache_directory.directory() is None
    again, parents = kernel(flatten.function), np.array([0, 0, 1])
    again(parents)
    assert (parents.tolist(), bool(again.dispatcher.stats.cache_hits)) == ([0, 0, 0], True)


def test_a_kernel_that_a_stopped_process_has_claimed_is_compiled_in_the_end(root, monkeypatch):
    assert not comes_from_the_cache()
    [file] = root.glob("cache/*/*")
    file.unlink()
    code = (
        "import sys; from pgdense.compute.cache_directory import locked\n"
        "with locked(sys.argv[1], 0): print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, file.name], **pipes) as holder:
        holder.stdout.readline()
        kernel(double).dispatcher.compile_unless_claimed((numba.int64,))
        assert not file.exists()
        monkeypatch.setattr(kernel_cache, "_LONGEST_WAIT", 0.1)
        assert [comes_from_the_cache() for _ in range(2)] == [False, True]


def test_without_a_home_kernels_are_cached_among_temporary_files(tmp_path):
    (tmp_path / "file").touch()
    variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    variables |= {"HOME": str(tmp_path / "file" / "home"), "TMPDIR": str(tmp_path)}
    code = (
        "import numpy; from pgdense.compute.union_find import flatten;"
        " flatten(parents := numpy.array([0, 0, 1])); print(parents)"
    )
    first, second = (
        subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "[0 0 0]\n"
    assert ("Compiling" in first.stderr, second.stderr) == (True, "")
