"""Stepwise common principal components (Trendafilov 2010)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pca_accessor.blocks.arrays import Array, reciprocal
from pca_accessor.linalg.descent import Slope, minimise

MAX_STEPS = 20_000


def stepwise_vectors(
    multiply: Callable[[Array], Array],
    dof: Array,
    totals: Array,
    starts: Array,
    share: float | None,
) -> Array:
    """Find vectors one at a time, each maximising sum(m_i log b'S_i b).

    `multiply` gives S_i b for all groups. `starts` holds the pooled eigenvectors.
    The search ends early once `share` of the groups' `totals` is explained.
    """
    found, left = np.zeros((len(starts), 0)), totals
    for start in starts.T:
        # A group with no variance left would only add the logarithm of noise.
        shares = dof * (left > 1e-13 * totals) / dof.sum()
        evaluate = partial(_slope, multiply, shares, found)
        move = partial(_move, found)
        best = minimise(evaluate, move, move(start, 0 * start), 1e-10, MAX_STEPS)
        # Rounding can stop the last digits of a component far below the first.
        if not best.converged and not minimise(evaluate, move, best.point, 1e-6, 1)[2]:
            raise ValueError(
                f"Stepwise component {found.shape[1] + 1} did not converge. Ask for "
                "fewer components, or pass standardize=True."
            )
        found = np.column_stack([found, best.point])
        left = left - multiply(best.point) @ best.point
        if share is not None and dof @ left <= (1 - share) * (dof @ totals):
            break
    return found


def _slope(
    multiply: Callable[[Array], Array], shares: Array, found: Array, vector: Array
) -> Slope:
    images = multiply(vector)
    variances = images @ vector
    varies = variances > 0
    pull = (shares * reciprocal(variances)) @ images
    pull -= found @ (pull @ found) + vector * (pull @ vector)
    return Slope(-float(shares[varies] @ np.log(variances[varies])) / 2, -pull, 1.0)


def _move(found: Array, vector: Array, step: Array) -> Array:
    moved = vector + step
    for _ in range(2):
        moved -= found @ (moved @ found)
    moved /= np.linalg.norm(moved)
    return moved
