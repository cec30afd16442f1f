"""Eigenvalues of covariance matrices, as accurate as an SVD of the data would give.

Forming a covariance matrix loses whatever lies below about 1e-16 of its largest
eigenvalue. Where the wanted eigenvalues are far above that, one `eigh` is enough.
Otherwise the correlation matrix is decomposed, which cures bad units, and its
smallest directions are measured again on the data, which cures near-collinearity.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pca_accessor.blocks.arrays import (
    EPSILON,
    Array,
    Record,
    diagonal,
    outer,
    reciprocal,
    transposed,
)

#: Eigenvalues above this share of the largest come out of `eigh` with nine digits.
TRUSTED = 1e-6
#: When measuring again, all directions below this share of the largest are taken.
_TAIL = 1e-4

#: Gives, for some members of a batch, the covariance of the data in their bases.
Rescan: TypeAlias = Callable[[Array, Array], Array]


@dataclass
class Precision(Record):
    """What limits the accuracy of a batch of covariance matrices."""

    #: For each variable, as in `Moments`.
    rounding: Array
    drift: Array
    #: For each matrix.
    max_rank: Array
    patchy: Array

    def of_variables(self, positions: Array) -> "Precision":
        """Return the precision of the matrices of some variables."""
        rounding, drift = self.rounding[:, positions], self.drift[:, positions]
        return Precision(rounding, drift, self.max_rank, self.patchy)


def leading_eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of each matrix, and their vectors."""
    size = matrices.shape[-1]
    if size < 64 or 6 * count > size:
        values, vectors = np.linalg.eigh(matrices)
    else:
        from scipy.linalg import eigh

        subset = (size - count, size - 1)
        pairs = [eigh(m, subset_by_index=subset, check_finite=False) for m in matrices]
        # LAPACK can come back with too few when the subset cuts through a tie.
        if any(len(found) < count for found, _ in pairs):
            pairs = [np.linalg.eigh(matrix) for matrix in matrices]
        values, vectors = (np.stack(part) for part in zip(*pairs, strict=True))
    return values[:, : -count - 1 : -1], vectors[:, :, : -count - 1 : -1]


def count_explaining(share: float, values: Array, total: Array) -> Array:
    """Count the fewest leading eigenvalues that add up to `share` of `total`."""
    enough = np.cumsum(values, axis=-1) >= (share - 1e-12) * total[..., None]
    enough[..., -1] = True
    counts: Array = enough.argmax(axis=-1) + 1
    return counts


def trusted_above(largest: Array, variances: Array, precision: Precision) -> Array:
    """Return the level above which an eigenvalue is both accurate and not null."""
    cancelled = (variances * precision.drift).sum(axis=-1)
    level: Array = TRUSTED * (largest + cancelled) + null_below(variances, precision)
    return level


def null_below(variances: Array, precision: Precision) -> Array:
    """Bound the variance that rounding alone can give to any direction."""
    bound: Array = variances.max(axis=-1) * np.square(precision.rounding).sum(axis=-1)
    return bound


def decompose(
    matrices: Array,
    count: int,
    share: float | None,
    precision: Precision,
    rescan: Rescan,
) -> tuple[Array, Array]:
    """Return `count` eigenvalues and vectors of matrices with positive diagonals.

    With a `share`, only the components that explain it need to be accurate.
    """
    values, vectors = leading_eigh(matrices, count)
    variances = diagonal(matrices)
    needed = np.minimum(count, precision.max_rank)
    if share is not None:
        needed = np.minimum(needed, count_explaining(share, values, variances.sum(-1)))
    last = values[np.arange(len(values)), needed - 1]
    (poor,) = (last <= trusted_above(values[:, 0], variances, precision)).nonzero()
    if len(poor):
        scales = np.sqrt(variances[poor])
        root, rank = unit_root(
            matrices[poor] / outer(scales, scales),
            precision[poor],
            lambda members, basis: rescan(
                poor[members], basis / scales[members, :, None]
            ),
        )
        # An indefinite pairwise matrix has no root, and keeps its first answer.
        definite = rank > 0
        better, turned = _graded_svd(root[definite], scales[definite])
        better[np.arange(better.shape[1]) >= rank[definite, None]] = 0.0
        values[poor[definite]] = better[:, :count]
        vectors[poor[definite]] = turned[:, :, :count]
    if count > needed.min():
        beyond = np.arange(count) >= precision.max_rank[:, None]
        values[beyond & ~precision.patchy[:, None]] = 0.0
    return values, vectors


def unit_root(
    correlations: Array, precision: Precision, rescan: Rescan
) -> tuple[Array, Array]:
    """Return accurate F with F'F = R for each correlation matrix R, and its rank.

    The rank is 0 for an indefinite matrix.
    """
    size = correlations.shape[-1]
    values, vectors = leading_eigh(correlations, size)
    largest, patchy = values[:, :1].copy(), precision.patchy
    beyond = (np.arange(size) >= precision.max_rank[:, None]) & ~patchy[:, None]
    level = trusted_above(largest[:, 0], diagonal(correlations), precision)[:, None]
    (poor,) = (((values <= level) & ~beyond).any(axis=1) & ~patchy).nonzero()
    noise = 10 * size * EPSILON * largest
    indefinite = patchy & (values[:, -1] < -noise[:, 0])
    if len(poor):
        values[poor], vectors[poor], noise[poor] = refine_tail(
            values[poor], vectors[poor], level[poor], lambda basis: rescan(poor, basis)
        )
    rounding = (precision.rounding[:, None, :] @ np.abs(vectors))[:, 0]
    null = beyond | (values <= np.maximum(rounding**2, noise))
    root = np.sqrt(np.where(null, 0.0, values))[:, :, None] * transposed(vectors)
    return root, np.where(indefinite, 0, size - null.sum(axis=1))


def refine_tail(
    values: Array, vectors: Array, level: Array, measure: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """Correct the small eigenvalues by measuring the data along their vectors.

    Also returns the variance that the large components may still leak into them.
    """
    largest = values[:, :1]
    head = int((values > np.maximum(_TAIL * largest, level)).sum(axis=1).min())
    tail = vectors[:, :, head:]
    covariance = measure(tail)
    # It is nearly diagonal, so scaling it first keeps each entry's own digits.
    scales = np.sqrt(np.maximum(diagonal(covariance), 0.0))
    inverse = reciprocal(scales)
    inner, turn = np.linalg.eigh(covariance * inverse[:, :, None] * inverse[:, None])
    root = np.sqrt(np.maximum(inner, 0.0))[:, :, None] * transposed(turn)
    refined, turn = _graded_svd(root, scales)
    leak = (4 * EPSILON) ** 2 * largest * (largest / values[:, [max(head - 1, 0)]])
    return (
        np.concatenate([values[:, :head], refined], axis=1),
        np.concatenate([vectors[:, :, :head], tail @ turn], axis=2),
        leak,
    )


def _graded_svd(root: Array, scales: Array) -> tuple[Array, Array]:
    """Decompose F'F for F = root * scales."""
    # With the largest columns first, the SVD keeps the digits of the small ones.
    order = np.argsort(-scales, axis=-1, kind="stable")[:, None, :]
    graded = np.take_along_axis(root * scales[:, None, :], order, axis=2)
    _, singular, turn = np.linalg.svd(graded)
    turn = np.take_along_axis(turn, np.argsort(order, axis=-1), axis=2)
    return singular**2, transposed(turn)
