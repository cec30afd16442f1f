"""A few leading eigenvalues of a large matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from pca_accessor.arrays import Array
from pca_accessor.solvers.refine import TRUSTED

#: A residual of this share of the gap bounds the error of the eigenvector by it.
_TOLERANCE = 5e-7
#: Closer eigenvalues count as tied. Their values still get nine digits.
_SMALLEST_GAP = 1e-3
#: With this many passes to spend, the iteration never gives up early.
PATIENT = 300


def block_size(count: int) -> int:
    """Return how many vectors to multiply at a time to find `count`."""
    return 4 * -(-(count + 2 + count // 8) // 4)


def leading_eigenpairs(
    multiply: Callable[[Array], Array],
    size: int,
    count: int,
    max_passes: int,
    max_basis: int,
    seed: int,
) -> tuple[Array, Array] | None:
    """Run block Krylov with thick restarts, on vectors held as rows.

    Returns None, never an approximation, once more than `max_passes` further products seem
    to be needed, or if the wanted eigenvalues are too small to be resolved this way.
    """
    width = block_size(count)
    basis = np.empty((max(max_basis, 4 * width), size))
    images = np.empty_like(basis)
    projected = np.empty((len(basis), len(basis)))
    block = np.random.default_rng(seed).random((width, size)) - 0.5
    used, remaining = 0, []
    for done in range(max_passes if max_passes >= PATIENT else 2 * max_passes):
        new = slice(used, used + len(block))
        basis[new] = _orthonormal(block, basis[:used])
        images[new] = multiply(basis[new])
        used = new.stop
        projected[new, :used] = images[new] @ basis[:used].T
        values, mix = np.linalg.eigh(projected[:used, :used], UPLO="L")
        values, mix = values[::-1], np.ascontiguousarray(mix.T[::-1])
        if done >= 2 and values[count - 1] <= TRUSTED * values[0]:
            return None
        vectors = mix[:width] @ basis[:used]
        residuals = mix[:width] @ images[:used] - values[:width, None] * vectors
        errors = np.linalg.norm(residuals, axis=1)
        settled = errors <= _tolerances(values[: width + 1], width)
        if settled[:count].all():
            return values[:count], vectors[:count]
        # Give up early where the gap, or the pace of the last passes, promises too little.
        remaining.append(np.log((errors / values[:width])[:count].max() / (_TOLERANCE / 10)))
        pace = np.arccosh(2 * values[count - 1] / abs(values[width - 1]) - 1) if done else np.inf
        if done >= 3:
            pace = (remaining[-3] - remaining[-1]) / 2
        if max_passes < PATIENT and remaining[-1] > pace * (max_passes - done / 2):
            return None
        block = residuals[~settled]
        if used + len(block) > len(basis):
            keep = len(basis) // 2
            basis[:keep] = mix[:keep] @ basis[:used]
            images[:keep] = mix[:keep] @ images[:used]
            projected[:keep, :keep] = np.diag(values[:keep])
            used = keep
    return None


def _tolerances(values: Array, width: int) -> Array:
    steps = -np.diff(values, prepend=np.inf, append=values[-1])
    gaps = np.maximum(np.minimum(steps[:-1], steps[1:]), _SMALLEST_GAP * values)
    tolerances: Array = _TOLERANCE * gaps[:width]
    return tolerances


def _orthonormal(block: Array, basis: Array) -> Array:
    """Return orthonormal rows that span `block` and are orthogonal to `basis`."""
    # Twice, as normalising a nearly dependent row magnifies what is left of the basis.
    for _ in range(2):
        block = block - (block @ basis.T) @ basis
        block = np.linalg.qr(block.T)[0].T
    return block
