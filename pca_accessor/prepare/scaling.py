"""From the data's units to the analysed ones: standardizing and variable weights."""

from collections.abc import Callable
from functools import partial
from typing import Protocol, Self

import numpy as np

from pca_accessor.arrays import ALL, Array, Rows, reciprocal, runs
from pca_accessor.errors import DataError
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.matrix.values import refuse_unwritten
from pca_accessor.options import Options
from pca_accessor.scatter.moments import Moments

_LARGEST_VARIANCE = 1e270


class OutOfRangeError(DataError):
    """Some variances are beyond float64."""


def scaling(
    variance: Array,
    present: Array,
    options: Options,
    columns: slice = ALL,
    mean: Array | None = None,
) -> tuple[Array, Array]:
    """Return which variables take part, and what to multiply each one by."""
    active = present
    if options.standardize:
        active = present & (variance > 0)
        multiplier = reciprocal(np.sqrt(variance))
    elif options.pareto:
        active = present & (variance > 0)
        multiplier = reciprocal(variance**0.25)
    else:
        multiplier = active.astype(float)
    if options.levels is not None and mean is not None:
        # A level that the share f of the rows have gets the variance 1 - f (Pagès 2004).
        multiplier *= np.sqrt(
            np.where(active & (options.levels[columns] >= 0), np.abs(1 - mean), 1.0)
        )
    if options.variable_weights is not None:
        weights = options.variable_weights[columns]
        _refuse(
            DataError,
            "variable_weights is NaN for {variables}. Give each a weight, 0 or more.",
            active & np.isnan(weights),
            columns,
        )
        multiplier *= np.sqrt(np.nan_to_num(weights))
        _refuse(
            DataError,
            "variable_weights takes the variance of {variables} beyond the range of float64.",
            np.isfinite(variance) & (multiplier * np.sqrt(variance) > 1e140),
            columns,
        )
    if options.balance is not None:
        for field in runs(np.diff(options.balance)):
            total = (multiplier[..., field] ** 2 * variance[..., field]).sum(axis=-1)
            multiplier[..., field] *= reciprocal(np.sqrt(total), 1.0)[..., None]
    return active, multiplier


def check_range(moments: Moments, data: Callable[[], Matrix]) -> None:
    """Raise if some variance has overflowed or underflowed, or comes from a fill value."""
    variance = moments.variance
    refuse_unwritten(data, np.abs(moments.mean) + np.sqrt(variance))
    fine = (variance < _LARGEST_VARIANCE) & (variance > 1 / _LARGEST_VARIANCE)
    if not fine.all():
        _refuse(
            OutOfRangeError,
            "The variance of {variables} is beyond the range of float64. Change the "
            "units, or pass standardize=True.",
            ~fine & (variance != 0) & moments.present & (moments.divisor > 0)[..., None],
            ALL,
        )


class _Convertible(Protocol):
    def in_units(self, unit: Array) -> Self: ...


@np.errstate(all="ignore")  # Gaps and overflows are found by their NaN and infinities.
def in_safe_units[T: _Convertible](
    fit: Callable[[Matrix], T], matrix: Matrix, options: Options
) -> T:
    """Fit. If squares leave float64's range, fit columns divided by powers of two instead."""
    try:
        return fit(matrix)
    except OutOfRangeError:
        if not options.standardize:
            raise
    peaks = matrix.fold(0, _peaks, lambda a, b: np.fmax(a, b))
    unit = np.ldexp(1.0, np.frexp(peaks)[1] - 1)
    return fit(matrix.changed(partial(_divide, unit))).in_units(unit)


def _refuse(error: type[DataError], message: str, bad: Array, columns: slice) -> None:
    if bad.any():
        positions = np.unique(bad.nonzero()[-1]) + (columns.start or 0)
        raise error(message, positions)


def _peaks(block: Block) -> Array:
    return np.asarray(np.fmax.reduce(np.abs(block.peek()), axis=0, initial=0.0))


def _divide(unit: Array, values: Array, rows: Rows, columns: slice) -> Array:
    values /= unit[columns]
    return values
