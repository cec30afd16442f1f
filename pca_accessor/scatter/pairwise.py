"""Sums for the pairwise treatment of gaps: products with the mask of what is present.

A block is (..., n, p), and each sum (..., p, p).
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pca_accessor.arrays import Array, any_along, diagonal, keep_only, outer, reciprocal, scattered
from pca_accessor.errors import UnusableValueError
from pca_accessor.matrix.products import cross
from pca_accessor.scatter.moments import (
    ROUNDING,
    Moments,
    divisor_of,
    mark_underflow,
    variance_and_cancellation,
)
from pca_accessor.scatter.sums import Sums


@dataclass
class PairSums(Sums):
    """Sums over the rows where both variables of a pair are present.

    Entry (i, j) of `first` and `pair_squares` sums variable i over the rows with j.
    """

    #: Only correlations need these, and they take a third of the time.
    pair_squares: Array | None
    #: The rows with any value, and their weight.
    n_obs: Array
    row_weight: Array
    with_squares: ClassVar[bool] = False

    @classmethod
    def of(
        cls,
        block: Array,
        weights: Array | None,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Self:
        """Sum the rows of `block`, which is overwritten."""
        seen = block == block
        if weights is not None:
            seen &= (weights > 0)[..., None]
        if origin is None:
            origin = cls.origin_of(block, weights)
            block -= origin[..., None, :]
        keep_only(block, seen)
        # Counts of up to 2**24 are exact in float32, which is twice as fast.
        count = weight = square_weight = cls._products(seen.astype(np.float32)).astype(float)
        mask = plain = seen.astype(float)
        if weights is not None:
            weights = weights[..., None]
            square_weight = cls._products(mask * weights)
            block *= np.sqrt(weights)
            mask = mask * np.sqrt(weights)
            weight = cls._products(mask)
        first, second = cross(block, mask), cls._products(block)
        if not np.isfinite(diagonal(second)).all() and np.isinf(block).any():
            raise UnusableValueError
        mark_underflow(diagonal(second), block)
        pair_squares = cross(np.square(block, out=block), plain) if cls.with_squares else None
        used = seen.any(axis=-1)
        n_rows = used.sum(axis=-1)
        row_weight = n_rows if weights is None else np.vecdot(used, weights[..., 0])
        gaps = n_rows[..., None] - diagonal(count)
        return cls(
            origin,
            n_rows,
            gaps,
            count,
            weight,
            square_weight,
            first,
            second,
            pair_squares,
            n_rows,
            row_weight,
        )

    @staticmethod
    def origin_of(sample: Array, weights: Array | None) -> Array:
        """Return medians, which a spike that some pairs never see cannot pull away."""
        missing = np.isnan(sample)
        if weights is not None:
            missing |= (weights == 0)[..., None]
        if not sample.shape[-2]:
            return np.zeros((*sample.shape[:-2], sample.shape[-1]))
        # Some rows will do and spare most of the sort, if they show enough of each variable.
        if sample.shape[-2] > 256:
            rows = scattered(sample.shape[-2], 64)
            if ((~missing[..., rows, :]).sum(axis=-2) >= 16).all():
                sample, missing = sample[..., rows, :], missing[..., rows, :]
        ordered = np.sort(np.where(missing, np.nan, sample), axis=-2)
        middle = (~missing).sum(axis=-2, keepdims=True) // 2
        median = np.take_along_axis(ordered, middle, -2)[..., 0, :]
        return np.where(np.isfinite(median), median, 0.0)

    def as_frequencies(self) -> Self:
        """Count each row as often as its weight says."""
        return replace(super().as_frequencies(), n_obs=self.row_weight)

    def _by_variable(self) -> tuple[Array, Array]:
        return diagonal(self.first), diagonal(self.weight)

    def add(self, other: Self) -> Self:
        """Add sums of other rows about the same origin."""
        return replace(self.zip(sum, [self, other]), origin=self.origin)

    def _weight_beside(self, other: Self) -> Array:
        return diagonal(self.weight)

    def _about(self, origin: Array) -> Self:
        shift = (self.origin - origin)[..., None]
        first = self.first + self.weight * shift
        second = self.second + shift * first.mT
        second += self.first * shift.mT
        squares = self.pair_squares
        if squares is not None:
            squares = squares + shift * (self.first + first)
        mark_underflow(diagonal(second), diagonal(first - self.first)[..., None, :])
        return replace(self, origin=origin, first=first, second=second, pair_squares=squares)

    def moments(self, ddof: float) -> Moments:
        """Turn the sums into moments. A pair that gives no estimate gets NaN.

        With squares, the covariance is the one that the variables' own
        deviations turn into the pairwise correlations.
        """
        offset = self.first * reciprocal(self.weight)
        divisor = divisor_of(self.weight, self.square_weight, ddof)
        divisor[~(divisor > 0) | (self.count < 2)] = np.nan
        scatter = self.second - offset * self.first.mT
        mean = self.origin + diagonal(offset)
        variance, cancellation = variance_and_cancellation(
            mean, diagonal(offset), diagonal(scatter), diagonal(divisor)
        )
        covariance = scatter / divisor
        counted = diagonal(self.count) > 0
        if self.pair_squares is not None:
            squares = self.pair_squares - offset * self.first
            varies = squares > ROUNDING * self.pair_squares
            spread = np.sqrt(np.where(varies, squares, np.nan) / divisor)
            rescale = np.sqrt(variance)[..., None] / spread
            covariance *= rescale * rescale.mT
            counted &= variance > 0
            # A variable's mean beside one partner can lie far from its origin.
            apart = np.where(
                np.abs(offset) > ROUNDING * np.abs(self.origin)[..., None],
                offset * self.first / np.abs(squares),
                0.0,
            )
            cancellation = np.fmax(
                cancellation,
                np.fmax.reduce(
                    apart, -1, where=outer(counted, counted) & (self.count > 1), initial=0.0
                ),
            )
        pairs = outer(counted, counted)
        effective = self.weight * reciprocal(self.square_weight) * self.weight
        every_pair = (-1, -2)
        return Moments(
            mean=mean,
            variance=variance,
            covariance=np.where(pairs, covariance, 0.0),
            cancellation=cancellation,
            n_rows=self.n_rows,
            gaps=self.gaps,
            present=self.present,
            n_obs=self.n_obs,
            n_effective=effective.min(every_pair, where=pairs, initial=np.inf),
            divisor=np.fmax.reduce(divisor, every_pair),
            pairwise=any_along((self.gaps > 0) & (diagonal(self.count) > 0), -1),
        )


class CorrelationSums(PairSums):
    """Pairwise sums from which each pair gets its own deviations."""

    with_squares = True


def sums_with_partners(values: Array, weights: Array | None, column: int, origins: Array) -> Array:
    """Sum one column and each partner over their shared rows, about that pair's own origins.

    `origins` is (2, p): the column's and the partner's. Returns (3, 3, p): the weighted
    products among 1, the column and the partner.
    """
    own, partners = values[:, [column]] - origins[0], values - origins[1]
    shared = ~np.isnan(own + partners)
    terms = np.stack([shared, own, partners])
    np.copyto(terms, 0.0, where=~shared)
    if weights is not None:
        terms *= np.sqrt(weights)[:, None]
    return np.asarray(np.einsum("aij,bij->abj", terms, terms))
