"""Array aliases and helpers that every layer uses."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
#: A numpy array, or a dask array where the input was chunked.
type MaybeLazy = Any
type Rows = slice | Array
type Order = Literal["C", "F"]

ALL = slice(None)
EPSILON = float(np.finfo(float).eps)


class Record:
    """Base of dataclasses whose array fields share their leading batch axes."""

    def map(self, function: Callable[[Any], Any]) -> Self:
        """Apply `function` to every field that is set."""
        fields = vars(self).values()
        return type(self)(*[None if v is None else function(v) for v in fields])

    def __getitem__(self, members: Any) -> Self:
        return self.map(lambda field: field[members])

    def __setitem__(self, members: Any, other: Self) -> None:
        for name, field in vars(self).items():
            if field is not None:
                field[members] = getattr(other, name)

    @classmethod
    def zip(cls, function: Callable[[Any], Any], records: Sequence[Self]) -> Self:
        """Combine several records field by field."""
        fields = zip(*(vars(record).values() for record in records), strict=True)
        return cls(*[None if f[0] is None else function(f) for f in fields])


def batch_order(p: int) -> Order:
    """Return the memory order for a batch on `p` variables: numpy is slow along short axes."""
    return "F" if p <= 6 else "C"


def diagonal(matrices: Array) -> Array:
    """Return a read-only view of each matrix's diagonal."""
    return matrices.diagonal(0, -2, -1)


def outer(left: Array, right: Array) -> Array:
    """Return the outer products along the last axis."""
    return np.asarray(left[..., :, None] * right[..., None, :])


def reciprocal(values: Array, otherwise: float = 0.0) -> Array:
    """Return 1 / values where they are positive, and `otherwise` elsewhere."""
    return np.asarray(1.0 / np.where(values > 0, values, 1 / otherwise if otherwise else np.inf))


def keep_only(values: Array, mask: Array) -> None:
    """Set float64 `values`, NaN included, to zero where `mask` is false."""
    # Multiplying the bits has no branches, so it is fast however the mask is mixed.
    bits = values.view(np.int64)
    bits *= mask if mask.ndim == values.ndim else mask.astype(np.int64)


def any_along(mask: Array, axis: int) -> Array:
    """Reduce a mask along one axis, with a type that says it stays an array."""
    return np.asarray(mask.any(axis=axis))


def runs(breaks: Array) -> list[slice]:
    """Split ``range(len(breaks) + 1)`` after each position where `breaks` is true."""
    edges = [0, *(breaks.nonzero()[0] + 1).tolist(), len(breaks) + 1]
    return list(map(slice, edges, edges[1:], strict=False))


def slices(length: int, step: int) -> list[slice]:
    """Cover ``range(length)`` with slices of at most `step` items."""
    step = max(step, 1)
    return [slice(i, min(i + step, length)) for i in range(0, length, step)]


def scattered(length: int, count: int) -> Array:
    """Spread `count` positions over ``range(length)``, in step with no period in the data."""
    golden = (5**0.5 - 1) / 2
    return (np.arange(1, count + 1) * golden % 1 * length).astype(np.intp)


@lru_cache(maxsize=16)
def arbitrary(length: int) -> Array:
    """Return fixed numbers from 1 to 2, with no pattern that data could follow."""
    return np.asarray(1 + np.sqrt(np.arange(2.0, length + 2) * np.pi) * 997 % 1)


def as_slice(positions: Array) -> Rows:
    """Return evenly spaced, rising positions as a slice, and others as they are."""
    if len(positions) < 2:
        return positions
    first, step = int(positions[0]), int(positions[1] - positions[0])
    stop = first + step * (len(positions) - 1) + 1
    if step > 0 and positions[-1] == stop - 1 and (np.diff(positions) == step).all():
        return slice(first, stop, step)
    return positions


def take_rows(values: Array, rows: Rows | int) -> Array:
    """Return ``values[rows]``, by the fastest way for their memory order."""
    # take() is much faster than indexing, but would copy a strided array whole.
    if not isinstance(rows, np.ndarray) or not values.flags.forc:
        return np.asarray(values[rows])
    if values.flags.c_contiguous:
        return values.take(rows, axis=0)
    return values.T.take(rows, axis=-1).T


def times(values: Array, factors: Array) -> Array:
    """Multiply in the memory order of `values`, so that later steps run in step."""
    by_column = values.ndim == 2 and values.strides[0] < values.strides[1]
    return np.asarray((factors.T @ values.T).T if by_column else values @ factors)
