"""These helpers start a long run, and give up on it."""

from pgdense.compute.progress import Progress

SECONDS = 3


def scatter(db, rows):
    db.run(
        "CREATE TABLE t AS SELECT id, ST_Point(abs(hashint4(id)) % 100000 / 10.0,"
        " abs(hashint4(-id)) % 100000 / 10.0)::geometry(Point) AS geom"
        f" FROM generate_series(1, {rows}) AS id; ANALYZE t"
    )


class Impatient(Progress):
    """Gives up once a step has reported some times over that it has got no further."""

    def __init__(self, patience=5):
        super().__init__()
        self.patience, self.last, self.repeats = patience, None, 0

    def show(self, label, fraction):
        self.repeats = self.repeats + 1 if (label, fraction) == self.last else 0
        self.last = label, fraction
        if self.repeats > self.patience:
            raise KeyboardInterrupt
