"""Holding the fitted data without copying it, and noticing by a hash if it is edited."""

from dataclasses import dataclass
from operator import iadd
from typing import Any, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from pca_accessor.arrays import Array, MaybeLazy, slices
from pca_accessor.matrix.blocks import BLOCK_SIZE, Block, InMemory, Matrix, Panel
from pca_accessor.matrix.threads import for_shares


@dataclass
class Source:
    """The data as it was fitted. A saved result has none, and chunked data is trusted."""

    matrix: Matrix | None = None
    digest: list[int] | None = None
    #: Set where only some rows of the matrix were fitted, with their weights.
    rows: Array | None = None
    weights: MaybeLazy | None = None

    @classmethod
    def holding(cls, matrix: Matrix | None, *selection: Any) -> Self:
        """Hold a matrix, at the cost of one quick pass."""
        return cls(matrix, _digest(matrix), *selection)

    def __call__(self) -> Matrix:
        """Return the data, or raise if it is gone or no longer the same."""
        matrix = self.matrix
        if matrix is None:
            raise ValueError(
                "This needs the fitted data, which a saved result does not hold. Fit again. "
                "A single table's result also takes data, in residuals(data) and diagnose(data)."
            )
        if _digest(matrix) != self.digest:
            raise ValueError(
                "This needs the fitted data, which has been changed in place since the "
                "fit. Fit again, or fit a copy of data that you mean to edit."
            )
        if self.rows is None:
            return matrix
        return matrix.take_rows(self.rows).with_weights(self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling may rearrange the values in memory, so intact data is hashed anew.
        if _digest(self.matrix) == self.digest:
            return self.holding, (self.matrix, self.rows, self.weights)
        return type(self), (self.matrix, [], self.rows, self.weights)


def _digest(matrix: Matrix | None) -> list[int] | None:
    if not isinstance(matrix, InMemory):
        return None
    pieces = [piece for panel in matrix.panels for piece in _pieces(panel)]
    if np.prod(matrix.shape) <= 4 * BLOCK_SIZE:
        return _hashes(pieces)
    return [each for share in for_shares(_hashes, pieces) for each in share]


def _pieces(panel: Panel) -> list[Panel]:
    """Cut a panel along its memory into pieces that threads can share."""
    if not isinstance(panel, np.ndarray):
        return [panel]
    lines = panel.T if abs(panel.strides[0]) < abs(panel.strides[1]) else panel
    if lines.size <= BLOCK_SIZE:
        return [lines]
    return [lines[span] for span in slices(len(lines), BLOCK_SIZE // lines.shape[1])]


def _hashes(pieces: Any) -> list[int]:
    return [
        _hash(each)
        if isinstance(each, np.ndarray)
        else hash(tuple(InMemory([each]).fold(0, _hash_block, iadd)))
        for each in pieces
    ]


def _hash_block(block: Block) -> list[int]:
    return [_hash(block.peek())]


def _hash(values: Array) -> int:
    if values.itemsize > 8:  # A long double has bytes of padding, which a copy leaves unset.
        values = values.astype(float)
    return xxh3_64_intdigest(np.ascontiguousarray(values).data)
