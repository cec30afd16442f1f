"""The largest eigenvalues of symmetric matrices, by the fastest exact solver for the size.

Matrices (b, p, p) give falling values (b, k) and vectors (b, p, k), by LAPACK, by batched
Jacobi, or by ARPACK with a Cholesky factorization to prove that none was missed.
"""

from functools import partial
from typing import Any

import numpy as np
lazy from scipy.linalg import blas, eigh, lapack
lazy from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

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
        few = count <= cheap_count(size)
        pairs = [(few and _lanczos(each, count)) or _subset(each, count) for each in matrices]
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


# Two BLAS libraries take turns here, and the idle threads of one would slow the other.
@single_threaded_blas
def _lanczos(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """Return rising eigenvalues that are proved to be the largest, or else None."""
    size, trace = len(matrix), float(np.trace(matrix))
    if not trace > 0:
        return None
    # ARPACK's tolerance has an absolute floor, so it needs a matrix of unit size.
    rest = np.asfortranarray(matrix.T / -trace)
    multiply: Any = partial(blas.dsymv, -1.0, rest)
    operator = LinearOperator(rest.shape, multiply, dtype=float)
    start = np.random.default_rng(0).random(size) - 0.5
    basis, restarts = 2 * count + 20, size // (count + 20)
    try:
        values, vectors = eigsh(
            operator, count, which="LA", v0=start, ncv=basis, maxiter=restarts, tol=1e-14
        )
    except ArpackError:
        return None
    if not values[0] > 0:
        return None
    # Lanczos can miss a copy of a repeated eigenvalue. With the found ones taken out, the
    # last of them less the matrix is positive definite only if nothing larger is left.
    rest = blas.dsyrk(1.0, vectors * np.sqrt(values), beta=1.0, c=rest, overwrite_c=True)
    rest[np.diag_indices(size)] += values[0] * (1 + 1e-10)
    failed = lapack.dpotrf(rest, clean=False, overwrite_a=True)[1]
    return None if failed else (values * trace, vectors)
