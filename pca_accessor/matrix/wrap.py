"""Choosing the kind of matrix for an array, without importing dask for numpy."""

import numpy as np

from pca_accessor.arrays import MaybeLazy
from pca_accessor.matrix.blocks import InMemory, Matrix
lazy from pca_accessor.matrix.chunked import Chunked


def matrix_of(values: MaybeLazy) -> Matrix:
    """Wrap a two-dimensional numpy or dask array."""
    if isinstance(values, np.ndarray):
        return InMemory([values])
    return Chunked(values)
