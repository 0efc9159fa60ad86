"""Schema pgdense: the procedures and the job queue."""
