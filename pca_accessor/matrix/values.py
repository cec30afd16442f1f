"""Finding values that no fit can use."""

from collections.abc import Callable
from fractions import Fraction
from numbers import Integral
from operator import or_
from typing import Any

import numpy as np

from pca_accessor.arrays import Array, Rows
from pca_accessor.errors import UNWRITTEN, UnusableValueError
from pca_accessor.matrix.blocks import Block, Matrix, Panel

#: A score of this size may come from a fill value.
SUSPICIOUS = 1e15


def is_unwritten(values: Array) -> Array:
    """Mark netCDF's default fill value, also as text with six digits gives it."""
    return np.asarray(np.abs(values - UNWRITTEN) <= 1e-6 * UNWRITTEN)


def _is_unusable(values: Array) -> Array:
    return np.asarray(np.isinf(values) | is_unwritten(values))


def refuse_unusable(values: Array, scores: Array | None = None) -> None:
    """Raise for an infinity, or for netCDF's fill value in a row whose score shows it."""
    if scores is None:
        scores = np.fmax.reduce(values, axis=1, initial=0.0)
    if np.isinf(values).any() or is_unwritten(values[np.abs(scores) >= SUSPICIOUS]).any():
        raise UnusableValueError


def refuse_unwritten(data: Callable[[], Matrix], sizes: Array) -> None:
    """Search for netCDF's fill value, if some mean or deviation is of the size that it leaves."""
    if ((sizes > 1e-9 * UNWRITTEN) & (sizes < 2 * UNWRITTEN)).any():
        matrix = data()
        if matrix.fold(matrix.best_axis, _holds_unwritten, or_):
            raise UnusableValueError


def _holds_unwritten(block: Block) -> bool:
    return bool(is_unwritten(block.peek()).any())


def first_unusable(matrix: Matrix) -> tuple[int, int, float] | None:
    """Return the row, column and value of an entry that no fit can use, if there is one."""
    return matrix.fold(matrix.best_axis, _unusable_in, lambda a, b: a or b)


def _unusable_in(block: Block) -> tuple[int, int, float] | None:
    values = block.peek()
    for row, column in np.argwhere(_is_unusable(values))[:1].tolist():
        return block.rows.start + row, block.columns.start + column, values[row, column]
    return None


def outgrows_float64(dtype: np.dtype[Any]) -> bool:
    """Tell whether a type of number has more digits than float64."""
    return dtype.itemsize >= 8 and dtype != np.float64


def check_digits[P: Panel](values: P, name: Callable[[int], object]) -> P:
    """Refuse columns of long integers or long doubles whose spread float64 would round away."""
    if not isinstance(values, np.ndarray) or not outgrows_float64(values.dtype) or not values.size:
        return values
    # Where the spread of integers is small, the first row tells the size of all.
    doubtful = (values.dtype.kind == "f") | (np.abs(values[0].astype(np.longdouble)) > 2.0**40)
    for column in np.flatnonzero(doubtful).tolist():
        own = values[:, column]
        check_spread(np.fmin.reduce(own), np.fmax.reduce(own), name(column))
    return values


def check_spread(lowest: Any, highest: Any, name: object) -> None:
    """Refuse a range of exact numbers that float64 would round away, or cannot hold."""
    kind = "integers" if isinstance(highest, Integral) else "numbers"
    try:
        lowest, highest = _exactly(lowest), _exactly(highest)
    except ValueError, OverflowError:  # Gaps and infinities have their own checks.
        return
    size = max(abs(lowest), abs(highest))
    if 0 < (highest - lowest) * (10**8 if size > 2**53 else 10**12) < size or size > 2**1000:
        raise ValueError(
            f"The {kind} in {name!r} are so large that float64 cannot tell them apart. "
            "Subtract their minimum first, or change their units."
        )


def _exactly(number: Any) -> Fraction:
    return (
        Fraction(int(number))
        if isinstance(number, Integral | np.bool_)
        else Fraction(*number.as_integer_ratio())
    )


def zero_gaps(values: Array, rows: Rows, columns: slice) -> Array:
    """Set gaps to zero, as a change of a matrix."""
    return np.nan_to_num(values, copy=False)
