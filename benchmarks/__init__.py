"""Times pgdense beside its peers. `make bench` runs them all; docs/benchmarks.md has the method."""
