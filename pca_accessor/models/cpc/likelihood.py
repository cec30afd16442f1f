"""Maximum-likelihood models for several covariance matrices (Flury 1988).

For g groups, the roots are (g, p, p) and a basis is (p, p). The likelihood is maximised over
the angles between the basis vectors, all at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

import numpy as np

from pca_accessor.arrays import EPSILON, Array, diagonal, outer
from pca_accessor.models.cpc.descent import Minimum, Slope, minimise

MAX_STEPS = 20_000
_TOLERANCE = 1e-9
#: Starts that are only being compared stop here; the best one then goes on.
_ROUGH_TOLERANCE = 1e-4
_STARTS = 8


@dataclass
class Covariances:
    """Full-rank matrices S_i = F_i'F_i, with their degrees of freedom m_i.

    Working on the triangular roots F_i keeps the digits of the small components.
    """

    roots: Array
    dof: Array

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(self.dof / self.dof.sum())

    @cached_property
    def _deviations(self) -> Array:
        return np.asarray(np.sqrt(np.einsum("gij,gij->gj", self.roots, self.roots)))

    @cached_property
    def _log_det(self) -> float:
        return 2 * float(self._shares @ np.log(np.abs(diagonal(self.roots))).sum(axis=1))

    @cached_property
    def _stacked(self) -> Array:
        """A root of the pooled matrix."""
        weighted: Array = self.roots * np.sqrt(self._shares)[:, None, None]
        return weighted.reshape(-1, self.size)

    @cached_property
    def _pooled_root(self) -> Array:
        return np.asarray(np.linalg.qr(self._stacked, mode="r"))

    @property
    def size(self) -> int:
        """The number of variables."""
        return int(self.roots.shape[-1])

    def in_basis(self, basis: Array) -> Array:
        """Return B'S_iB for each group."""
        turned = (self.roots.reshape(-1, self.size) @ basis).reshape(self.roots.shape)
        return np.asarray(turned.mT @ turned)

    def statistic(self, value: float) -> float:
        """Turn a model's mean log determinant into its likelihood-ratio statistic."""
        return max(float(self.dof.sum()) * (value - self._log_det), 0.0)

    def equal(self) -> float:
        """Return the mean log determinant when all matrices are equal."""
        return 2 * float(np.log(np.abs(np.diag(self._pooled_root))).sum())

    def proportional(self) -> float:
        """Return the mean log determinant when the matrices are proportional."""
        whitened = self.roots @ np.linalg.inv(self._pooled_root)
        matrices = whitened.mT @ whitened
        factors = diagonal(matrices).mean(axis=1)
        for _ in range(MAX_STEPS):
            shape = np.tensordot(self._shares / factors, matrices, 1)
            last = factors
            factors = np.tensordot(matrices, np.linalg.inv(shape)) / self.size
            if np.abs(factors / last - 1).max() < _TOLERANCE:
                sizes = self.size * self._shares @ np.log(factors)
                return self.equal() + float(np.linalg.slogdet(shape)[1] + sizes)
        raise _not_converged("proportional")

    def common(self) -> Minimum:
        """Find the basis that diagonalises all matrices best."""
        p = self.size
        best = self._best([np.linalg.eigh(self._stacked.T @ self._stacked)[1]], p)
        # Only a model that fits badly has local minima.
        df = (len(self.dof) - 1) * p * (p - 1) / 2
        small_sample = self.dof.min() / max(self.dof.min() - 2 * p / 3, 1)
        if self.statistic(best.value) > small_sample * (df + 2 * np.sqrt(2 * df)):
            largest = self.roots[np.argsort(-self.dof, kind="stable")[:_STARTS]]
            best = self._best([best.point, *np.linalg.svd(largest)[2].mT], p)
        return best

    def partial(self, basis: Array, n_common: int) -> Minimum:
        """Find the best `n_common` common vectors, from the full model's `basis`."""
        ranked = islice(self._subsets(basis), self.size - 1 - n_common, None)
        return self._best(next(ranked), n_common)

    def partials(self, full: Minimum) -> Iterator[Minimum]:
        """Yield the partial models with p - 2, ..., 1 common vectors."""
        above = full
        ranked = islice(self._subsets(full.point), 1, None)
        for n_common, starts in zip(range(self.size - 2, 0, -1), ranked, strict=False):
            found = self._best(starts, n_common)
            # A model contains the one above it, so it can never fit worse.
            if found.value > above.value:
                found = self._best([above.point], n_common)
            yield (above := found)

    def _subsets(self, basis: Array) -> Iterator[list[Array]]:
        """Yield, for p - 1, ..., 1 common vectors, the most promising column orders.

        A beam search that frees one vector at a time. Up to twelve variables the
        beam holds every subset.
        """
        p = self.size
        turned = self.roots @ basis
        lengths = np.linalg.norm(turned, axis=1, keepdims=True)
        inverse = np.linalg.inv(turned / lengths)
        precisions = inverse @ inverse.mT
        beam: dict[tuple[int, ...], float] = {tuple(range(p)): 0.0}
        for _ in range(p - 1):
            smaller = {}
            for subset, value in beam.items():
                block = precisions[:, subset][:, :, subset]
                gains = self._shares @ np.log(np.abs(diagonal(np.linalg.inv(block))))
                for i, gain in enumerate(gains.tolist()):
                    smaller[subset[:i] + subset[i + 1 :]] = value + gain
            ranked = sorted(smaller, key=smaller.__getitem__)[: 924 if p <= 12 else 16]
            beam = {subset: smaller[subset] for subset in ranked}
            yield [
                basis[:, [*subset, *sorted(set(range(p)) - set(subset))]]
                for subset in ranked[: _STARTS if p > 8 else 2 * _STARTS]
            ]

    def _best(self, starts: list[Array], n_common: int) -> Minimum:
        descend = partial(minimise, partial(self._slope, n_common), _turn)
        start = starts[0]
        if len(starts) > 1:
            steps = int(np.clip(80_000 // self.size**2, 30, 200))
            trials = [descend(basis, _ROUGH_TOLERANCE, steps) for basis in starts]
            start = min(trials, key=lambda trial: trial.value).point
        best = descend(start, _TOLERANCE, MAX_STEPS)
        if not best.converged:
            raise _not_converged("common principal components")
        return best

    def _slope(self, n_common: int, basis: Array) -> Slope:
        """Differentiate the mean log determinant by the angles between the vectors."""
        p, shares, free = self.size, self._shares, slice(n_common, None)
        matrices = self.in_basis(basis)
        variances = diagonal(matrices).copy()
        inverses = 1 / variances
        logs = np.log(variances).sum(axis=1)
        pull = ((inverses.T * shares)[:, None, :] @ matrices.swapaxes(0, 1))[:, 0].T
        if n_common < p:
            unit = np.sqrt(inverses[:, free])
            scale = outer(unit, unit)
            correlations = matrices[:, free, free] * scale
            precisions = np.linalg.inv(correlations) * scale
            logs += np.linalg.slogdet(correlations)[1]
            pull[:, free] = np.tensordot(shares, matrices[..., free] @ precisions, 1)
            inverses[:, free] = diagonal(precisions)
        pull[free, free] = 0.0
        ratios = (variances.T * shares) @ inverses
        # Between tied components the model's curvature vanishes, but not the data's.
        curvature = np.maximum(ratios + ratios.T - 2, 1 / self.dof.sum())
        noise = 8 * EPSILON * (self._deviations @ np.abs(basis) / np.sqrt(variances)).max()
        return Slope(float(shares @ logs), pull - pull.T, curvature, noise)


def _turn(basis: Array, angles: Array) -> Array:
    """Rotate by the antisymmetric `angles`, through the Cayley transform unless they are small."""
    if np.vdot(angles, angles) < EPSILON ** (1 / 3):
        # This series is orthogonal up to the sixth power of the angles.
        change = angles + angles @ (angles / 2 + angles @ angles / 8)
    else:
        change = np.linalg.solve(np.eye(len(basis)) - angles / 2, angles)
    return np.asarray(basis + basis @ change)


def _not_converged(model: str) -> ValueError:
    return ValueError(
        f"The {model} model did not converge in {MAX_STEPS:,} steps. The groups' "
        "covariance matrices may be nearly singular: drop redundant variables, pass "
        "standardize=True, or use fit_common(method='stepwise')."
    )
