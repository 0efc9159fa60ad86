"""The test processes and their servers compile each kernel once between them."""

import fcntl
import os
import shutil
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from pgdense.compute import cache_directory
from pgdense.runners.warm_up import warm_up


@contextmanager
def locked(path):
    """Wait until no other process holds the file, and hold it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def sharing_kernels(server_cache):
    """Keep giving a server's account copies of our kernels, as it trusts only its own files."""
    ours, finished = cache_directory.directory(), threading.Event()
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
