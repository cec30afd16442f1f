"""Means and covariances, from sums that add up over blocks, chunks and windows.

Sums are taken about an origin near the mean, so that large offsets cancel before
anything is squared. Every field has the same leading batch axes.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pca_accessor.blocks.arrays import (
    EPSILON,
    Array,
    Record,
    diagonal,
    keep_only,
    outer,
    reciprocal,
    transposed,
)
from pca_accessor.blocks.errors import InfiniteValueError

#: Variation below this share of the values' size is only their rounding.
ROUNDING = 100 * EPSILON
#: With a larger drift the variances themselves have lost too many digits.
MAX_DRIFT = 1e4
#: Marks a sum of squares that underflowed, so that it is not taken for a constant.
_UNDERFLOWED = 1e-300


@dataclass
class Moments(Record):
    """What a fit needs to know about the rows."""

    mean: Array
    #: Exactly zero for a constant or empty variable.
    variance: Array
    #: None on the routes that never form a variables-by-variables matrix.
    covariance: Array | None
    #: Squared distance of the mean from the origin, in variances: the digits lost.
    drift: Array
    #: Rows of positive weight, and each variable's gaps among them.
    n_rows: Array
    gaps: Array
    #: Which variables have any values.
    present: Array
    n_obs: Array
    n_effective: Array
    #: What the sums of squares were divided by. Not positive with too few rows.
    divisor: Array
    #: Whether the entries of the covariance come from different rows.
    patchy: Array

    @property
    def rounding(self) -> Array:
        """The rounding of each variable's values, in its standard deviations."""
        offset = np.abs(self.mean) * reciprocal(np.sqrt(self.variance))
        rounding: Array = ROUNDING * np.hypot(1.0, offset)
        return rounding


@dataclass
class Sums(Record):
    """Weighted sums of the complete rows, and of their products.

    A variable without any value is ignored, so it costs no rows.
    """

    origin: Array
    n_rows: Array
    gaps: Array
    count: Array
    weight: Array
    square_weight: Array
    first: Array
    second: Array

    @classmethod
    def of(
        cls,
        block: Array,
        weights: Array | None,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Self:
        """Sum the rows of `block`, which is left centred and weighted.

        A given `origin` has been subtracted already. With a `basis`, the products are
        those of the rows' coordinates in it.
        """
        given = np.ones(block.shape[:-1]) if weights is None else weights
        used, first = given, _weighted_sum(given, block)
        gaps = np.zeros(first.shape)
        # Gaps and infinities show in the sums, so clean data is never searched.
        if not math.isfinite(first.sum()):
            used, gaps = _drop_gaps(block, given)
            first = _weighted_sum(used, block)
        weight = used.sum(axis=-1)
        if weights is None:
            n_rows = np.full(weight.shape, float(block.shape[-2]))
            count = square_weight = weight
        else:
            n_rows, count = (given > 0).sum(axis=-1), (used > 0).sum(axis=-1)
            square_weight = np.square(used).sum(axis=-1)
        weighted = weights is not None or (origin is None and used is not given)
        if origin is None:
            origin = first * reciprocal(weight)[..., None]
            block -= origin[..., None, :]
            first = _weighted_sum(used, block)
        if weighted:
            block *= np.sqrt(used)[..., None]
        if basis is not None:
            block, first = block @ basis, _weighted_sum(first, basis)
        second = cls._products(block)
        sums = cls(origin, n_rows, gaps, count, weight, square_weight, first, second)
        _mark_underflow(sums.squares, block)
        return sums

    @classmethod
    def of_each(cls, block: Array, weights: Array, origin: Array) -> Self:
        """Return the sums of each row on its own, along the rows' axis."""
        return cls.of(block[..., None, :], weights[..., None], origin)

    @staticmethod
    def origin_of(sample: Array, weights: Array | None) -> Array:
        """Return a good origin for rows like those in `sample`."""
        return DiagonalSums.of(sample, weights).centre

    @staticmethod
    def _products(block: Array) -> Array:
        if block.shape[-2] == 1:
            return np.asarray(transposed(block) * block)
        return transposed(block) @ block

    @staticmethod
    def _outer(left: Array, right: Array) -> Array:
        return outer(left, right)

    @property
    def present(self) -> Array:
        """Which variables have any values."""
        present: Array = self.gaps < self.n_rows[..., None]
        return present

    @property
    def squares(self) -> Array:
        """Each variable's sum of squares."""
        return diagonal(self.second)

    @property
    def centre(self) -> Array:
        """A good origin for other sums of such rows."""
        centre: Array = self.origin + self.first * reciprocal(self.weight)[..., None]
        return centre

    @property
    def lost_digits(self) -> bool:
        """Whether the origin was so far off that the sums must be taken again."""
        cancelled = self.first**2 * reciprocal(self.weight)[..., None]
        noise = self.weight[..., None] * (ROUNDING * self.origin) ** 2
        return bool((cancelled > MAX_DRIFT * (self.squares - cancelled) + noise).any())

    def add(self, other: Self) -> Self:
        """Add, in place, sums of other rows about the same origin."""
        if self.gaps.any() or other.gaps.any():
            mine, theirs = self.present, other.present
            self._discard((theirs & ~mine).any(axis=-1))
            other._discard((mine & ~theirs).any(axis=-1))
        self.second += other.second
        for name in ("n_rows", "gaps", "count", "weight", "square_weight", "first"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def _discard(self, incomplete: Array) -> None:
        """Forget rows that lack a variable which has turned out to have values."""
        if incomplete.any():
            for name in ("count", "weight", "square_weight", "first", "second"):
                field = np.array(getattr(self, name))
                field[incomplete] = 0
                setattr(self, name, field)

    def merge(self, other: Self) -> Self:
        """Return the sums of both sets of rows, whatever their origins."""
        heavier = self._variable_weight() >= other._variable_weight()
        origin = np.where(heavier, self.origin, other.origin)
        return self._about(origin).add(other._about(origin))

    def _variable_weight(self) -> Array:
        return np.where(self.present, self.weight[..., None], 0)

    def _about(self, origin: Array) -> Self:
        shift = self.origin - origin
        first = self.first + self.weight[..., None] * shift
        second = self.second + self._outer(shift, first)
        second += self._outer(self.first, shift)
        moved = replace(self, origin=origin, first=first, second=second)
        _mark_underflow(moved.squares, (first - self.first)[..., None, :])
        return moved

    def moments(self, ddof: float, standardize: bool = False) -> Moments:
        """Turn the sums into moments."""
        offset = self.first / self.weight[..., None]
        divisor = _divisor(self.weight, self.square_weight, ddof)
        scatter = self.second - self._outer(offset, self.first)
        mean = self.origin + offset
        full = scatter.ndim > mean.ndim
        squares = diagonal(scatter) if full else scatter
        variance, drift = _spread(mean, offset, squares, divisor[..., None])
        covariance = None
        if full:
            covariance = np.divide(scatter, divisor[..., None, None], out=scatter)
        return Moments(
            mean=mean,
            variance=variance,
            covariance=covariance,
            drift=drift,
            n_rows=self.n_rows,
            gaps=self.gaps,
            present=self.present,
            n_obs=self.count,
            n_effective=self.weight**2 / self.square_weight,
            divisor=divisor,
            patchy=np.zeros(divisor.shape, dtype=bool),
        )

    def covariance(self, ddof: float) -> Array:
        """Return the covariance alone, which is all that sums in a basis have."""
        scatter = self.second - outer(self.first, self.first / self.weight[..., None])
        divisor = _divisor(self.weight, self.square_weight, ddof)
        covariance: Array = scatter / divisor[..., None, None]
        return covariance


class DiagonalSums(Sums):
    """Sums that give variances but no covariances, for very many variables."""

    @staticmethod
    def _products(block: Array) -> Array:
        squares: Array = np.einsum("...ij,...ij->...j", block, block)
        return squares

    @staticmethod
    def _outer(left: Array, right: Array) -> Array:
        products: Array = left * right
        return products

    @property
    def squares(self) -> Array:
        """Each variable's sum of squares."""
        return self.second


@dataclass
class PairSums(Sums):
    """Sums over the rows where both variables of a pair are present.

    Entry (i, j) of `first` and `pair_squares` sums variable i over the rows with j.
    """

    pair_squares: Array

    @classmethod
    def of(
        cls,
        block: Array,
        weights: Array | None,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Self:
        """Sum the rows of `block`, which is overwritten."""
        seen = ~np.isnan(block)
        if weights is not None:
            seen &= (weights > 0)[..., None]
        if origin is None:
            origin = cls.origin_of(block, weights)
            block -= origin[..., None, :]
        keep_only(block, seen)
        # Counts of up to 2**24 are exact in float32, which is twice as fast.
        count = weight = square_weight = cls._products(seen.astype(np.float32)).astype(
            float
        )
        mask = plain = seen.astype(float)
        if weights is not None:
            weights = weights[..., None]
            square_weight = cls._products(mask * weights)
            block *= np.sqrt(weights)
            mask = mask * np.sqrt(weights)
            weight = cls._products(mask)
        first, second = transposed(block) @ mask, cls._products(block)
        if not np.isfinite(diagonal(second)).all() and np.isinf(block).any():
            raise InfiniteValueError
        _mark_underflow(diagonal(second), block)
        pair_squares = transposed(np.square(block, out=block)) @ plain
        n_rows = seen.any(axis=-1).sum(axis=-1)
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
        )

    @staticmethod
    def origin_of(sample: Array, weights: Array | None) -> Array:
        """Return medians, which a spike that some pairs never see cannot pull away."""
        missing = np.isnan(sample)
        if weights is not None:
            missing |= (weights == 0)[..., None]
        if not sample.shape[-2]:
            return np.zeros((*sample.shape[:-2], sample.shape[-1]))
        ordered = np.sort(np.where(missing, np.nan, sample), axis=-2)
        middle = (~missing).sum(axis=-2, keepdims=True) // 2
        return np.nan_to_num(
            np.take_along_axis(ordered, middle, -2)[..., 0, :], posinf=0, neginf=0
        )

    @property
    def centre(self) -> Array:
        """Each variable's mean."""
        offset = diagonal(self.first) * reciprocal(diagonal(self.weight))
        return np.asarray(self.origin + offset)

    @property
    def lost_digits(self) -> bool:
        """Whether the origin was so far off that the sums must be taken again."""
        return bool((self.moments(0).drift > MAX_DRIFT).any())

    def add(self, other: Self) -> Self:
        """Add sums of other rows about the same origin."""
        return replace(self.zip(sum, [self, other]), origin=self.origin)

    def _variable_weight(self) -> Array:
        return diagonal(self.weight)

    def _about(self, origin: Array) -> Self:
        shift = (self.origin - origin)[..., None]
        first = self.first + self.weight * shift
        second = self.second + shift * transposed(first)
        second += self.first * transposed(shift)
        squares = self.pair_squares + shift * (self.first + first)
        _mark_underflow(diagonal(second), diagonal(first - self.first)[..., None, :])
        return replace(
            self, origin=origin, first=first, second=second, pair_squares=squares
        )

    def moments(self, ddof: float, standardize: bool = False) -> Moments:
        """Turn the sums into moments. A pair that gives no estimate gets NaN.

        When standardizing, the covariance is the one that the variables' own
        deviations turn into the pairwise correlations.
        """
        offset = self.first * reciprocal(self.weight)
        divisor = _divisor(self.weight, self.square_weight, ddof)
        divisor[~(divisor > 0) | (self.count < 2)] = np.nan
        scatter = self.second - offset * transposed(self.first)
        mean = self.origin + diagonal(offset)
        variance, drift = _spread(
            mean, diagonal(offset), diagonal(scatter), diagonal(divisor)
        )
        covariance = scatter / divisor
        counted = diagonal(self.count) > 0
        if standardize:
            squares = self.pair_squares - offset * self.first
            varies = squares > ROUNDING * self.pair_squares
            spread = np.sqrt(np.where(varies, squares, np.nan) / divisor)
            rescale = np.sqrt(variance)[..., None] / spread
            covariance *= rescale * transposed(rescale)
            counted &= variance > 0
        pairs = outer(counted, counted)
        effective = self.weight**2 * reciprocal(self.square_weight)
        every_pair = (-1, -2)
        return Moments(
            mean=mean,
            variance=variance,
            covariance=np.where(pairs, covariance, 0.0),
            drift=drift,
            n_rows=self.n_rows,
            gaps=self.gaps,
            present=self.present,
            n_obs=self.n_rows,
            n_effective=effective.min(every_pair, where=pairs, initial=np.inf),
            divisor=np.fmax.reduce(divisor, every_pair),
            patchy=((self.gaps > 0) & (diagonal(self.count) > 0)).any(axis=-1),
        )


def _weighted_sum(weights: Array, block: Array) -> Array:
    total: Array = (weights[..., None, :] @ block)[..., 0, :]
    return total


def _divisor(weight: Array, square_weight: Array, ddof: float) -> Array:
    divisor = weight - ddof * square_weight / weight
    # Where one row has all the weight, what is left is rounding.
    return np.where(divisor > 1e-9 * weight, divisor, 0.0)


def _spread(
    mean: Array, offset: Array, squares: Array, divisor: Array
) -> tuple[Array, Array]:
    """Return the variances, zero where only rounding varies, and the drifts."""
    variance = np.maximum(squares, 0.0) * reciprocal(divisor)
    rounding = ROUNDING * np.abs(mean)
    constant = np.sqrt(variance) <= rounding
    # Squares of tiny values say nothing. They stay, to be found out of range.
    constant &= (rounding > 1e-140) | (variance == 0)
    drift = np.where(np.abs(offset) > rounding, offset**2 / variance, 0.0)
    variance[constant] = 0.0
    return variance, drift


def _mark_underflow(squares: Array, block: Array) -> None:
    if not squares.all():
        squares.setflags(write=True)
        squares[(squares == 0) & block.any(axis=-2)] = _UNDERFLOWED


def _drop_gaps(block: Array, weights: Array) -> tuple[Array, Array]:
    """Zero the incomplete rows and empty variables; return weights and gap counts."""
    p = block.shape[-1]
    suspect = ~np.isfinite(block @ np.ones(p))
    rows = block[suspect]
    if np.isinf(rows).any():
        raise InfiniteValueError
    missing = np.isnan(rows)
    counted = missing & (weights[suspect] > 0)[:, None]
    member = np.flatnonzero(suspect) // block.shape[-2]
    gaps = np.zeros((*block.shape[:-2], p))
    if len(rows):
        starts = np.flatnonzero(np.diff(member, prepend=-1))
        counts = np.add.reduceat(counted, starts, dtype=np.int32)
        gaps.reshape(-1, p)[member[starts]] = counts
    empty = gaps == (weights > 0).sum(axis=-1)[..., None]
    weights = np.array(weights)
    if empty.any():
        incomplete = (counted & ~empty.reshape(-1, p)[member]).any(axis=1)
        block[suspect] = np.where(missing | incomplete[:, None], 0.0, rows)
    else:
        incomplete = missing.any(axis=1)
        block[suspect] = np.where(incomplete[:, None], 0.0, rows)
    weights[suspect] *= ~incomplete
    return weights, gaps
