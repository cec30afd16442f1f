"""The rows-by-variables matrix that all fitting code reads."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Self, cast

import numpy as np

from pca_accessor.arrays import ALL, Array, MaybeLazy, Order, Rows, slices, take_rows
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.threads import (
    SHORT_PASS,
    for_each,
    for_shares,
    left_to_blas,
    worth_threads,
)

#: Changes the values read from some rows and columns, and returns them.
type Change = Callable[[Array, Rows, slice], Array]

#: The number of values in a block that still stays in the processor's cache.
BLOCK_SIZE = 2**19
_SMALLEST_BLOCK = 2**18
_ALIGNED = 32


@dataclass(frozen=True)
class Computed:
    """A panel whose values are made on demand, as a new array each time."""

    shape: tuple[int, int]
    fetch: Callable[[Rows, slice], Array]


type Panel = Array | Computed


@dataclass
class Block:
    """Some whole rows, or some whole columns, of an in-memory matrix."""

    matrix: InMemory
    own_rows: slice
    own_columns: slice
    scratch: Array | None = None

    @property
    def rows(self) -> slice:
        """The block's rows in the whole, perhaps chunked, matrix."""
        return _shifted(self.own_rows, self.matrix.corner[0])

    @property
    def columns(self) -> slice:
        """The block's columns in the whole, perhaps chunked, matrix."""
        return _shifted(self.own_columns, self.matrix.corner[1])

    @property
    def weights(self) -> Array | None:
        """The weights of the block's rows."""
        weights = self.matrix.weights
        return None if weights is None else weights[self.own_rows]

    def read(self, minus: Array | None = None) -> Array:
        """Copy the values into a buffer that the next block reuses."""
        return self.matrix.read(self.own_rows, self.own_columns, minus, self.scratch)

    def peek(self) -> Array:
        """Return the values, which may be the user's own and must not be changed."""
        view = self.matrix.view
        return self.read() if view is None else view[self.own_rows, self.own_columns]


class Matrix(ABC):
    """A matrix of real numbers with NaN for gaps, and optional row weights."""

    shape: tuple[int, int]
    weights: MaybeLazy | None

    @abstractmethod
    def fold_chunks[T](
        self, axis: int, function: Callable[[InMemory], T], merge: Callable[[T, T], T]
    ) -> T:
        """Reduce over the in-memory chunks along `axis`, merging in order."""

    @abstractmethod
    def map_chunks(self, function: Callable[[InMemory], Array], width: int) -> MaybeLazy:
        """Turn each chunk of rows into `width` columns, lazily if chunked."""

    @abstractmethod
    def changed(self, change: Change) -> Self:
        """Return a matrix that passes whatever it reads through `change`."""

    @abstractmethod
    def take_rows(self, rows: Rows) -> Self:
        """Select rows, without reading them."""

    @property
    @abstractmethod
    def best_axis(self) -> int:
        """The axis along which blocks are cheaper to read."""

    def counted(self) -> Self:
        """Return the matrix with its rows numbered, which takes a pass over a dask DataFrame."""
        return self

    def compact(self) -> Matrix:
        """Return the matrix in a form that suits several passes."""
        return self

    def with_weights(self, weights: MaybeLazy | None) -> Self:
        """Return the same values under other row weights."""
        weighted = copy(self)
        weighted.weights = weights
        return weighted

    def blanked(self, columns: Array) -> Self:
        """Return the matrix with the masked columns emptied."""
        return self.changed(partial(_blank, columns)) if columns.any() else self

    def fold[T](
        self, axis: int, step: Callable[[Block], T], merge: Callable[[T, T], T], square: int = 0
    ) -> T:
        """Reduce over cache-sized blocks along `axis`, merging in order.

        If `step` makes or uses a square matrix for each block, `square` is its size.
        """
        function = partial(InMemory.fold, axis=axis, step=step, merge=merge, square=square)
        return self.fold_chunks(axis, function, merge)

    def map_rows(self, step: Callable[[Block], Array], width: int) -> MaybeLazy:
        """Turn each block of rows into `width` columns, lazily if chunked."""
        return self.map_chunks(partial(InMemory.map_rows, step=step, width=width), width)

    def fill_rows(self, fill: Callable[[Block, Array], object], width: int) -> MaybeLazy:
        """Let each block write its rows of a result, which may be far wider than the matrix."""
        return self.map_chunks(partial(InMemory.fill_rows, fill=fill, width=width), width)


class InMemory(Matrix):
    """Panels of columns, side by side: views of the user's arrays, of any dtype."""

    weights: Array | None
    #: Where this is a matrix with its lags set beside it, that matrix.
    unlagged: InMemory | None = None

    def __init__(
        self,
        panels: Sequence[Panel],
        weights: Array | None = None,
        corner: tuple[int, int] = (0, 0),
    ) -> None:
        self.panels = panels
        self.weights = weights
        #: Where this matrix starts, if it is a chunk of a larger one.
        self.corner = corner
        self._edges = list(accumulate([p.shape[1] for p in panels], initial=0))
        self.shape = (panels[0].shape[0], self._edges[-1])
        self._plain = Computed not in set(map(type, panels))
        first = panels[0]
        self.order: Order = "F"
        #: The whole matrix, where BLAS can read it in place.
        self.view: Array | None = None
        if isinstance(first, np.ndarray):
            if first.shape[1] > 1 and abs(first.strides[0]) > abs(first.strides[1]):
                self.order = "C"
            blasable = 8 in first.strides and min(first.strides) > 0
            if len(panels) == 1 and first.dtype == np.float64 and blasable:
                self.view = first

    @property
    def best_axis(self) -> int:
        """Columns for wide data, and for many panels, which cost a call per block."""
        n, p = self.shape
        return int(p > n or len(self.panels) > max(256, n // 100))

    @property
    def is_fragmented(self) -> bool:
        """Whether copying from so many panels keeps threads waiting for each other."""
        return len(self.panels) > 64

    def compact(self) -> InMemory:
        """Join very many panels, if the copy is modest."""
        return self.gathered(6 * BLOCK_SIZE) if self.is_fragmented else self

    def gathered(self, most: int) -> InMemory:
        """Return a copy in one piece, if it saves work in each pass and has at `most` values."""
        if self.view is not None or math.prod(self.shape) > most:
            return self
        return InMemory([self.read()], self.weights)

    def read(
        self,
        rows: Rows = ALL,
        columns: slice = ALL,
        minus: Array | None = None,
        scratch: Array | None = None,
    ) -> Array:
        """Copy some values as float64, less `minus`, into `scratch` or a new array."""
        start, stop, _ = columns.indices(self.shape[1])
        pieces = self.pieces(rows, start, stop)
        shape, single = (len(pieces[0]), stop - start), len(pieces) == 1
        if single and pieces[0].dtype == np.float64 and self._makes_copies(rows, start):
            if minus is not None:
                _subtract(pieces[0], minus, pieces[0])
            return pieces[0]
        if scratch is None:
            out = np.empty(shape, order=self.order)
        else:
            out = scratch[: shape[0] * shape[1]].reshape(shape, order=self.order)
        if single and minus is not None and pieces[0].dtype == np.float64:
            _subtract(pieces[0], minus, out)
        else:
            np.concatenate(pieces, axis=1, out=out)
            if minus is not None:
                _subtract(out, minus, out)
        return out

    def _makes_copies(self, rows: Rows, column: int) -> bool:
        """Tell whether cutting `rows` from the panel of this column gives a new array."""
        panel = self.panels[bisect_right(self._edges, column) - 1]
        return isinstance(panel, Computed) or not isinstance(rows, slice)

    def pieces(self, rows: Rows, start: int, stop: int) -> list[Array]:
        """Return some rows of the columns from `start` to `stop`, as the panels hold them."""
        edges = self._edges
        first, last = bisect_right(edges, start) - 1, bisect_left(edges, stop)
        if self._plain and isinstance(rows, slice) and (edges[first], edges[last]) == (start, stop):
            return [panel[rows] for panel in self.panels[first:last]]  # type: ignore[index]
        return [
            _cut(self.panels[i], rows, slice(max(start - edges[i], 0), stop - edges[i]))
            for i in range(first, last)
        ]

    def spans(self, axis: int, square: int = 0) -> list[slice]:
        """Cut an axis into blocks. The cuts never depend on the number of threads."""
        length, width = self.shape[axis], self.shape[1 - axis]
        if length * width <= 2 * _SMALLEST_BLOCK:
            return [slice(0, length)]
        # Buffers stay a small part of the data, yet long enough for BLAS's best pace.
        size = min(max(length * width // 32, _SMALLEST_BLOCK), BLOCK_SIZE)
        step = max(size // width, min(max(length // 48, 2 * square), 2048), 1)
        if self.is_fragmented and axis == 0:
            step = max(step, min(length // 12, 4096))
        count = 2 if length * width <= SHORT_PASS else 2 * -(-length // (2 * step))
        step = -(-length // count)
        return slices(length, step + -step % _ALIGNED * (step > 1000))

    def fold[T](
        self, axis: int, step: Callable[[Block], T], merge: Callable[[T, T], T], square: int = 0
    ) -> T:
        """Reduce over cache-sized blocks along `axis`, on threads."""
        across, every = slice(0, self.shape[1 - axis]), self.spans(axis, square)
        if len(every) == 1:
            with np.errstate(all="ignore"):
                return step(Block(self, slice(0, self.shape[0]), slice(0, self.shape[1])))

        def fold_share(spans: Sequence[slice]) -> T:
            scratch = np.empty((spans[0].stop - spans[0].start) * across.stop)
            places = [(across, span) if axis else (span, across) for span in spans]
            return reduce(
                merge, (step(Block(self, rows, columns, scratch)) for rows, columns in places)
            )

        if (len(every) <= 4 and left_to_blas(self.shape, square)) or not worth_threads(*self.shape):
            return for_each(fold_share, [every])[0]
        return reduce(merge, for_shares(fold_share, every))

    def map_rows(self, step: Callable[[Block], Array], width: int) -> Array:
        """Turn each block of rows into `width` columns, on threads."""
        if len(self.spans(0)) == 1 and width <= self.shape[1]:
            return self.fold(0, step, np.add)
        return self.fill_rows(lambda block, out: np.copyto(out, step(block)), width)

    def fill_rows(self, fill: Callable[[Block, Array], object], width: int) -> Array:
        """Let each block write its rows of a result, on threads."""
        out = self.allocate(width, self.order if width > 64 else "F")
        self.fold(0, lambda block: fill(block, out[block.own_rows]), lambda *_: None)
        return out

    def allocate(self, width: int, order: Order = "F") -> Array:
        """Return an empty result with a row for each row of the matrix."""
        n = self.shape[0]
        require_memory(
            n * width,
            f"A result of {n:,} x {width:,} values",
            "Keep fewer components, work on part of the rows, or use dask chunks.",
        )
        return np.empty((n, width), order=order)

    def fold_chunks[T](
        self, axis: int, function: Callable[[InMemory], T], merge: Callable[[T, T], T]
    ) -> T:
        """Apply `function` to the only chunk."""
        return function(self)

    def map_chunks(self, function: Callable[[InMemory], Array], width: int) -> Array:
        """Apply `function` to the only chunk."""
        return function(self)

    def changed(self, change: Change) -> Self:
        """Return a matrix that passes whatever it reads through `change`."""
        fetch = partial(_read_changed, self, change)
        return self._derived(Computed(self.shape, fetch), self.weights)

    def take_rows(self, rows: Rows) -> Self:
        """Select rows, without reading them."""
        weights = None if self.weights is None else self.weights[rows]
        if isinstance(rows, slice):
            if self.view is not None:
                return type(self)([self.view[rows]], weights)
            rows = np.arange(*rows.indices(self.shape[0]))
        fetch = partial(_read_rows, self, rows)
        return self._derived(Computed((len(rows), self.shape[1]), fetch), weights)

    def _derived(self, panel: Computed, weights: Array | None) -> Self:
        derived = InMemory([panel], weights, self.corner)
        derived.order = self.order
        return cast("Self", derived)  # Plain, even where this matrix is sparse.


def _cut(panel: Panel, rows: Rows, columns: slice) -> Array:
    if isinstance(panel, Computed):
        return panel.fetch(rows, slice(*columns.indices(panel.shape[1])[:2]))
    return take_rows(panel[:, columns], rows)


def _subtract(values: Array, minus: Array, out: Array) -> None:
    n, p = values.shape
    if p < 100 and n > 1000 and values.flags.c_contiguous and out.flags.c_contiguous:
        # numpy is slow along short rows, so several are joined into one.
        joined = math.gcd(n, _ALIGNED)
        values, out = (each.reshape(-1, joined * p) for each in (values, out))
        minus = np.tile(minus, joined)
    np.subtract(values, minus, out=out)


def _shifted(span: slice, by: int) -> slice:
    return slice(span.start + by, span.stop + by)


def _blank(mask: Array, values: Array, rows: Rows, columns: slice) -> Array:
    np.copyto(values, np.nan, where=mask[columns])
    return values


def _read_changed(matrix: InMemory, change: Change, rows: Rows, columns: slice) -> Array:
    return change(matrix.read(rows, columns), rows, columns)


def _read_rows(matrix: InMemory, taken: Array, rows: Rows, columns: slice) -> Array:
    return matrix.read(taken[rows], columns)
