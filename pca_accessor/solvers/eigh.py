"""The largest eigenvalues of symmetric matrices, by the fastest exact solver for the size."""

import numpy as np
lazy from scipy.linalg import eigh

from pca_accessor.arrays import Array
from pca_accessor.matrix.threads import allowed_blas, single_threaded_blas
from pca_accessor.solvers.jacobi import jacobi_eigh

#: scipy has its own BLAS, whose threads gain nothing below this size while numpy's still spin.
_THREADED = 1700


def leading_eigh(matrices: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` largest eigenvalues of each matrix, and their vectors."""
    size = matrices.shape[-1]
    # LAPACK spends most of its time on a tiny matrix getting started.
    if size <= 4 and len(matrices) >= 40 * size**3 and (found := jacobi_eigh(matrices)):
        return found[0][:, :count], found[1][:, :, :count]
    if _subset_pays(size, count):
        pairs = [_subset(each, count) for each in matrices]
        values, vectors = (np.stack(part) for part in zip(*pairs, strict=True))
    else:
        values, vectors = np.linalg.eigh(matrices)
    return values[:, : -count - 1 : -1], vectors[:, :, : -count - 1 : -1]


def eigh_at_least(matrices: Array, count: int) -> tuple[Array, Array]:
    """Return `leading_eigh`, and the rest of the spectrum too where that costs nothing."""
    size = matrices.shape[-1]
    return leading_eigh(matrices, count if _subset_pays(size, count) else size)


def cheap_count(size: int) -> int:
    """Return how many eigenvalues can be had for a small part of the cost of all."""
    return size // 25 if size >= 250 else 0


def _subset_pays(size: int, count: int) -> bool:
    return size >= 64 and (6 if size >= _THREADED else 9) * count <= size


def _subset(matrix: Array, count: int) -> tuple[Array, Array]:
    size = len(matrix)
    with allowed_blas() if size >= _THREADED else single_threaded_blas:
        values, vectors = eigh(matrix, subset_by_index=(size - count, size - 1), check_finite=False)
    # LAPACK can come back with too few when the subset cuts through a tie.
    if len(values) < count:
        values, vectors = np.linalg.eigh(matrix)
    return values[-count:], vectors[:, -count:]
