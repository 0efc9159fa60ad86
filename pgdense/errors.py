"""The errors that pgdense raises. Each names a cause and, in its hint, a remedy."""


class PgdenseError(Exception):
    """Root of all pgdense errors. `sqlstate` is the code that SQL callers see."""

    sqlstate = "P0001"

    def __init__(self, message: str, hint: str = "", sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        if sqlstate:
            self.sqlstate = sqlstate

    def __reduce__(self) -> tuple[object, ...]:
        return type(self).__new__, (type(self), *self.args), vars(self)  # whatever __init__ takes

    def __str__(self) -> str:
        return f"{self.message}\nHint: {self.hint}" if self.hint else self.message


class ParameterError(PgdenseError, ValueError):
    """An argument is malformed, out of range, or has no meaning for this source."""

    sqlstate = "22023"


class DistributionError(ParameterError):
    """This run cannot be spread over a cluster."""

    sqlstate = "0A000"


class SourceError(PgdenseError):
    """The source is missing, or holds something that cannot be clustered."""

    sqlstate = "22000"


class SourceChangedError(SourceError):
    def __init__(self) -> None:
        super().__init__(
            "the source has changed since the result was made",
            "Bring the result up to date with refresh.",
            "55000",
        )


class UnusableKeyError(SourceError):
    """A column that was only guessed to be the key is NULL or repeated."""


class SridChangedError(SourceError):
    def __init__(self, now: int | None, before: int) -> None:
        super().__init__(
            f"the source is now in SRID {now}, and the result in {before}",
            "Run its algorithm again, with replace.",
        )


class OutputError(PgdenseError):
    """The result cannot be written or removed without harm to something else."""

    sqlstate = "55000"


class DamagedResultError(OutputError):
    def __init__(self, label: str = "the stored result") -> None:
        super().__init__(
            f"{label} has been edited, or is from a later release",
            "Run its algorithm again, with replace.",
        )


class DatabaseError(PgdenseError):
    """The database could not be reached, or refused a statement."""

    sqlstate = "08006"


class StaleSnapshotError(DatabaseError):
    """A table has changed in a way that the transaction's snapshot cannot show."""

    sqlstate = "40001"

    def __init__(self, table: str, lock_first: str | None = None) -> None:
        super().__init__(f"{table} has changed since this transaction began", "Run again.")
        self.lock_first = lock_first  # a table that the next try should hold before its snapshot


class ServerError(PgdenseError):
    """The embedded server or a Dask cluster could not be set up or reached."""

    sqlstate = "58000"
