"""Holding the fitted data without copying it, and noticing if it is edited.

Each block has an exact hash. That would add a third to a fit of long, narrow data, so there
the pass that gives the scores also projects the rows on one arbitrary direction, the probe.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from pca_accessor.arrays import EPSILON, Array, MaybeLazy, arbitrary, reciprocal, scattered
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.matrix.sparse import Sparse
from pca_accessor.matrix.threads import for_each

type _Place = tuple[int, int, int, int]


@dataclass
class Probe:
    """A direction (p) with no pattern that an edit could follow, and each block's sum along it."""

    direction: Array
    centre: Array
    sums: dict[_Place, tuple[float, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, matrix: InMemory, centre: Array) -> Self:
        """Scale the direction so that edits show and rounding does not, whatever the spikes."""
        steps = np.abs(np.diff(matrix.read(scattered(matrix.shape[0], 10)), axis=0))
        unit = np.nan_to_num(np.sort(steps, axis=0)[4]) + 1e-4 * np.abs(centre)
        return cls(arbitrary(len(unit)) * reciprocal(unit, 1.0), centre)

    def mark(self, matrix: InMemory, place: _Place, along: Array) -> tuple[float, int] | None:
        """Return a weighted sum of a block's projections, and a hash of its rows with gaps.

        Returns None if those are many, or if a spike would hide the other rows' edits.
        """
        columns = slice(*place[2:])
        along = along - self.direction[columns] @ self.centre[columns]
        (gappy,) = np.isnan(along).nonzero()
        along[gappy] = 0.0
        if 8 * len(gappy) > len(along) or not np.ptp(along) < 1e3 * len(self.centre):
            return None
        rows = matrix.read(place[0] + gappy, columns) if len(gappy) else gappy
        return float(along @ arbitrary(len(along))), xxh3_64_intdigest(
            rows.tobytes() + gappy.tobytes()
        )

    def recognises(self, matrix: InMemory, place: _Place) -> bool:
        """Tell whether a block has its mark still, though BLAS may add in another order."""
        values = matrix.read(slice(*place[:2]), slice(*place[2:]))
        size = np.abs(self.centre) @ self.direction + 4 * len(self.centre)
        slack = 3e-8 + 16 * EPSILON * size * values.size**0.5
        now, (total, hashed) = (
            self.mark(matrix, place, values @ self.direction[slice(*place[2:])]),
            self.sums[place],
        )
        return (
            now is not None
            and now[1] == hashed
            and math.isclose(now[0], total, rel_tol=1e-11, abs_tol=slack)
        )


@dataclass
class Source:
    """The data as it was fitted. A saved result has none, and chunked data is trusted."""

    matrix: Matrix | None = None
    #: The hash of each block, by its first and last row and column.
    hashes: dict[_Place, int] = field(default_factory=dict)
    #: Set where only some rows of the matrix were fitted, or under other weights.
    rows: Array | None = None
    weights: MaybeLazy | None = None
    probe: Probe | None = None

    @classmethod
    def holding(cls, matrix: Matrix | None, *selection: Any) -> Self:
        """Hold a matrix, at the cost of one quick pass along its memory."""
        source = cls(matrix, {}, *selection)
        # Sparse values are a copy, which nobody else can edit.
        if isinstance(matrix, InMemory) and not isinstance(matrix, Sparse):
            matrix.fold(int(matrix.order == "F"), source.note, lambda *_: None)
        return source

    def note(self, block: Block, along: Array | None = None) -> None:
        """Remember a block: by its projections `along` the probe if they will do, else by hash."""
        rows, columns = block.own_rows, block.own_columns
        place = rows.start, rows.stop, columns.start, columns.stop
        if (
            self.probe
            and along is not None
            and (mark := self.probe.mark(block.matrix, place, along))
        ):
            self.probe.sums[place] = mark
        else:
            self.hashes[place] = self._hash(place)

    def _hash(self, place: _Place) -> int:
        assert isinstance(self.matrix, InMemory)
        pieces = self.matrix.pieces(slice(*place[:2]), *place[2:])
        return hash(tuple(xxh3_64_intdigest(run.data) for each in pieces for run in _runs(each)))

    def _recognises(self, place: _Place) -> bool:
        if self.probe and place in self.probe.sums and isinstance(self.matrix, InMemory):
            return self.probe.recognises(self.matrix, place)
        return self._hash(place) == self.hashes[place]

    @property
    def _is_intact(self) -> bool:
        return all(
            for_each(self._recognises, [*self.hashes, *(self.probe.sums if self.probe else ())])
        )

    def __call__(self) -> Matrix:
        """Return the data, or raise if it is gone or no longer the same."""
        matrix = self.matrix
        if matrix is None:
            raise ValueError(
                "This needs the fitted data, which a saved result does not hold. Fit again. "
                "A single table's result also takes data, in residuals(data) and diagnose(data)."
            )
        if not self._is_intact:
            raise ValueError(
                "This needs the fitted data, which has been changed in place since the "
                "fit. Fit again, or fit a copy of data that you mean to edit."
            )
        matrix = matrix if self.rows is None else matrix.take_rows(self.rows)
        return matrix if self.rows is self.weights is None else matrix.with_weights(self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling may rearrange the values in memory, so intact data is hashed anew.
        if self._is_intact:
            return self.holding, (self.matrix, self.rows, self.weights)
        return type(self), (
            self.matrix,
            dict.fromkeys(self.hashes, 0),
            self.rows,
            self.weights,
            self.probe,
        )


def _runs(values: Array) -> Iterable[Array]:
    """Return values as contiguous arrays: views if these are long, else one copy."""
    if values.itemsize > 8:  # A long double has bytes of padding, which a copy leaves unset.
        values = values.astype(float)
    lines = values.T if abs(values.strides[0]) < abs(values.strides[1]) else values
    if lines.shape[1] >= 512 and not lines.flags.c_contiguous:
        return map(np.ascontiguousarray, lines)
    return [np.ascontiguousarray(lines)]
