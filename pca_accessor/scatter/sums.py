"""Sums of rows and of their products, which add up over blocks, chunks and windows.

Sums are taken about an origin near the mean, so that large offsets cancel before
anything is squared. Every field has the same leading batch axes.

Sums about different origins merge by the updating formulas of Chan, Golub and LeVeque (1983).
A block is (..., n, p), `second` (..., p, p), and the other fields (..., p) or (...).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, Record, any_along, diagonal, outer, reciprocal
from pca_accessor.errors import UnusableValueError
from pca_accessor.matrix.products import cross
from pca_accessor.scatter.moments import (
    MAX_CANCELLATION,
    ROUNDING,
    Moments,
    divisor_of,
    mark_underflow,
    variance_and_cancellation,
)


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
        gaps = np.zeros_like(first)
        # Gaps and infinities show in the sums, so clean data is never searched.
        if not math.isfinite(first.sum()):
            used, gaps = _drop_gaps(block, given)
            first = _weighted_sum(used, block)
        weight: Array = np.asarray(used.sum(axis=-1))
        if weights is None:
            n_rows = weight if used is given else np.asarray(given.sum(axis=-1))
            count = square_weight = weight
        else:
            terms = given > 0, used > 0, np.square(used)
            n_rows, count, square_weight = (np.asarray(each.sum(axis=-1)) for each in terms)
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
        mark_underflow(sums.squares, block)
        return sums

    @classmethod
    def of_each(cls, block: Array, weights: Array | None, origin: Array) -> Self:
        """Return the sums of each row on its own, along the rows' axis."""
        return cls.of(block[..., None, :], None if weights is None else weights[..., None], origin)

    @staticmethod
    def origin_of(sample: Array, weights: Array | None) -> Array:
        """Return a good origin for rows like those in `sample`."""
        return DiagonalSums.of(sample, weights).centre

    @staticmethod
    def _products(block: Array) -> Array:
        return cross(block, block)

    @staticmethod
    def _outer(left: Array, right: Array) -> Array:
        return outer(left, right)

    @property
    def present(self) -> Array:
        """Which variables have any values."""
        return np.asarray(self.gaps < self.n_rows[..., None])

    @property
    def squares(self) -> Array:
        """Each variable's sum of squares."""
        return diagonal(self.second)

    @property
    def centre(self) -> Array:
        """A good origin for other sums of such rows."""
        first, weight = self._by_variable()
        return np.asarray(self.origin + first * reciprocal(weight))

    @property
    def lost_digits(self) -> bool:
        """Whether the origin was so far off that the sums must be taken again."""
        first, weight = self._by_variable()
        cancelled, noise = (
            first * reciprocal(weight) * first,
            weight * (ROUNDING * self.origin) ** 2,
        )
        return bool((cancelled > MAX_CANCELLATION * (self.squares - cancelled) + noise).any())

    def _by_variable(self) -> tuple[Array, Array]:
        """Return each variable's sum, and the weight of the rows in it."""
        return self.first, self.weight[..., None]

    def add(self, other: Self) -> Self:
        """Add, in place, sums of other rows about the same origin."""
        if self.gaps.any() or other.gaps.any():
            self._discard(self._lacks_some_of(other))
            other._discard(other._lacks_some_of(self))
        self.second += other.second
        for name in ("n_rows", "gaps", "count", "weight", "square_weight", "first"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def _lacks_some_of(self, other: Self) -> Array:
        return any_along(other.present & ~self.present, -1)

    def _discard(self, incomplete: Array) -> None:
        """Forget rows that lack a variable which has turned out to have values."""
        if incomplete.any():
            for name in ("count", "weight", "square_weight", "first", "second"):
                field = np.array(getattr(self, name))
                field[incomplete] = 0
                setattr(self, name, field)

    def merge(self, other: Self) -> Self:
        """Return the sums of both sets of rows, whatever their origins."""
        heavier = self._weight_beside(other) >= other._weight_beside(self)
        origin = np.where(heavier, self.origin, other.origin)
        return self._about(origin).add(other._about(origin))

    def _weight_beside(self, other: Self) -> Array:
        """Return each variable's weight. Rows that `add` will discard must not set the origin."""
        kept = self.present & ~self._lacks_some_of(other)[..., None]
        return np.where(kept, self.weight[..., None], 0)

    def _about(self, origin: Array) -> Self:
        shift = self.origin - origin
        first = self.first + self.weight[..., None] * shift
        second = self.second + self._outer(shift, first)
        second += self._outer(self.first, shift)
        moved = replace(self, origin=origin, first=first, second=second)
        mark_underflow(moved.squares, (first - self.first)[..., None, :])
        return moved

    def uncentred(self) -> Self:
        """Return the sums about zero, as though that were the mean."""
        moved = self._about(0 * self.origin)
        return replace(moved, first=0 * moved.first)

    def as_frequencies(self) -> Self:
        """Return the sums of as many identical rows as each one's weight says."""
        return replace(self, count=self.weight, square_weight=self.weight)

    def moments(self, ddof: float) -> Moments:
        """Turn the sums into moments."""
        offset = self.first / self.weight[..., None]
        divisor = divisor_of(self.weight, self.square_weight, ddof)
        scatter = self.second - self._outer(offset, self.first)
        mean = self.origin + offset
        full = scatter.ndim > mean.ndim
        squares = diagonal(scatter) if full else scatter
        variance, cancellation = variance_and_cancellation(
            mean, offset, squares, divisor[..., None]
        )
        covariance = None
        if full:
            covariance = np.divide(scatter, divisor[..., None, None], out=scatter)
        return Moments(
            mean=mean,
            variance=variance,
            covariance=covariance,
            cancellation=cancellation,
            n_rows=self.n_rows,
            gaps=self.gaps,
            present=self.present,
            n_obs=self.count,
            n_effective=self.weight / (self.square_weight / self.weight),
            divisor=divisor,
            pairwise=np.zeros(divisor.shape, dtype=bool),
        )

    def covariance(self, ddof: float) -> Array:
        """Return the covariance alone, which is all that sums in a basis have."""
        scatter = self.second - outer(self.first, self.first / self.weight[..., None])
        divisor = divisor_of(self.weight, self.square_weight, ddof)
        return np.asarray(scatter / divisor[..., None, None])


class DiagonalSums(Sums):
    """Sums that give variances but no covariances, for very many variables."""

    @staticmethod
    def _products(block: Array) -> Array:
        return np.asarray(np.einsum("...ij,...ij->...j", block, block))

    @staticmethod
    def _outer(left: Array, right: Array) -> Array:
        return np.asarray(left * right)

    @property
    def squares(self) -> Array:
        """Each variable's sum of squares."""
        return self.second


class GivenSums(Sums):
    """Sums that are known already: each row is one of `second`, and its weight the count."""

    @classmethod
    def of(
        cls,
        block: Array,
        weights: Array | None,
        origin: Array | None = None,
        basis: Array | None = None,
    ) -> Self:
        """Take a whole matrix (..., p, p). A variable with an empty diagonal has no values."""
        assert weights is not None
        n, empty = np.asarray(weights[..., 0]), np.isnan(diagonal(block))
        zeros = np.zeros(empty.shape)
        return cls(zeros, n, empty * n[..., None], n, n, n, zeros, np.nan_to_num(block))


def _weighted_sum(weights: Array, block: Array) -> Array:
    return cross(weights[..., None], block)[..., 0, :]


def _drop_gaps(block: Array, weights: Array) -> tuple[Array, Array]:
    """Zero the incomplete rows and empty variables; return weights and gap counts."""
    n, p = block.shape[-2:]
    (flat,) = (~np.isfinite(block @ np.ones(p))).ravel().nonzero()
    suspect, member = np.unravel_index(flat, weights.shape), flat // n
    rows, gaps = block[suspect], np.zeros((*block.shape[:-2], p))
    if np.isinf(rows).any():
        raise UnusableValueError
    missing = np.isnan(rows)
    counted = missing & (weights[suspect] > 0)[:, None]
    if len(rows):
        starts = np.append(0, (member[1:] != member[:-1]).nonzero()[0] + 1)
        gaps.reshape(-1, p)[member[starts]] = np.add.reduceat(counted, starts, dtype=np.int32)
    empty = gaps == (weights > 0).sum(axis=-1, dtype=np.int32)[..., None]
    weights = np.array(weights)
    if empty.any():
        incomplete = any_along(counted & ~empty.reshape(-1, p)[member], 1)
    else:
        incomplete = any_along(missing, 1)
    block[suspect] = 0.0 if incomplete.all() else np.where(missing | incomplete[:, None], 0.0, rows)
    weights[suspect] *= ~incomplete
    return weights, gaps
