"""Columns that are mostly one value, held as their other values alone.

A fit multiplies by these directly. Everything else reads them as dense blocks, a few at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from pca_accessor.arrays import Array, Rows, slices
from pca_accessor.matrix.blocks import Computed, InMemory
from pca_accessor.matrix.threads import for_each

#: A column's stored rows and values, and what the others hold.
type Column = tuple[Array, Array, float]


@dataclass
class Band:
    """Some whole columns, less an origin for each."""

    columns: slice
    stored: Any
    origin: Array

    @classmethod
    def of(cls, n: int, span: slice, columns: Sequence[Column]) -> Self:
        """Join columns. A mostly filled one is centred outright, to keep its digits."""
        shifted = [_about_its_origin(n, *column) for column in columns]
        rows, values, origin = zip(*shifted, strict=True)
        starts = np.cumsum([0, *map(len, rows)])
        kind = np.int32 if max(n, starts[-1]) < 2**31 else np.int64
        parts = (
            np.concatenate(values, dtype=float),
            np.concatenate(rows, dtype=kind),
            starts.astype(kind),
        )
        return cls(span, sparse.csc_array(parts, (n, len(columns))), np.array(origin, dtype=float))

    @cached_property
    def _by_row(self) -> Any:
        return self.stored.tocsr()

    def fetch(self, rows: Rows, columns: slice) -> Array:
        """Return some values as a dense block."""
        if columns.stop - columns.start == len(self.origin):
            found = self._by_row[rows]
        else:
            found = self.stored[:, columns][rows]
        values: Array = found.toarray()
        values += self.origin[columns]
        return values


class Sparse(InMemory):
    """Bands of sparse columns side by side, one for each thread."""

    bands: list[Band]

    @classmethod
    def of(cls, n: int, columns: Sequence[Column]) -> Self:
        """Copy the stored values of columns of `n` rows."""
        spans = slices(len(columns), -(-len(columns) // (2 if len(columns) > 600 else 1)))
        bands = [Band.of(n, span, columns[span]) for span in spans]
        matrix = cls([Computed(band.stored.shape, band.fetch) for band in bands])
        matrix.bands, matrix.order = bands, "C"
        return matrix

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether no value is a gap, or so large that it needs a closer look."""
        return all(
            each.min(initial=0) > -1e30 and each.max(initial=0) < 1e30
            for band in self.bands
            for each in (band.stored.data, band.origin)
        )

    @property
    def origin(self) -> Array:
        """What the stored values are measured from."""
        return np.concatenate([band.origin for band in self.bands])

    def times(self, factors: Array) -> Array:
        """Multiply the stored values (n, p) by `factors` (p, ...)."""
        first, *others = for_each(lambda band: band.stored @ factors[band.columns], self.bands)
        for other in others:
            first += other
        return np.asarray(first)

    def transposed_times(self, factors: Array) -> Array:
        """Multiply their transpose by `factors` (n, ...)."""
        return np.concatenate(for_each(lambda band: band.stored.T @ factors, self.bands))


def _about_its_origin(n: int, rows: Array, values: Array, fill: float) -> Column:
    if 2 * len(rows) <= n:
        return rows, values - float(fill) if fill else values, fill
    whole = np.full(n, float(fill))
    whole[rows] = values
    origin = float(np.nan_to_num(np.sort(whole)[n // 2], posinf=0.0, neginf=0.0))
    return np.arange(n), whole - origin, origin
