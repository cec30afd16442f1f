"""Array aliases and helpers that every layer uses."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A numpy array, or a dask array where the input was chunked.
MaybeLazy: TypeAlias = Any
Rows: TypeAlias = slice | Array

ALL = slice(None)
#: Metadata of the dataclass fields that a saved file leaves out.
UNSAVED = {"saved": False}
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


def transposed(matrices: Array) -> Array:
    """Transpose each matrix of a batch."""
    return matrices.swapaxes(-1, -2)


def diagonal(matrices: Array) -> Array:
    """Return a writable view of each matrix's diagonal."""
    view: Array = np.einsum("...ii->...i", matrices)
    return view


def outer(left: Array, right: Array) -> Array:
    """Return the outer products along the last axis."""
    products: Array = left[..., :, None] * right[..., None, :]
    return products


def reciprocal(values: Array, otherwise: float = 0.0) -> Array:
    """Return 1 / values where they are positive, and `otherwise` elsewhere."""
    out = np.full(np.shape(values), otherwise)
    np.divide(1.0, values, out=out, where=values > 0)
    return out


def runs(breaks: Array) -> list[slice]:
    """Split ``range(len(breaks) + 1)`` after each position where `breaks` is true."""
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(breaks) + 1]
    return list(map(slice, edges, edges[1:]))


def slices(length: int, step: int) -> list[slice]:
    """Cover ``range(length)`` with slices of at most `step` items."""
    step = max(step, 1)
    return [slice(i, min(i + step, length)) for i in range(0, length, step)]
