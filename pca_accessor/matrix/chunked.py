"""A matrix held by dask. Each chunk becomes an in-memory matrix inside its task."""

import math
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import Any, Self

import dask
import dask.array as da
import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, Rows, slices
from pca_accessor.matrix.blocks import Change, InMemory, Matrix
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.threads import as_worker, single_threaded_blas

_FAN_IN = 4
#: Values in one task when chunks have to be joined across an axis.
_TASK_SIZE = 2**24
#: Chunks that hold more than this together are joined only as a last resort.
_SLAB_SIZE = 2**26
#: Stands for the rows of a dask DataFrame, which nobody has counted: very many.
_UNCOUNTED = 2**40


class Chunked(Matrix):
    """A two-dimensional dask array, in any chunks."""

    def __init__(self, array: MaybeLazy, weights: MaybeLazy | None = None) -> None:
        self.array = array
        self.weights = weights
        n, p = array.shape
        self.shape = (_UNCOUNTED if math.isnan(n) else n, p)

    @property
    def best_axis(self) -> int:
        """The longer axis, unless that means joining too many chunks."""
        longer = int(self.shape[1] > self.shape[0])
        if self._slab(longer) > max(_SLAB_SIZE, self._slab(1 - longer)):
            return 1 - longer
        return longer

    def counted(self) -> Self:
        """Return the matrix with the lengths of its chunks known."""
        if self.shape[0] != _UNCOUNTED:
            return self
        array, weights = (
            each if each is None else each.copy().compute_chunk_sizes()
            for each in (self.array, self.weights)
        )
        return type(self)(array, weights)

    def _slab(self, axis: int) -> float:
        """Count the values that are in memory together while chunks are joined."""
        if self.array.numblocks[1 - axis] == 1:
            return 0.0
        return float(max(self.array.chunks[axis]) * self.shape[1 - axis])

    def _along(self, axis: int) -> tuple[MaybeLazy, MaybeLazy | None]:
        """Return the values and the weights, in chunks along `axis` alone."""
        array, weights = self.array, self.weights
        if array.numblocks[1 - axis] > 1:
            across = "samples" if axis else "variables"
            require_memory(
                2 * self._slab(axis),
                f"Joining the chunks across all {across}",
                f"Ask for a few components, or store chunks that hold all {across}.",
            )
            step = max(_TASK_SIZE // self.shape[1 - axis], 1)
            lengths = tuple(
                span.stop - span.start
                for length in array.chunks[axis]
                for span in slices(length, step)
            )
            array = array.rechunk({axis: lengths or -1, 1 - axis: -1})
        if weights is not None and self.shape[0] != _UNCOUNTED:
            weights = da.asarray(weights).rechunk((array.chunks[0],))
        return array, weights

    def fold_chunks[T](
        self, axis: int, function: Callable[[InMemory], T], merge: Callable[[T, T], T]
    ) -> T:
        """Reduce over the chunks along `axis` in a tree: one pass over the data."""
        array, weights = self._along(axis)
        chunks = array.to_delayed().ravel()
        each: Any = [None] * len(chunks)
        if weights is not None:
            each = np.broadcast_to(weights.to_delayed(), len(chunks))
        # As a task of its own, the function and its arrays are sent only once.
        shared = dask.delayed(partial(_constant, function))()
        run = dask.delayed(_run)
        parts = [
            run(shared, chunk, its_weights, (0, start) if axis else (start, 0))
            for chunk, its_weights, start in zip(
                chunks, each, _starts(array.chunks[axis]), strict=False
            )
        ]
        join = dask.delayed(partial(_join, merge))
        while len(parts) > 1:
            parts = [join(*parts[span]) for span in slices(len(parts), _FAN_IN)]
        with single_threaded_blas:
            result: T = parts[0].compute()
        return result

    def map_chunks(self, function: Callable[[InMemory], Array], width: int) -> MaybeLazy:
        """Turn each chunk of rows into `width` columns, lazily."""
        array, weights = self._along(0)
        return da.map_blocks(
            partial(_map, function, _starts(array.chunks[0])),
            array,
            None if weights is None else weights[:, None],
            chunks=(array.chunks[0], (width,)),
            meta=np.empty((0, 0)),
            name=f"pca-{np.random.default_rng().bytes(16).hex()}",
        )

    def changed(self, change: Change) -> Self:
        """Return a matrix that passes each chunk through `change`."""
        corners = [_starts(lengths) for lengths in self.array.chunks]
        function = partial(_change, change, corners)
        array = self.array.map_blocks(function, meta=np.empty((0, 0)))
        return type(self)(array, self.weights)

    def take_rows(self, rows: Rows) -> Self:
        """Select rows, lazily."""
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.array[rows], weights)


def _starts(lengths: tuple[int, ...]) -> list[int]:
    return list(accumulate(np.nan_to_num(lengths).astype(int).tolist(), initial=0))


def _constant[T](value: T) -> T:
    return value


def _run[T](
    function: Callable[[InMemory], T], chunk: Array, weights: Array | None, corner: tuple[int, int]
) -> T | None:
    if not chunk.shape[1]:
        return None
    with as_worker():
        return function(InMemory([np.asarray(chunk)], weights, corner))


def _join[T](merge: Callable[[T, T], T], *parts: T | None) -> T | None:
    found = [part for part in parts if part is not None]
    with as_worker():
        return reduce(merge, found) if found else None


def _map(
    function: Callable[[InMemory], Array],
    starts: list[int],
    chunk: Array,
    weights: Array | None,
    block_id: tuple[int, int] = (0, 0),
) -> Array | None:
    weights = None if weights is None else weights[:, 0]
    return _run(function, chunk, weights, (starts[block_id[0]], 0))


def _change(
    change: Change, corners: list[list[int]], chunk: Array, block_id: tuple[int, int] = (0, 0)
) -> Array:
    rows, columns = (
        slice(starts[i], starts[i] + length)
        for starts, i, length in zip(corners, block_id, chunk.shape, strict=True)
    )
    with as_worker():
        return change(np.array(chunk, dtype=float), rows, columns)
