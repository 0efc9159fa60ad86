"""Disjoint sets are kept in one array of parents. A set's root is its lowest member."""

from pgdense.compute.kernels import Ints, inline, kernel


@inline
def find(parents: Ints, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@inline
def unite(parents: Ints, first: int, second: int) -> int:
    first, second = find(parents, first), find(parents, second)
    parents[max(first, second)] = min(first, second)
    return min(first, second)


@kernel
def unite_pairs(parents: Ints, firsts: Ints, seconds: Ints) -> None:
    for pair in range(len(firsts)):
        unite(parents, firsts[pair], seconds[pair])


@kernel
def flatten(parents: Ints) -> None:
    """Point every member at its root. One pass is enough, as parents come before children."""
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]
