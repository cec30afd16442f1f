"""Holding the fitted data without copying it, and noticing if it is edited."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from pca_accessor.blocks.arrays import UNSAVED, Array, MaybeLazy
from pca_accessor.blocks.matrix import InMemory, Matrix
from pca_accessor.linalg.moments import SMALL_OFFSET


@dataclass
class Witness:
    """Arbitrary weighted sums of the data, a by-product of some pass over it."""

    #: In standard deviations, so that one tolerance suits all data.
    checksums: Array
    recompute: Callable[[InMemory], Array]
    #: How far rounding alone can move a checksum whose terms cancel.
    noise: Callable[[InMemory], float] | None = None

    def recognises(self, matrix: InMemory) -> bool:
        """Tell whether the data still gives the same sums."""
        try:
            now = self.recompute(matrix)
        except ValueError, TypeError:
            return False
        slack = 3e-8 + (self.noise(matrix) if self.noise else 0.0)
        return np.allclose(now, self.checksums, rtol=1e-11, atol=slack, equal_nan=True)


@dataclass
class Source:
    """The data as it was fitted. Chunked data has no witness, and is trusted."""

    matrix: Matrix | None = field(default=None, metadata=UNSAVED)
    witness: Witness | None = field(default=None, metadata=UNSAVED)
    #: Set where only some rows of the matrix were fitted, with their weights.
    rows: Array | None = None
    weights: MaybeLazy | None = None

    def __call__(self) -> Matrix:
        """Return the data, or raise if it is gone or no longer the same."""
        matrix = self.matrix
        if matrix is None:
            raise ValueError(
                "This needs the fitted data, which a saved result does not hold. Fit again. "
                "A single table's result also takes data, in residuals(data) and diagnose(data)."
            )
        if self.witness and isinstance(matrix, InMemory) and not self.witness.recognises(matrix):
            raise ValueError(
                "This needs the fitted data, which has been changed in place since the "
                "fit. Fit again, or fit a copy of data that you mean to edit."
            )
        if self.rows is None:
            return matrix
        return matrix.take_rows(self.rows).with_weights(self.weights)


def checksum_units(deviation: Array, centre: Array | float) -> Array:
    """Return, for each variable, a unit in which edits show and rounding does not."""
    size = deviation + np.abs(centre) / SMALL_OFFSET
    return np.where(size > 0, size, 1.0)


@lru_cache(maxsize=16)
def arbitrary(length: int) -> Array:
    """Return fixed numbers from 1 to 2, with no pattern that an edit could follow."""
    numbers: Array = 1 + np.sqrt(np.arange(2.0, length + 2) * np.pi) * 997 % 1
    return numbers
