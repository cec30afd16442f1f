"""The route for sparse columns (n, p), which are centred only implicitly.

Their products with each other are formed if that is cheap, or if many components are wanted.
Otherwise Lanczos multiplies one vector at a time, which suits sparse storage best.
"""

from functools import partial
from typing import Any

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from pca_accessor.arrays import Array
from pca_accessor.matrix.memory import require_memory
from pca_accessor.matrix.sparse import Band, Sparse
from pca_accessor.matrix.threads import own_threads
from pca_accessor.model import Fit
from pca_accessor.options import Options
from pca_accessor.prepare.screening import Screening
from pca_accessor.scatter.centred import Centred
from pca_accessor.scatter.sums import DiagonalSums, Sums
from pca_accessor.solvers.covariance import solve_covariance
from pca_accessor.solvers.krylov import fit_from_vectors


def solve_sparse(matrix: Sparse, options: Options) -> Fit | None:
    """Return the exact components, or None if a route through dense blocks is needed."""
    (n, p), count = matrix.shape, options.count
    if not matrix.is_ordinary:
        return None
    weights = np.ones(n) if matrix.weights is None else matrix.weights
    if count is None or p <= max(200, 6 * count):
        if p > max(n, 200):
            return None
        moments = options.scatter.moments(_sums(matrix, weights, Sums))
        return solve_covariance(moments, options, lambda: matrix)
    with own_threads():
        moments = options.scatter.moments(_sums(matrix, weights, DiagonalSums))
        screened = Screening.of(moments, options, lambda: matrix)
        count = screened.count(moments, options)
        data = Centred(matrix, moments, screened.active, screened.multiplier, None, options.center)
        found = _lanczos(matrix, weights / moments.divisor, data, count)
        return found and fit_from_vectors(data, 0, *found, options)


def _sums(matrix: Sparse, weights: Array, kind: type[Sums]) -> Sums:
    p, count = matrix.shape[1], np.asarray(np.count_nonzero(weights))

    def products(band: Band) -> Array:
        own = weights[band.rows]
        if kind is Sums:
            return np.asarray((band.transposed @ (sparse.diags_array(own) @ band.stored)).toarray())
        return np.asarray(band.transposed.power(2) @ own)

    if kind is Sums:
        require_memory(
            8 * p * p, f"The {p:,} x {p:,} covariance matrix", "Ask for a few components."
        )
    totals = np.asarray(weights.sum()), np.asarray(weights @ weights)
    first = matrix.summed(lambda band: band.transposed @ weights[band.rows])
    return kind(matrix.origin, count, np.zeros(p), count, *totals, first, matrix.summed(products))


def _lanczos(
    matrix: Sparse, shares: Array, data: Centred, count: int
) -> tuple[Array, Array] | None:
    """Return the leading eigenpairs, or None where one of several equal ones was missed."""
    total, p = data.variances.sum(), matrix.shape[1]
    # ARPACK's tolerance has an absolute floor, so it needs a matrix of unit size.
    scale, offset = data.multiplier / np.sqrt(total), data.moments.centre - matrix.origin

    def multiply(found: Array, vector: Array) -> Array:
        vector = (vector - found @ (vector @ found)) * scale
        shift = offset @ vector

        def through(band: Band) -> Array:
            scores = (band.stored @ vector - shift) * shares[band.rows]
            return np.asarray(band.transposed @ scores - offset * scores.sum())

        return np.asarray(matrix.summed(through) * scale)

    def leading(wanted: int, found: Array, tolerance: float) -> tuple[Array, Array]:
        deflated: Any = partial(multiply, found)
        operator = LinearOperator((p, p), deflated, dtype=float)
        start = np.random.default_rng(wanted + found.size).random(p) - 0.5
        basis = min(p, 2 * wanted + 12)
        values, vectors = eigsh(operator, wanted, which="LA", v0=start, ncv=basis, tol=tolerance)
        return values[::-1], vectors[:, ::-1]

    try:
        values, vectors = leading(count, np.empty((p, 0)), 1e-9)
        # Exactly tied components lie wholly on columns that mirror each other.
        marks = multiply(np.empty((p, 0)), np.ones(p)) + np.pi * data.variances / total
        order = np.argsort(marks)
        close = np.diff(marks[order]) <= 1e-12 * np.abs(marks).max()
        alike = order[np.append(close, False) | np.append(False, close)]
        mirrored = (np.square(vectors[alike]).sum(axis=0) > 0.99).any()
        if mirrored and leading(1, vectors, 1e-3)[0][0] > values[-1] * (1 + 1e-9):
            return None
    except ArpackError:
        return None
    return values * total, vectors
