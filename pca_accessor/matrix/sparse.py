"""Columns that are mostly one value, held as their other values alone.

A fit multiplies by these directly. Everything else reads them as dense blocks, a few at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from pca_accessor.arrays import Array, Rows, slices
from pca_accessor.matrix.blocks import Computed, InMemory
from pca_accessor.matrix.threads import for_each, for_shares

#: A column's stored rows and values, and what the others hold.
type Column = tuple[Array, Array, float]
#: Products are fastest in bands of about so many values, which are read twice while cached.
_BAND = 2**19


@dataclass
class Band:
    """The stored values of some whole rows, and their transpose, which shares them."""

    rows: slice
    stored: Any

    @cached_property
    def transposed(self) -> Any:
        """The same values, as columns by rows."""
        return self.stored.T


class Sparse(InMemory):
    """Sparse columns, each less an origin, in bands of rows."""

    bands: list[Band]
    origin: Array

    @classmethod
    def of(cls, n: int, columns: Sequence[Column]) -> Self:
        """Copy the stored values of columns of `n` rows."""
        rows, values, origins = zip(*(_about_origin(n, *each) for each in columns), strict=True)
        count = min(2 * -(-sum(map(len, rows)) // (2 * _BAND)), 16)
        spans = slices(n, -(-n // max(count, 1))) or [slice(0, 0)]
        edges = np.array([0, *(span.stop for span in spans)], dtype=rows[0].dtype)
        cuts = np.array([each.searchsorted(edges) for each in rows]).T

        def band(at: int) -> Band:
            own, span = list(map(slice, *cuts[at : at + 2].tolist(), strict=True)), spans[at]
            data, places = (
                np.concatenate([*map(np.ndarray.__getitem__, each, own, strict=True)])
                for each in (values, rows)
            )
            starts = np.append(0, (cuts[at + 1] - cuts[at]).cumsum()).astype(places.dtype)
            parts = data.astype(float, copy=False), places - span.start, starts
            return Band(span, sparse.csc_array(parts, (span.stop - span.start, len(own))).tocsr())

        bands, origin = for_each(band, range(len(spans))), np.array(origins, dtype=float)
        matrix = cls([Computed((n, len(origin)), partial(_dense, bands, origin))])
        matrix.bands, matrix.origin, matrix.order = bands, origin, "C"
        return matrix

    @cached_property
    def is_ordinary(self) -> bool:
        """Whether no value is a gap, or so large that it needs a closer look."""
        parts = [self.origin, *(band.stored.data for band in self.bands)]
        return all(each.min(initial=0) > -1e30 and each.max(initial=0) < 1e30 for each in parts)

    def summed(self, step: Callable[[Band], Any]) -> Array:
        """Add up what `step` makes of each band, on threads."""
        return np.asarray(sum(for_shares(lambda bands: sum(map(step, bands)), self.bands)))


def _about_origin(n: int, rows: Array, values: Array, fill: float) -> Column:
    """Take off the fill value, or centre a column that is mostly filled, to keep its digits."""
    if 2 * len(rows) <= n:
        return rows, values - float(fill) if fill else values, fill
    whole = np.full(n, float(fill))
    whole[rows] = values
    origin = float(np.nan_to_num(np.sort(whole)[n // 2], posinf=0.0, neginf=0.0))
    return np.arange(n, dtype=np.int32), whole - origin, origin


def _dense(bands: list[Band], origin: Array, rows: Rows, columns: slice) -> Array:
    at = np.arange(*rows.indices(bands[-1].rows.stop)) if isinstance(rows, slice) else rows
    values = np.tile(origin[columns], (len(at), 1))
    for band in bands:
        (own,) = ((at >= band.rows.start) & (at < band.rows.stop)).nonzero()
        if len(own):
            found = band.stored[at[own] - band.rows.start][:, columns].tocoo()
            values[own[found.row], found.col] += found.data
    return values
