"""Means, variances and covariances, and how far their digits can be trusted.

`covariance` is (..., p, p), the counts of rows (...), and the others (..., p).
"""

from dataclasses import dataclass, replace

import numpy as np

from pca_accessor.arrays import EPSILON, Array, Record, reciprocal

#: Variation below this share of the values' size is only their rounding.
ROUNDING = 100 * EPSILON
#: With a larger cancellation the variances themselves have lost too many digits.
MAX_CANCELLATION = 1e4
#: Means up to this many deviations can be subtracted after a product, not before.
SMALL_OFFSET = 1e4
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
    cancellation: Array
    #: Rows of positive weight, and each variable's gaps among them.
    n_rows: Array
    gaps: Array
    #: Which variables have any values.
    present: Array
    n_obs: Array
    n_effective: Array
    #: What the sums of squares were divided by. Not positive with too few rows.
    divisor: Array
    #: Whether the covariance is no plain product of rows: pairwise, or with a diagonal added.
    pairwise: Array

    @property
    def centre(self) -> Array:
        """The mean, with zeros for the variables that have no values."""
        return np.where(self.present, self.mean, 0.0)

    def plus_diagonal(self, added: Array) -> Moments:
        """Add variances (..., p) that the rows do not show, so that they cannot be remeasured."""
        added = np.where(self.present, np.maximum(added, 0.0), 0.0)
        covariance = self.covariance
        if covariance is not None:
            covariance = covariance + added[..., None] * np.eye(added.shape[-1])
        mixed = self.pairwise | added.any(axis=-1)
        return replace(self, variance=self.variance + added, covariance=covariance, pairwise=mixed)

    @property
    def rounding(self) -> Array:
        """The rounding of each variable's values, in its standard deviations."""
        offset = np.abs(self.mean) * reciprocal(np.sqrt(self.variance))
        return np.asarray(ROUNDING * np.sqrt(1.0 + offset * offset))


def divisor_of(weight: Array, square_weight: Array, ddof: float) -> Array:
    """Return what weighted squares are divided by: n - ddof, for equal weights."""
    divisor = weight - ddof * square_weight / weight
    # Where one row has all the weight, what is left is rounding.
    return np.asarray(np.where(divisor > 1e-9 * weight, divisor, 0.0))


def variance_and_cancellation(
    mean: Array, offset: Array, squares: Array, divisor: Array
) -> tuple[Array, Array]:
    """Return the variances, zero where only rounding varies, and the cancellations."""
    variance = np.maximum(squares, 0.0) * reciprocal(divisor)
    rounding = ROUNDING * np.abs(mean)
    constant = np.sqrt(variance) <= rounding
    # Squares of tiny values say nothing. They stay, to be found out of range.
    constant &= (rounding > 1e-140) | (variance == 0)
    cancellation = np.where(np.abs(offset) > rounding, offset**2 / variance, 0.0)
    variance[constant] = 0.0
    return variance, cancellation


def mark_underflow(squares: Array, block: Array) -> None:
    """Keep a sum of squares that underflowed from passing for a constant's."""
    if not squares.all():
        squares.setflags(write=True)
        squares[(squares == 0) & block.any(axis=-2)] = _UNDERFLOWED
