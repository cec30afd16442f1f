"""Eigenvalues of covariance matrices, as accurate as an SVD of the data would give.

Forming a covariance matrix loses whatever lies below about 1e-16 of its largest
eigenvalue. Where the wanted eigenvalues are far above that, one `eigh` is enough.
Otherwise the smallest directions are measured again on the data, which cures
near-collinearity. Bad units are cured first, by way of the correlation matrix.

That second pass is a Rayleigh-Ritz step (Parlett 1998). Matrices are (b, p, p), eigenvalues
(b, k) and vectors (b, p, k).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pca_accessor.arrays import EPSILON, Array, Record, any_along, diagonal, outer
from pca_accessor.solvers.eigh import eigh_at_least, leading_eigh

#: Eigenvalues above this share of the largest come out of `eigh` with nine digits.
TRUSTED = 1e-6
#: The untrusted directions are measured again. What the others leak into them matters
#: below this share of the largest, and then all below `_TAIL` are measured.
_FAINT, _TAIL = 1e-14, 1e-4
#: Deviations within this factor of each other need no detour through correlations.
_ALIKE = 30
#: Nor do these, if the wanted eigenvalues turn out to be above `_DISCERNIBLE` of the largest.
_UNLIKE, _DISCERNIBLE = 3e6, 1e-22

#: Gives, for some members of a batch, the covariance of the data in their bases.
type Rescan = Callable[[Array, Array], Array]


@dataclass
class Precision(Record):
    """What limits the accuracy of a batch of covariance matrices."""

    #: For each variable, as in `Moments`.
    rounding: Array
    cancellation: Array
    #: For each matrix.
    max_rank: Array
    pairwise: Array

    def of_variables(self, positions: Array) -> Precision:
        """Return the precision of the matrices of some variables."""
        rounding, cancellation = self.rounding[:, positions], self.cancellation[:, positions]
        return Precision(rounding, cancellation, self.max_rank, self.pairwise)


def count_explaining(share: float, values: Array, total: Array) -> Array:
    """Count the fewest leading eigenvalues that add up to `share` of `total`."""
    enough = np.cumsum(values, axis=-1) >= (share - 1e-12) * total[..., None]
    enough[..., -1] = True
    return np.asarray(enough.argmax(axis=-1) + 1)


def trusted_above(largest: Array, variances: Array, precision: Precision) -> Array:
    """Return the level above which an eigenvalue is both accurate and not null."""
    cancelled = np.einsum("...i,...i", variances, precision.cancellation)
    return np.asarray(TRUSTED * (largest + cancelled) + null_below(variances, precision))


def null_below(variances: Array, precision: Precision) -> Array:
    """Bound the variance that rounding alone can give to any direction."""
    rounding = precision.rounding
    return np.asarray(variances.max(axis=-1) * np.einsum("...i,...i", rounding, rounding))


def decompose(
    matrices: Array, count: int, share: float | None, precision: Precision, rescan: Rescan
) -> tuple[Array, Array]:
    """Return `count` eigenvalues and vectors of matrices with positive diagonals.

    With a `share`, only the components that explain it need to be accurate.
    """
    size = matrices.shape[-1]
    variances = diagonal(matrices)
    # Where all components are wanted, unlike units foretell that the last are poor.
    if size > 8 and count >= size - 1 and share is None and not precision.pairwise.any():
        scales = np.sqrt(variances)
        if _spread(scales) > max(TRUSTED**-0.5, _direct_spread(size, precision)):
            values, vectors = _through_correlations(matrices, scales, precision, rescan)
            return values[:, :count], vectors[:, :, :count]
    values, vectors = eigh_at_least(matrices, count)
    needed = np.minimum(count, precision.max_rank)
    if share is not None:
        needed = np.minimum(needed, count_explaining(share, values, variances.sum(-1)))
    last = values[np.arange(len(values)), needed - 1]
    (poor,) = (last <= trusted_above(values[:, 0], variances, precision)).nonzero()
    if len(poor):

        def rescan_poor(members: Array, basis: Array) -> Array:
            return rescan(poor[members], basis)

        first = values[poor], vectors[poor]
        better, turned = _improved(
            matrices[poor], first, needed[poor], precision[poor], rescan_poor
        )
        # An indefinite pairwise matrix has no root, and keeps its first answer.
        definite = better[:, 0] > 0
        values[poor[definite], :count] = better[definite, :count]
        vectors[poor[definite], :, :count] = turned[definite, :, :count]
    values, vectors = values[:, :count], vectors[:, :, :count]
    if count > needed.min():
        beyond = np.arange(count) >= precision.max_rank[:, None]
        values[beyond & ~precision.pairwise[:, None]] = 0.0
    return values, vectors


def _improved(
    matrices: Array, first: tuple[Array, Array], needed: Array, precision: Precision, rescan: Rescan
) -> tuple[Array, Array]:
    """Return accurate spectra: the `first` ones corrected if that will do, or else new ones."""
    size, scales = matrices.shape[-1], np.sqrt(diagonal(matrices))
    spread = _spread(scales)
    if first[0].shape[1] == size and spread < _direct_spread(size, precision):
        values, vectors = _resolve(*first, scales, precision, rescan)
        # Among unlike units, a faint direction may be real, and only correlations can tell.
        last = values[np.arange(len(values)), needed - 1]
        if spread < _ALIKE or (last > _DISCERNIBLE * values[:, 0]).all():
            return values, vectors
    return _through_correlations(matrices, scales, precision, rescan)


def _spread(scales: Array) -> float:
    return float((scales.max(axis=1) / scales.min(axis=1)).max())


def _direct_spread(size: int, precision: Precision) -> float:
    """Return how unlike the deviations may be for a second pass to beat the correlations."""
    few_rows = size >= 40 and precision.max_rank.max() <= 6 * size
    return _UNLIKE if few_rows and not precision.pairwise.any() else _ALIKE


def unit_root(correlations: Array, precision: Precision, rescan: Rescan) -> tuple[Array, Array]:
    """Return accurate F with F'F = R for each correlation matrix R, and its rank.

    The rank is 0 for an indefinite matrix.
    """
    first = leading_eigh(correlations, correlations.shape[-1])
    values, vectors = _resolve(*first, np.sqrt(diagonal(correlations)), precision, rescan)
    return np.sqrt(values)[:, :, None] * vectors.mT, (values > 0).sum(axis=1)


def refine_tail(
    values: Array, vectors: Array, level: Array, rank: Array, measure: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """Correct the small eigenvalues by measuring the data along their vectors.

    Those below `level` are small, and none is real beyond `rank`. Also returns the
    variance that the large components may still leak into them.
    """
    largest, within = values[:, :1], np.arange(values.shape[1]) < rank[:, None]
    smallest = values.min(axis=1, where=within, initial=np.inf, keepdims=True)
    level = np.where(smallest > _FAINT / TRUSTED * level, level, np.maximum(_TAIL * largest, level))
    return _refine_below(values, vectors, level, within, measure)


def _refine_below(
    values: Array, vectors: Array, level: Array, within: Array, measure: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    head, largest = int((values > level).sum(axis=1).min()), values[:, :1]
    leak = (4 * EPSILON) ** 2 * largest * (largest / values[:, [max(head - 1, 0)]])
    tail = vectors[:, :, head:]
    covariance = measure(tail)
    refined, turn = leading_eigh(covariance, tail.shape[-1])
    # Each entry of this nearly diagonal matrix has its own digits, so it can stand in
    # for the data when its own small eigenvalues are corrected in turn.
    (spread,) = any_along((refined < TRUSTED * refined[:, :1]) & within[:, head:], 1).nonzero()
    if len(spread := spread[refined[spread, 0] > 0]):
        refined[spread], turn[spread], inner_leak = _refine_below(
            refined[spread],
            turn[spread],
            TRUSTED * refined[spread, :1],
            within[spread, head:],
            lambda basis: basis.mT @ covariance[spread] @ basis,
        )
        leak[spread] = np.maximum(leak[spread], inner_leak)
    return (
        np.concatenate([values[:, :head], np.maximum(refined, 0.0)], axis=1),
        np.concatenate([vectors[:, :, :head], tail @ turn], axis=2),
        leak,
    )


def _resolve(
    values: Array, vectors: Array, scales: Array, precision: Precision, rescan: Rescan
) -> tuple[Array, Array]:
    """Make whole spectra accurate and null directions zero, without rescaling the variables.

    All eigenvalues of an indefinite matrix become zero.
    """
    size, largest, pairwise = values.shape[1], values[:, :1].copy(), precision.pairwise
    beyond = (np.arange(size) >= precision.max_rank[:, None]) & ~pairwise[:, None]
    level = trusted_above(largest[:, 0], scales**2, precision)[:, None]
    (poor,) = (((values <= level) & ~beyond).any(axis=1) & ~pairwise).nonzero()
    noise = 10 * size * EPSILON * largest
    indefinite = pairwise[:, None] & (values[:, -1:] < -noise)
    if len(poor):
        rank, measure = precision.max_rank[poor], partial(rescan, poor)
        values[poor], vectors[poor], noise[poor] = refine_tail(
            values[poor], vectors[poor], level[poor], rank, measure
        )
    rounding = ((precision.rounding * scales)[:, None, :] @ np.abs(vectors))[:, 0]
    null = beyond | indefinite | (values <= np.maximum(rounding**2, noise))
    values = np.where(null, 0.0, values)
    if (values[:, :-1] >= values[:, 1:]).all():
        return values, vectors
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(values, order, 1), np.take_along_axis(vectors, order[:, None], 2)


def _through_correlations(
    matrices: Array, scales: Array, precision: Precision, rescan: Rescan
) -> tuple[Array, Array]:
    """Decompose the correlation matrices, and put the scales back with an SVD."""
    root, rank = unit_root(
        matrices / outer(scales, scales),
        precision,
        lambda members, basis: rescan(members, basis / scales[members, :, None]),
    )
    # With the largest columns first, the SVD keeps the digits of the small ones.
    order = np.argsort(-scales, axis=-1, kind="stable")[:, None, :]
    graded = np.take_along_axis(root * scales[:, None, :], order, axis=2)
    _, singular, turn = np.linalg.svd(graded)
    singular[np.arange(singular.shape[1]) >= rank[:, None]] = 0.0
    turn = np.take_along_axis(turn, np.argsort(order, axis=-1), axis=2)
    return singular**2, turn.mT
