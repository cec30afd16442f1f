"""Passes over an (n, p) matrix that add up its rows, block by block and chunk by chunk.

The origin comes from a sample of rows. If that proves to be far from the mean, so that the
sums have cancelled, the pass is taken again about the mean that it found.
"""

from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.arrays import Array, reciprocal, scattered
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.scatter.moments import MAX_CANCELLATION, ROUNDING, Moments
from pca_accessor.scatter.pairwise import sums_with_partners
from pca_accessor.scatter.sums import DiagonalSums, GivenSums, Sums

_SAMPLE_ROWS = 128
#: Each retry brings an origin about 14 digits nearer, so these span all that can be squared.
_MOST_RETRIES = 22


def sum_rows(
    matrix: Matrix, kind: type[Sums], origin: Array | None = None, basis: Array | None = None
) -> Sums:
    """Sum all rows, about `origin` or about one that each chunk finds for itself."""
    if origin is not None:
        square = 0 if kind is DiagonalSums else matrix.shape[1]
        return matrix.fold(0, partial(_sum_block, kind, origin, basis), kind.add, square)
    return matrix.fold_chunks(0, partial(_sum_chunk, kind), kind.merge)


def _sum_block(kind: type[Sums], origin: Array, basis: Array | None, block: Block) -> Sums:
    return kind.of(block.read(minus=origin), block.weights, origin, basis)


def _sum_chunk(kind: type[Sums], chunk: InMemory) -> Sums:
    if kind is GivenSums or (chunk.shape[0] < 64 * _SAMPLE_ROWS and len(chunk.spans(0)) == 1):
        return kind.of(chunk.read(), chunk.weights)
    sample = scattered(chunk.shape[0], min(chunk.shape[0] // 32 + 1, _SAMPLE_ROWS))
    weights = None if chunk.weights is None else chunk.weights[sample]
    sums = sum_rows(chunk, kind, kind.origin_of(chunk.read(sample), weights))
    for _ in range(_MOST_RETRIES):
        if not sums.lost_digits:
            break
        sums = sum_rows(chunk, kind, sums.centre)
    return sums


def recorrelate(matrix: Matrix, sums: Sums, moments: Moments) -> None:
    """Correct, in place, the pairwise correlations that lost digits to their shared origins.

    Each variable that lies far from its origin beside some partner takes passes of its own.
    """
    assert moments.covariance is not None
    means = sums.origin[:, None] + sums.first * reciprocal(sums.weight)
    deviations = np.sqrt(moments.variance)
    for column in np.flatnonzero(moments.cancellation > MAX_CANCELLATION).tolist():
        origins = np.stack([means[column], means[:, column]])
        for _ in range(_MOST_RETRIES):
            found: Array = matrix.fold(0, partial(_sum_partners, column, origins), iadd)
            shifts = found[0, 1:] * reciprocal(found[0, 0])
            scatter = found[1:, 1:] - shifts[:, None] * found[0, 1:]
            squares, origins = scatter.diagonal().T, origins + shifts
            noise = found[0, 0] * (ROUNDING * origins) ** 2
            if (shifts * found[0, 1:] <= MAX_CANCELLATION * np.abs(squares) + noise).all():
                break
        spreads = np.sqrt(np.where(squares > noise, squares, np.nan))
        covariances = scatter[0, 1] / spreads[0] / spreads[1] * deviations[column] * deviations
        covariances[deviations == 0] = 0.0
        moments.covariance[column] = moments.covariance[:, column] = covariances
        moments.cancellation[column] = 0.0


def _sum_partners(column: int, origins: Array, block: Block) -> Array:
    return sums_with_partners(block.peek(), block.weights, column, origins)
