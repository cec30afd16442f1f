"""The leading eigenvectors of b windows that share most of their rows, all at once.

The rows that any of them has give a start and a bound: no window's scatter exceeds theirs. A
Chebyshev filter (Zhou and Saad 2007) then damps all below that bound, in each window's own
block of m vectors (b, m, p). A window counts as solved only if its k eigenvalues lie above
the bound, which proves that none was missed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_accessor.arrays import EPSILON, Array
from pca_accessor.solvers.eigh import leading_eigh

#: The residual that is left, as a share of each eigenvalue.
_TOLERANCE = 1e-11
_MOST_ROUNDS = 12


@dataclass
class Overlapping:
    """Analysed covariance matrices M (Z'diag(mask)Z - s s') M + diag(added), never formed."""

    #: Z (n, p): weighted rows about a common origin, and which of them each window has (b, n).
    rows: Array
    mask: Array
    #: For each window (b, p): s, the correction for its mean; M, which includes the divisor.
    shift: Array
    multiplier: Array
    added: Array

    @cached_property
    def _parts(self) -> tuple[Array | None, Array, Array]:
        """The products of the rows that all share if that saves work, the others, their mask."""
        shared = self.mask.all(axis=0)
        if 2 * shared.sum() < self.rows.shape[1]:
            return None, self.rows, self.mask
        core = self.rows[shared]
        return core.T @ core, self.rows[~shared], self.mask[:, ~shared]

    def times(self, vectors: Array) -> Array:
        """Multiply each window's vectors by its matrix."""
        core, rows, mask = self._parts
        scaled = vectors * self.multiplier[:, None]
        flat = scaled.reshape(-1, scaled.shape[2])
        scores = (flat @ rows.T).reshape(*scaled.shape[:2], -1)
        scores *= mask[:, None]
        image = scores.reshape(len(flat), -1) @ rows
        if core is not None:
            image += flat @ core
        image = image.reshape(scaled.shape)
        image -= np.matvec(scaled, self.shift)[..., None] * self.shift[:, None]
        image *= self.multiplier[:, None]
        if self.added.any():
            image += vectors * self.added[:, None]
        return np.asarray(image)

    def envelope(self, count: int) -> tuple[Array, Array]:
        """Return leading eigenvalues and vectors (count, p) of a matrix above every window's."""
        largest = self.multiplier.max(axis=0)
        n, p = self.rows.shape
        core, rows, _ = self._parts
        if core is None and n < p:
            scaled = rows * largest
            (values,), (left,) = leading_eigh((scaled @ scaled.T)[None], count)
            return values, np.linalg.qr(scaled.T @ left)[0].T
        products = rows.T @ rows + (0.0 if core is None else core)
        (values,), (vectors,) = leading_eigh((products * np.outer(largest, largest))[None], count)
        return values, vectors.T


def solve_overlapping(
    windows: Overlapping, count: int, budget: float
) -> tuple[Array, Array, Array] | None:
    """Return eigenvalues (b, k), vectors (b, p, k), and which windows they are exact for.

    Returns None if that would take more than `budget` products of a vector for each window.
    """
    size = min(windows.rows.shape)
    values, start = windows.envelope(min(2 * count + 12, size))
    bounds = np.maximum(values, EPSILON * values[0])[:, None] + windows.added.max(axis=1)
    # A wider block costs more in each product, and needs fewer. The windows' own values are lower.
    widths = np.arange(count, len(values))
    gains = np.arccosh(np.maximum(1.6 * values[count - 1] / bounds[widths].max(axis=1) - 1, 1.0))
    degrees = np.ceil(np.log(0.2 / _TOLERANCE) / gains)
    if not len(widths) or not (costs := (widths + 2) * (degrees + 2)).min() <= budget:
        return None
    width, degree = widths[costs.argmin()], degrees[costs.argmin()]
    # In one round, the first vector must not grow so much that it swamps the others.
    safe = max(np.log(1e6) // np.log(1.2 * values[0] / values[count - 1]), 1)
    degree = int(np.ceil(degree / np.ceil(degree / safe)))
    vectors = np.broadcast_to(start[:width], (len(windows.mask), width, start.shape[1]))
    images = windows.times(vectors)
    for _ in range(_MOST_ROUNDS):
        vectors = np.linalg.qr(_filtered(windows.times, vectors, images, bounds[width], degree).mT)[
            0
        ].mT
        images = windows.times(vectors)
        found, turn = leading_eigh(images @ vectors.mT, width)
        vectors, images, wanted = turn.mT @ vectors, turn.mT @ images, found[:, :count]
        errors = np.linalg.norm(
            (images[:, :count] - wanted[..., None] * vectors[:, :count]) / found[:, :1, None],
            axis=2,
        )
        excess = (errors / (_TOLERANCE * wanted / found[:, :1] + 50 * EPSILON)).max(axis=1)
        proved = wanted[:, -1] > 1.01 * bounds[width]
        if not (worst := excess.max(where=proved, initial=0.0)) > 1:
            break
        degree = int(np.clip(np.ceil(np.log(worst) / gains[width - count]), 1, safe))
    return wanted, vectors[:, :count].mT, proved & (excess <= 1)


def _filtered(
    times: Callable[[Array], Array], vectors: Array, images: Array, bound: Array, degree: int
) -> Array:
    """Apply the Chebyshev polynomial that stays within 1 from 0 to each window's `bound`."""
    factor = (2 / bound)[:, None, None]
    before, now = vectors, factor * images - vectors
    for _ in range(degree - 1):
        after = times(now)
        after *= factor
        after -= now
        after *= 2
        after -= before
        before, now = now, after
    return np.asarray(now)
