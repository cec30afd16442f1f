"""Stepwise common principal components (Trendafilov 2010).

For g groups of p variables, the k vectors found are (p, k).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pca_accessor.arrays import EPSILON, Array, reciprocal
from pca_accessor.models.cpc.descent import Slope, minimise

MAX_STEPS = 20_000
_TOLERANCE = 1e-10


@dataclass
class Stepwise:
    """Covariance matrices S_i of any rank, with their degrees of freedom m_i."""

    #: The matrices themselves or, if `rooted`, F_i with S_i = F_i'F_i.
    factors: Sequence[Array]
    rooted: bool
    dof: Array
    deviations: Array

    def vectors(self, starts: Array, share: float | None) -> Array:
        """Find vectors one at a time, each maximising sum(m_i log b'S_i b).

        `starts` holds the pooled eigenvectors. The search ends early once `share` of
        the pooled variance is explained.
        """
        found, explained = np.zeros((len(starts), 0)), 0.0
        total = self.dof @ np.square(self.deviations).sum(axis=1)
        for start in starts.T:
            move = partial(_move, found)
            point = move(start, 0 * start)
            # A group without variance here would only add the logarithm of noise.
            dof = self.dof * (self._noise(point, self._products(point)[1]) < 1e-2)
            slope = partial(self._slope, dof * reciprocal(dof.sum()), found)
            best = minimise(slope, move, point, _TOLERANCE, MAX_STEPS)
            if not best.converged:
                raise ValueError(
                    f"Stepwise component {found.shape[1] + 1} did not converge. Ask "
                    "for fewer components, or pass standardize=True."
                )
            found = np.column_stack([found, best.point])
            explained += self.dof @ self._products(best.point)[1]
            if share is not None and explained >= share * total:
                break
        return found

    def covariances(self, vectors: Array) -> Array:
        """Return B'S_iB for each group."""
        images = [factor @ vectors for factor in self.factors]
        return np.stack([(each if self.rooted else vectors).T @ each for each in images])

    def _products(self, vector: Array) -> tuple[Array, Array]:
        """Return S_i b and b'S_i b."""
        images = [factor @ vector for factor in self.factors]
        if not self.rooted:
            return np.array(images), np.array(images) @ vector
        products = [each @ root for each, root in zip(images, self.factors, strict=True)]
        return np.array(products), np.array([each @ each for each in images])

    def _noise(self, vector: Array, variances: Array) -> Array:
        """Return the relative rounding of each group's variance along `vector`."""
        cancelled = (self.deviations @ np.abs(vector)) ** 2 / np.abs(variances)
        return np.asarray(8 * EPSILON * (np.sqrt(cancelled) if self.rooted else cancelled))

    def _slope(self, shares: Array, found: Array, vector: Array) -> Slope:
        images, variances = self._products(vector)
        pull = (shares * reciprocal(variances)) @ images
        # Earlier, larger components leave their rounding in what is projected away.
        noise = EPSILON * np.linalg.norm(pull)
        for _ in range(2):
            pull -= found @ (pull @ found) + vector * (pull @ vector)
        counted = shares > 0
        noise += self._noise(vector, variances)[counted].max(initial=0.0)
        value = -float(shares[counted] @ np.log(variances[counted])) / 2
        return Slope(value, -pull, 1.0, noise)


def _move(found: Array, vector: Array, step: Array) -> Array:
    moved = vector + step
    for _ in range(2):
        moved -= found @ (moved @ found)
    moved /= np.linalg.norm(moved)
    return moved
