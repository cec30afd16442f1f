"""Eigenvalues of very many tiny matrices, by plane rotations of all of them at once.

This is the cyclic Jacobi method (Golub and Van Loan, section 8.5), on matrices (b, p, p).
"""

from itertools import combinations

import numpy as np

from pca_accessor.arrays import EPSILON, Array

#: Convergence is quadratic, and takes about five.
_MAX_SWEEPS = 30
#: Gives a pair that is tied and uncorrelated the angle zero, where it would be 0 / 0.
_TINY = 1e-150


def jacobi_eigh(matrices: Array) -> tuple[Array, Array] | None:
    """Return falling eigenvalues and their vectors, or None without convergence."""
    size = matrices.shape[-1]
    # Each entry is one long array over the batch. The vectors turn along with the rows.
    work = np.zeros((size, 2 * size, len(matrices)))
    entries, vectors, across = work[:, :size], work[:, size:], np.arange(size)
    entries[:] = matrices.T
    # On this scale squares neither overflow nor, where they matter, underflow.
    unit = np.abs(entries).max(axis=(0, 1), initial=np.finfo(float).tiny)
    entries /= unit
    vectors[across, across] = 1.0
    pairs = list(combinations(range(size), 2))
    for _ in range(_MAX_SWEEPS):
        for i, j in pairs:
            _rotate(work, i, j)
        if all(np.abs(entries[i, j]).max() <= EPSILON / 4 for i, j in pairs):
            values = entries[across, across]
            if (values[:-1] >= values[1:]).all():
                return (values * unit).T, vectors.T
    return None


def _rotate(work: Array, i: int, j: int) -> None:
    """Make entry (i, j) zero, by the rotation that puts the larger variance first."""
    first, second, cross = work[i, i], work[j, j], work[i, j]
    half = (first - second) / 2
    square = cross * cross
    reach = np.abs(half) + np.sqrt(half * half + square) + _TINY
    shift = square / reach
    larger, smaller = np.maximum(first, second) + shift, np.minimum(first, second) - shift
    length = np.sqrt(reach * reach + square)
    cos, sin = reach / length, cross / length
    if (swapped := half < 0).any():
        cos, sin = np.where(swapped, sin, cos), np.where(swapped, cos, sin)
    upper, lower = work[i], work[j]
    taken = upper * sin
    upper *= cos
    upper += lower * sin
    lower *= cos
    lower -= taken
    upper[i], upper[j], lower[i], lower[j] = larger, 0.0, 0.0, smaller
    work[:, i], work[:, j] = upper[: len(work)], lower[: len(work)]
