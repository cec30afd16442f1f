"""Embedding: each variable enters with its L - 1 earlier values (Broomhead and King 1986).

An (n, p) matrix reads as (n, p L), variable by variable and within each by lag. That table is
never built. Reconstructions average over the lags (Vautard, Yiou and Ghil 1992).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from pca_accessor.arrays import Array, MaybeLazy, Rows, as_slice
from pca_accessor.matrix.blocks import Block, Computed, InMemory, Matrix
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.options import Options
from pca_accessor.prepare.steps import Solve, Step


@dataclass
class Embedding(Step):
    """Sets each variable's earlier values beside it."""

    lags: int

    @classmethod
    def fit(cls, matrix: Matrix, options: Options, solve: Solve) -> Self:
        """Check that some rows are left."""
        if options.embed > (n := matrix.shape[0]) - 1:
            raise ValueError(
                f"embed={options.embed} leaves fewer than two of the {n:,} rows. Use at most "
                "about half their number."
            )
        return cls(options.embed)

    def apply(self, matrix: Matrix) -> Matrix:
        """Return the lagged rows. The first L - 1 have gaps, and weight zero."""
        n, p = matrix.shape
        weights = (np.arange(n) >= self.lags - 1) * (
            1.0 if matrix.weights is None else matrix.weights
        )
        if not isinstance(matrix, InMemory):
            values = matrix.map_rows(Block.read, p)
            lagged = np.stack([shifted(values, lag) for lag in range(self.lags)], axis=2)
            return matrix_of(lagged.rechunk({2: -1}).reshape(n, -1)).with_weights(weights)  # type: ignore[attr-defined]
        panel = Computed((n, p * self.lags), partial(_read_lagged, matrix, self.lags))
        result = InMemory([panel], weights)
        result.unlagged = matrix
        return result

    def within(self, matrix: Matrix, codes: Array) -> Matrix:
        """Return the rows lagged within each group. Its first L - 1 are blank."""
        order = np.argsort(codes, kind="stable")
        early = np.arange(len(order)) - codes[order].searchsorted(codes[order]) < self.lags - 1
        lagged = self.apply(matrix.take_rows(as_slice(order))).changed(partial(_blank, early))
        assert lagged.weights is not None
        return lagged.with_weights(lagged.weights * ~early).take_rows(as_slice(np.argsort(order)))

    def undo_product(self, scores: MaybeLazy, factors: Array) -> tuple[MaybeLazy, Array]:
        """Average, for each row, what the later rows' scores say about it."""
        later = np.concatenate([shifted(scores, -lag) for lag in range(self.lags)], axis=1)
        known = ~np.isnan(later[:, :: scores.shape[1]])
        count = known.sum(axis=1, keepdims=True)
        later = np.where(np.isnan(later), 0.0, later) / np.where(count > 0, count, np.nan)
        return later, factors.reshape(-1, self.lags * factors.shape[1])

    def needed(self, active: Array) -> Array:
        """Mark the variables of which any lag is active."""
        return np.asarray(active.reshape(-1, self.lags).any(axis=1))

    def relabel(self, layout: Any) -> Any:
        """Give each variable a level or dimension `lag`."""
        return layout.lagged(self.lags)


def shifted(values: MaybeLazy, lag: int) -> MaybeLazy:
    """Return on each row the one `lag` rows earlier, or NaN."""
    n = len(values)
    blank = np.full((min(abs(lag), n), *values.shape[1:]), np.nan)
    return np.concatenate(
        [blank, values[: n - len(blank)]] if lag >= 0 else [values[len(blank) :], blank]
    )


def _blank(early: Array, values: Array, rows: Rows, columns: slice) -> Array:
    values[early[rows]] = np.nan
    return values


def _read_lagged(matrix: InMemory, lags: int, rows: Rows, columns: slice) -> Array:
    at = np.arange(*rows.indices(matrix.shape[0])) if isinstance(rows, slice) else rows
    first, last = columns.start // lags, -(-columns.stop // lags)
    out = np.empty((last - first, lags, len(at)))
    for lag in range(lags):
        earlier = np.maximum(at - lag, 0)
        out[:, lag] = matrix.read(as_slice(earlier), slice(first, last)).T
        out[:, lag, at < lag] = np.nan
    offset = first * lags
    return out.reshape((last - first) * lags, len(at))[
        columns.start - offset : columns.stop - offset
    ].T
