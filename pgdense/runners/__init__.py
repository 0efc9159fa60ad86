"""Runners carry out calls in a backend's child process, in a worker or on a Dask cluster."""
