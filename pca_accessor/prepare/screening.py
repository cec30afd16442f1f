"""Which variables take part in a fit, and whether its rows suffice.

The rules are the same for one table, where a shortfall is an error, and for a batch of
groups or windows, where it costs that member alone. Arrays are (..., p) or (...).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from pca_accessor.arrays import Array, Record, any_along, reciprocal, scattered
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.options import Options
from pca_accessor.prepare.scaling import check_range, scaling
from pca_accessor.scatter.moments import Moments

#: float32 kelvins round by up to this share of the deviation of a field's anomalies.
_ROUNDING_SHARE = 1e-3
NO_VARIATION = (
    "Nothing varies: every variable is constant, to within rounding, or has the "
    "weight zero. Select variables that vary."
)


@dataclass
class Screening(Record):
    """The variables that take part, what they are multiplied by, and what may be lacking."""

    active: Array
    multiplier: Array
    max_rank: Array
    has_rows: Array
    has_pairs: Array
    varies: Array

    @classmethod
    def of(cls, moments: Moments, options: Options, data: Callable[[], Matrix]) -> Self:
        """Judge moments. `data` is called only to explain values that are out of range."""
        check_range(moments, data)
        active, multiplier = scaling(moments.variance, moments.present, options, mean=moments.mean)
        max_rank = options.scatter.max_rank(moments.n_obs)
        has_pairs = np.ones_like(moments.pairwise)
        if moments.covariance is not None and moments.pairwise.any():
            has_pairs = ~np.isnan(moments.covariance).any(axis=(-1, -2))
        has_rows = (max_rank > 0) & (moments.divisor > 0)
        varies = any_along(multiplier * moments.variance, -1)
        return cls(active, multiplier, max_rank, has_rows, has_pairs, varies)

    @property
    def usable(self) -> Array:
        """Whether a fit exists."""
        return np.asarray(self.has_rows & self.has_pairs & self.varies)

    def count(self, moments: Moments, options: Options) -> int:
        """Return how many components of one table to compute, or say why it has none."""
        if not self.usable:
            error = self._shortfall(moments, options)
            error.n_obs = int(moments.n_obs)
            raise error
        return options.count_within(min(options.dimensions(self.active), int(self.max_rank)))

    def _shortfall(self, moments: Moments, options: Options) -> TooLittleDataError:
        if not moments.present.any():
            return TooLittleDataError("There are no rows with values to fit.")
        if self.max_rank < 1 and moments.gaps[moments.present].any():
            return TooLittleDataError(
                f"{'Only one' if moments.n_obs else 'No'} row is complete, and a fit needs two. "
                "The most gaps are in {variables}. Drop those, or pass missing='pairwise' "
                "or missing='impute'.",
                gappiest(moments.gaps, moments.n_rows),
            )
        if self.max_rank < 1:
            return TooLittleDataError("There is only one row, and a fit needs two or more.")
        if not self.has_rows:
            return TooLittleDataError(
                f"ddof={options.ddof} is too large for {moments.n_effective:.3g} effective "
                "rows. Lower it, or spread the weights over more rows."
            )
        if self.has_pairs or moments.covariance is None:
            return TooLittleDataError(NO_VARIATION)
        unknown = np.isnan(moments.covariance)
        if unknown.diagonal().any():
            return TooLittleDataError(
                "There are too few values in {variables} for a variance. Drop them.",
                np.flatnonzero(unknown.diagonal()),
            )
        return TooLittleDataError(
            "No pairwise estimate exists for {variables}: they are seen together in fewer "
            "than two rows, or one is constant there. Drop one, or pass missing='impute'.",
            np.argwhere(unknown)[0],
        )


def gappiest(gaps: Array, n_rows: Array) -> Array:
    """Return the few variables that cost the most rows. An empty one costs none."""
    gaps = np.where(gaps < n_rows, gaps, 0)
    worst = np.argsort(-gaps, kind="stable")[:3]
    return np.asarray(worst[gaps[worst] > 0])


def doubtful(moments: Moments, active: Array, options: Options) -> Array:
    """Mark the variables that a standardized fit may have to be repeated without.

    A constant sits out, so its gaps must cost no rows. And a cell that is tiny beside the
    rest of its field may hold only rounding, as the anomalies under sea ice do.
    """
    found = np.zeros(moments.mean.shape, dtype=bool)
    if (options.standardize or options.pareto) and options.scatter.complete_rows:
        found = ~active & moments.present & (moments.gaps > 0)
    if options.standardize and options.field_starts is not None:
        share = _share_of_field(moments.variance, options.field_starts)
        found |= (share > 0) & (share < _ROUNDING_SHARE)
    return found


def constants(matrix: Matrix, moments: Moments, active: Array, options: Options) -> Array:
    """Return the `doubtful` variables (p) that are constant, in one table or in all its groups."""
    n, p = matrix.shape
    found = any_along(doubtful(moments, active, options).reshape(-1, p), 0)
    if options.field_starts is None or not (found & active).any():
        return found
    share = _share_of_field(moments.variance.reshape(-1, p).max(axis=0), options.field_starts)
    rows = matrix.take_rows(np.unique(scattered(n, 256))) if n > 256 else matrix
    limit = rows.fold(1, _rounding_share, lambda left, right: np.append(left, right))
    return np.asarray(found & (~active | (share < limit)))


def rounding_in_field(deviation: Array, starts: Array) -> Array:
    """Return the deviation up to which each cell may hold only rounding."""
    return _ROUNDING_SHARE * _field_deviation(np.minimum(deviation, 1e100) ** 2, starts)


def _share_of_field(variance: Array, starts: Array) -> Array:
    return np.asarray(np.sqrt(variance) * reciprocal(_field_deviation(variance, starts)))


def _field_deviation(variance: Array, starts: Array) -> Array:
    """Return the deviation of each cell's field, which counts as 10 at most.

    The cap keeps a flag or a dose beside variables in the thousands from passing for rounding.
    """
    sizes = np.diff(starts, append=variance.shape[-1])
    typical = np.minimum(np.add.reduceat(variance, starts, axis=-1) / sizes, 100.0)
    return np.asarray(np.sqrt(typical).repeat(sizes, axis=-1))


def _rounding_share(block: Block) -> Array:
    """Return the share of its field's deviation below which each cell passes for rounding."""
    ordered = np.sort(block.peek(), axis=0)
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    few = distinct <= np.clip((ordered == ordered).sum(axis=0) // 3, 4, 24)
    # The difference of two close floats has few bits, unlike a trace of rain in a desert.
    coarse = ~(np.frexp(ordered)[0] * 2**8 % 1 > 0).any(axis=0)
    return np.asarray(few * np.where(coarse, _ROUNDING_SHARE, _ROUNDING_SHARE / 10))
