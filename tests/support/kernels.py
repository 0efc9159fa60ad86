"""The test processes and their servers compile each kernel once between them."""

import fcntl
import os
import shutil
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from pgdense.compute import kernel_cache
from pgdense.runners.warm_up import warm_up


@contextmanager
def locked(path):
    """Wait until no other process holds the file, and hold it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def take_turns_to_compile(monkeypatch):
    """Make a process wait for a kernel that another is compiling, and find it in the cache."""
    compile_now, locks = Dispatcher.compile, kernel_cache._directory().with_name("test-locks")

    def compile_in_turn(dispatcher, signature):
        if not isinstance(dispatcher._cache, kernel_cache.KernelCache):
            return compile_now(dispatcher, signature)
        name = f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__qualname__}"
        # numba's lock comes first, or two threads could each hold the one that the other needs.
        with global_compiler_lock, locked(locks / name):
            return compile_now(dispatcher, signature)

    monkeypatch.setattr(Dispatcher, "compile", compile_in_turn)


@contextmanager
def sharing_kernels(server_cache):
    """Keep giving a server's account copies of our kernels, as it trusts only its own files."""
    ours, finished = kernel_cache._directory(), threading.Event()
    theirs, owner = server_cache / ours.name, server_cache.stat()
    theirs.mkdir(0o700, exist_ok=True)
    os.chown(theirs, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def copy_new_kernels():
        present = {file.name for file in theirs.iterdir()}
        for file in ours.glob("pgdense.*"):
            if file.name not in present:
                descriptor, draft = tempfile.mkstemp(dir=theirs)
                with os.fdopen(descriptor, "wb") as copy, file.open("rb") as original:
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
                    shutil.copyfileobj(original, copy)
                Path(draft).replace(theirs / file.name)

    def keep_copying():
        seen = None
        while not finished.wait(0.1):
            if (changed := ours.stat().st_mtime_ns) != seen:
                seen = changed
                copy_new_kernels()

    warm_up()
    copy_new_kernels()
    thread = threading.Thread(target=keep_copying)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
