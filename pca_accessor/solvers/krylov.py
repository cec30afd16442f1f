"""The route for a few components when rows and variables are both many.

Each pass multiplies a block of vectors by A'A or AA', whichever is smaller, for the centred
(n, p) data A. Block Lanczos with thick restarts (Wu and Simon 2000) finds the eigenvectors
from these products alone, or gives up, so that a direct route takes over.
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pca_accessor.arrays import Array
from pca_accessor.matrix.threads import own_threads
from pca_accessor.model import Fit
from pca_accessor.options import Options
from pca_accessor.scatter.centred import Centred
from pca_accessor.solvers.covariance import model_of, precision_of
from pca_accessor.solvers.gram import model_from_rows
from pca_accessor.solvers.refine import TRUSTED, trusted_above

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
    gaps: Array = np.minimum(steps[:-1], steps[1:])
    gaps = gaps.clip(_SMALLEST_GAP * values)
    return np.asarray(_TOLERANCE * gaps[:width])


def _orthonormal(block: Array, basis: Array) -> Array:
    """Return orthonormal rows that span `block` and are orthogonal to `basis`."""
    # Twice, as normalising a nearly dependent row magnifies what is left of the basis.
    for _ in range(2):
        block = block - (block @ basis.T) @ basis
        block = np.linalg.qr(block.T)[0].T
    return block


def solve_iteratively(data: Centred, count: int, options: Options, passes: int) -> Fit | None:
    """Return the exact leading components, or None if a direct route is needed."""
    n, p = data.matrix.shape
    axis = data.matrix.best_axis if data.added is None else 0
    size = n if axis else p
    max_basis = min(size // 2, min(max(n * p // 24, 2**18), 2**25) // size, 24 * block_size(count))
    # A direction can be orthogonal to a fixed start, but hardly to one that it has a part in.
    seed = zlib.crc32(np.frexp(data.moments.variance)[0].astype(np.float32).tobytes())
    with own_threads():
        found = leading_eigenpairs(
            partial(data.square_times, axis), size, count, passes, max_basis, seed
        )
        if found is None:
            return None
        return fit_from_vectors(data, axis, found[0], found[1].T, options)


def fit_from_vectors(
    data: Centred, axis: int, values: Array, vectors: Array, options: Options
) -> Fit | None:
    """Build a fit from eigenvectors of A'A (axis 0) or AA', unless the last has lost digits."""
    if values[-1] <= trusted_above(values[0], data.variances, precision_of(data.moments, options)):
        return None
    if axis:
        return Fit(model_from_rows(data, values, vectors, options)[0], data.moments)
    vectors = np.where(data.variances[:, None] > 0, vectors, 0.0)
    model = model_of(data.moments, data.active, data.multiplier, values, vectors)
    if options.has_zero_variable_weights:
        raw = replace(data, multiplier=1.0 * data.active, added=None)
        model.slopes = raw.square_times(0, model.projection.T).T / values
    return Fit(model, data.moments)
