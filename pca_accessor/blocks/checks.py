"""Finding values that no fit can use."""

from collections.abc import Callable
from operator import iadd

import numpy as np

from pca_accessor.blocks.arrays import Array
from pca_accessor.blocks.matrix import Block, InMemory, Matrix, Panel

_LONG = (np.dtype(np.int64), np.dtype(np.uint64))


def first_infinite(matrix: Matrix) -> tuple[int, int] | None:
    """Return the row and column of an infinite value, if there is one."""
    return matrix.fold(matrix.best_axis, _infinite_in, lambda a, b: a or b)


def _infinite_in(block: Block) -> tuple[int, int] | None:
    for row, column in np.argwhere(np.isinf(block.peek()))[:1].tolist():
        return block.rows.start + row, block.columns.start + column
    return None


def check_integers[P: Panel](values: P, name: Callable[[int], object]) -> P:
    """Refuse columns of integers whose spread float64 would round away."""
    if not isinstance(values, np.ndarray) or values.dtype not in _LONG or not values.size:
        return values
    # Where the spread is small, the first row tells the size of all.
    sizes = np.abs(values[0].astype(float))
    for column in np.flatnonzero(sizes > 2.0**40).tolist():
        check_spread(int(values[:, column].min()), int(values[:, column].max()), name(column))
    return values


def check_spread(lowest: int, highest: int, name: object) -> None:
    """Refuse a range of integers that float64 would round away, or cannot hold."""
    size = max(abs(lowest), abs(highest))
    if 0 < (highest - lowest) * (10**8 if size > 2**53 else 10**12) < size or size > 2**1000:
        raise ValueError(
            f"The integers in {name!r} are so large that float64 cannot tell them apart. "
            "Subtract their minimum first, or change their units."
        )


def ends_in_totals(matrix: InMemory, mean: Array, deviation: Array) -> bool:
    """Tell whether the last row sums the others in two columns, and averages them in the rest."""
    varying = deviation > 0
    last = matrix.read(slice(-1, None))[0, varying]
    distance = np.abs(last - mean[varying]) / deviation[varying]
    totals = matrix.fold(0, lambda block: np.nansum(block.peek(), axis=0), iadd)[varying]
    # Totals are often rounded for display.
    summed = np.isclose(totals - last, last, rtol=1e-4, atol=0)
    if not summed.all():
        # A total of many rows stands far out. In sparse counts, a sum of few is mere chance.
        summed &= distance > (0.7 * matrix.shape[0]) ** 0.5
    return bool(last.any() and summed.sum() > 1 and (summed | (distance < 0.5)).all())
