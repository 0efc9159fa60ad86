"""This is the body of the two PL/Python routines in schema pgdense. It needs no other library.

It starts the engine as a child process, keeps it between calls, and answers its requests through
SPI. Imported into the backend, the engine's shapely and pyproj would bind to PostGIS's own GEOS
and PROJ, and a crash would restart every session.

The installer appends the call of `run`. Its settings are thereby part of a PL/Python routine,
which only a superuser can write. pgdense/runners/child.py is the other end.
"""

import json
import os
import pickle
import select
import subprocess
import time
from pathlib import Path

CANCELED = "57014"


def run(plpy, session_state, settings, operation, arguments, is_alone=False, part=None):
    """Return the outcome as JSON, and then the queries that give the rows of a result's `part`.

    An error is an outcome too, since raising would show a Python traceback.
    """
    # Taken out while in use, so that a call from inside a filter gets a child of its own.
    child, keep_until = session_state.pop("child", (None, 0))
    savepoints = []
    try:
        if child is not None and (time.monotonic() > keep_until or child.poll() is not None):
            stop(child)
            child = None
        child = child or start_child(settings["python"])
        send(child, (settings, operation, arguments, is_alone, part))
        while True:
            verb, *details = receive(plpy, child)
            if verb == "finish":
                # An idle child ends by itself, and must not be given a call just as it does.
                keep_until = time.monotonic() + 0.9 * settings["idle_seconds"]
                session_state["child"], child = (child, keep_until), None
                return details
            send(child, answer(plpy, savepoints, verb, *details))
    except plpy.SPIError as error:
        return failure(error.args[0], "Nothing was changed.", error.sqlstate)
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        if child is None:
            message = f"the server cannot run {settings['python']}: {error.strerror}"
            return failure(message, "Run `pgdense doctor`.", "58000")
        message = f"the pgdense engine ended unexpectedly, with status {stop(child)}"
        hint = "Nothing was changed. See the server's log; if memory ran out, lower memory."
        return failure(message, hint, "58000")
    finally:
        if child is not None:
            stop(child)
        roll_back(savepoints, 0)


def stop(child):
    child.kill()
    return child.wait()


def start_child(python):
    # The data directory is private to the server's user, and backups skip names like this one.
    cache = Path("pgsql_tmp_pgdense").resolve()
    return subprocess.Popen(
        [python, "-I", "-m", "pgdense.runners.child"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd="/",
        env={
            "PATH": os.defpath,
            "NUMBA_CACHE_DIR": str(cache),
            "OPENBLAS_NUM_THREADS": "1",
            "TMPDIR": os.environ.get("TMPDIR", ""),
        },
        # PostgreSQL signals a backend's whole process group when it cancels any statement.
        start_new_session=True,
    )


def send(child, message):
    pickle.dump(message, child.stdin, protocol=4)
    child.stdin.flush()


def receive(plpy, child):
    while not select.select([child.stdout], [], [], 0.1)[0]:
        plpy.execute("SELECT")  # only inside a statement does PostgreSQL notice a cancel
    return pickle.load(child.stdout)


def answer(plpy, savepoints, verb, text=None, parameters=(), depth=0):
    """Carry out one request, and return a list of rows, or an error's fields as a tuple."""
    try:
        if verb == "query":
            return execute(plpy, text, parameters)
        if verb == "describe":
            result = plpy.prepare(text).execute()
            return list(zip(result.colnames(), result.coltypes(), result.coltypmods()))  # noqa: B905
        if verb == "script":
            plpy.execute(text)
        elif verb == "parse":
            plpy.cursor(text).close()  # unlike execute, it refuses a second statement
        elif verb == "notice":
            plpy.notice(text)
        elif verb == "begin":
            savepoints.append(plpy.subtransaction().enter())
        elif verb == "release":
            savepoints.pop().exit(None, None, None)
        elif verb == "commit":
            plpy.commit()
        elif verb == "rollback":
            roll_back(savepoints, depth)
    except plpy.SPIError as error:
        if error.sqlstate == CANCELED:
            raise
        _, detail, hint, *_ = error.spidata
        return error.args[0], detail, hint, error.sqlstate
    return []


def execute(plpy, statement, parameters):
    types = ["bytea" if isinstance(value, bytes) else "text" for value in parameters]
    return [tuple(row.values()) for row in plpy.prepare(statement, types).execute(parameters)]


def roll_back(savepoints, depth):
    while len(savepoints) > depth:
        savepoints.pop().exit(Exception, None, None)


def failure(message, hint, sqlstate):
    return [json.dumps({"error": {"message": message, "hint": hint, "sqlstate": sqlstate}})]
