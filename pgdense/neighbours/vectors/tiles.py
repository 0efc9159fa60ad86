"""Holds vectors in float32, in the order of a tree whose leaves are multiplied with each other.

A vector's position in that order is its *slot*, and the products of two leaves are a *tile*.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgdense.compute.kernels import Floats, inline
from pgdense.compute.pool import Pool
from pgdense.compute.store import Store
from pgdense.neighbours.tree.boxes import build_tree, fold_nodes, leaf_span
from pgdense.neighbours.vectors.blas import sgemm_address
from pgdense.neighbours.vectors.distances import COSINE_STEPS, Vectors, row_chunks

Singles = NDArray[np.float32]

_BOX_AXES = 8
_SAMPLE = 512

# The filter never drops a pair, for these reasons.
#
# A vector x becomes y = clip((x - centre) * scale). The scale is a power of two that brings a
# typical y near 1, and clipping at 2^40 keeps float32 from overflowing. It only brings vectors
# closer, so |ya - yb| <= scale * |xa - xb|. Let z be y in float32, u = 2^-24, d the number of
# dimensions, and N = |za|^2 + |zb|^2. The filter computes na + nb - 2 za.zb, where n is a stored
# squared norm. With exact norms, that could be above |ya - yb|^2 by at most the sum of:
#
#   4.1 u N              as each z is within 1.01 u |z| of its y, and |za - zb| <= |za| + |zb|;
#   ((1 + u)^d - 1) N    from twice the product, summed in any order, fused or not (Higham,
#                        Accuracy and Stability of Numerical Algorithms, 3.1), as 2 |za| |zb| <= N;
#   4.1 u N              from storing the norms, from their sum, and from the difference;
#   d 2^-81              from underflow, even if it is flushed to 0: 2^-126 in each value, which is
#                        multiplied by under 2^43, and as much in each operation.
#
# Each stored norm is lowered by more than its share of these, so the result is a lower bound.
#
# Projecting y on orthonormal axes also brings vectors only closer. It is done in float64, so each
# projection is within (d + 1) 2^-53 |y| of the truth. A box is wider by over twice that, which
# allows for the other vector too. A sketch is shorter than y, and has at most 96 values, so the
# error that is taken off y's norm serves for it as well, with 7 u |y|^2 to spare for projecting.
#
# What is left is relative to the distance itself, and `_LEEWAY` covers it: the rounding of the
# exact distance, of the axes, of a gap, and of a limit to float32.
_CLIP = 2.0**40
_LEEWAY = 1 + 1e-6


class Factors(NamedTuple):
    """Both arrays are by slot."""

    values: Singles
    norms: Singles  # squared, and lowered by the error bound


class Tiles(NamedTuple):
    """The nodes of the tree are a heap, whose last `leaves` are the leaves."""

    whole: Factors
    sketches: Factors  # long vectors on their principal axes, which rule out most pairs sooner
    projections: Floats  # by axis and slot
    boxes: Floats  # by node: the low and the high corner of its projections
    ranges: Floats  # by node: the lowest and the highest of each attribute
    tolerances: Floats
    leaves: int
    scale: float
    is_cosine: bool
    sgemm: int  # an address


@inline
def squared_reach(tiles: Tiles, limit: float) -> float:
    """Return a value that no lower bound is above, if its pair is within the limit."""
    if tiles.is_cosine:
        return 2 * (limit + 1 / COSINE_STEPS) * tiles.scale * tiles.scale * _LEEWAY
    return (limit * tiles.scale) ** 2 * _LEEWAY


def build_tiles(vectors: Vectors, store: Store, pool: Pool) -> tuple[Vectors, Tiles]:
    """Put the vectors' slots in the order of a tree, and return them with their tiles."""
    count, width = len(vectors.rows), vectors.values.shape[1]
    frame = _Frame.fitting(vectors.values[vectors.rows[:: count // _SAMPLE + 1]])
    axes = min(width, _BOX_AXES)
    boxes = np.empty((count, 2, axes + len(vectors.tolerances) - 1))
    # The tree splits its widest axis, so a window is made about as wide as a small neighbourhood.
    windows = vectors.attributes[:, 1:] / 4
    with np.errstate(over="ignore"):
        windows /= np.maximum(vectors.tolerances[1:], 1e-30)
    boxes[:, :, axes:] = windows.clip(-1e300, 1e300)[:, None]

    def project(start: int, stop: int) -> None:
        scaled = frame.scaled(vectors.values[vectors.rows[start:stop]])
        errors = (width + 4) * 2.0**-50 * np.sqrt(_squared_norms(scaled))[:, None] + 2.0**-100
        along = scaled @ frame.axes[:, :axes]
        boxes[start:stop, 0, :axes], boxes[start:stop, 1, :axes] = along - errors, along + errors

    pool.map(project, row_chunks(count, width))
    # Rows outside a subset become one more group, so that the tree is never empty.
    tree = build_tree(boxes, vectors.attributes[:, 0].astype(np.int64) + 1, pool)
    order, leaves = tree.objects, 1 << ((count - 1) // _leaf_size(width)).bit_length()
    vectors = vectors._replace(rows=vectors.rows[order], attributes=vectors.attributes[order])
    nodes = slice(2 * leaves)  # the top of the tree, whose own leaves are smaller
    ranges = [
        [fold_nodes(tree, column, end)[nodes] for end in (np.minimum, np.maximum)]
        for column in vectors.attributes.T
    ]
    tiles = Tiles(
        whole=_empty_factors(count, width, store),
        sketches=_empty_factors(count, _sketch_width(width), store),
        projections=np.empty((axes, count)),
        boxes=tree.boxes[nodes, :, :axes].copy(),
        ranges=np.transpose(ranges).copy(),
        tolerances=vectors.tolerances,
        leaves=leaves,
        scale=frame.scale,
        is_cosine=vectors.is_cosine,
        sgemm=sgemm_address(),
    )

    def convert(start: int, stop: int) -> None:
        scaled = frame.scaled(vectors.values[vectors.rows[start:stop]])
        along = scaled @ frame.axes
        tiles.projections[:, start:stop] = along[:, :axes].T
        error = math.expm1((width + 16) * 2.0**-24) * _squared_norms(scaled) + width * 2.0**-80
        for factors, values in ((tiles.whole, scaled), (tiles.sketches, along)):
            if factors.values.size:
                factors.values[start:stop] = values
                factors.norms[start:stop] = _squared_norms(values) - error

    pool.map(convert, row_chunks(count, width))
    return vectors, tiles


def _empty_factors(count: int, width: int, store: Store) -> Factors:
    room = store.empty((count * width + 1) // 2).view(np.float32)
    return Factors(room[: count * width].reshape(count, width), np.empty(count, np.float32))


def _sketch_width(width: int) -> int:
    return 0 if width < 96 else min(width // 6, 96)


def _leaf_size(width: int) -> int:
    """Small leaves can be ruled out more often, and large ones multiply more quickly."""
    return 128 if width <= _BOX_AXES else 256 if width <= 512 else 512


def _squared_norms(vectors: Floats) -> Floats:
    return np.einsum("ij,ij->i", vectors, vectors)


class _Frame(NamedTuple):
    """Any frame gives the same answers, and one that fits the vectors gives them sooner."""

    half_centre: Floats  # a difference of halves cannot overflow
    scale: float
    axes: Floats

    @classmethod
    def fitting(cls, sample: Floats) -> "_Frame":
        """Fit by medians, so that a few wild values cannot blur the rest."""
        half_centre, width = np.median(sample / 2, axis=0), sample.shape[1]
        sizes = np.abs(sample / 2 - half_centre).max(axis=1)
        exponent = math.frexp(np.sort(sizes)[len(sizes) // 2])[1] + 1
        frame = cls(half_centre, 2.0 ** -min(max(exponent, -900), 1020), np.eye(width, 0))
        scaled = frame.scaled(sample).clip(-16, 16)
        count = max(_sketch_width(width), _BOX_AXES)
        axes = np.random.default_rng(0).normal(size=(width, min(width, count + _BOX_AXES)))
        for _ in range(2):  # subspace iteration
            axes = np.linalg.qr(scaled.T @ (scaled @ axes))[0]
        along = scaled @ axes
        turn = np.linalg.eigh(along.T @ along)[1][:, : -count - 1 : -1]
        return frame._replace(axes=axes @ turn)

    def scaled(self, vectors: Floats) -> Floats:
        scaled = vectors / 2
        scaled -= self.half_centre
        with np.errstate(over="ignore"):
            scaled *= 2 * self.scale
        return scaled.clip(-_CLIP, _CLIP, out=scaled)


@inline
def leaf_slots(tiles: Tiles, leaf: int) -> tuple[int, int]:
    return leaf_span(leaf - tiles.leaves, tiles.leaves, len(tiles.whole.norms))
