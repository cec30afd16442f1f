"""The whole spectrum of a fit that kept only some components, found on first use."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pca_accessor.arrays import Array, outer, reciprocal
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.matrix.source import Source
from pca_accessor.model import Model
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.options import Options
from pca_accessor.prepare.steps import Step, prepared
from pca_accessor.scatter.moments import Moments
from pca_accessor.solvers.covariance import solve_covariance

#: The eigenvalues of this many variables take a few milliseconds.
_QUICK = 300


@dataclass
class Spectra:
    """All components of the analysed matrix, and of the correlation matrix."""

    model: Model
    options: Options
    source: Source
    steps: Sequence[Step] = ()
    moments: Moments | None = None
    known_analysed: Model | None = None
    known_correlations: Model | None = None
    #: What inference has learnt from the rows, by name. A saved file keeps it.
    measured: dict[str, Array] = field(default_factory=dict)
    #: The rows as a loaded result's scores give them, where those hold all of the data.
    stand_in: Matrix | None = None

    def data(self) -> Matrix:
        """Return the fitted data, after its preparation steps."""
        return prepared(self.steps, self.source())

    def leading(self, count: int) -> Model:
        """Return at least `count` components if the data has them, and all if they are few."""
        if self.n_variables <= _QUICK or self._is_complete(self.model):
            return self.analysed(vectors=True)
        return self._fit(replace(self.options, at_most=True), True, count)

    def analysed(self, vectors: bool = False) -> Model:
        """Return the fit with all components. Wide data has `vectors` on request."""
        if self._is_complete(self.model):
            return self.model
        if not self._suffices(self.known_analysed, vectors):
            self.known_analysed = self._fit(self.options, vectors)
        assert self.known_analysed is not None
        return self.known_analysed

    def correlations(self, vectors: bool = False) -> Model:
        """Return all components of the unit-variance variables that carry weight."""
        options = self.options
        if options.is_plain_correlation:
            return self.analysed(vectors)
        if not self._suffices(self.known_correlations, vectors):
            weights = None
            if options.variable_weights is not None:
                weights = 1.0 * (self.model.multiplier > 0)
            changed = replace(
                options,
                standardize=True,
                variable_weights=weights,
                balance=None,
                pareto=False,
                levels=None,
            )
            self.known_correlations = self._fit(changed, vectors)
        assert self.known_correlations is not None
        return self.known_correlations

    def whitener(self) -> Array:
        """Return the matrix that takes centred rows to unit variance in all directions."""
        unit = self.correlations(vectors=True)
        if (unit.values < 0).any():
            raise ValueError(
                "The pairwise matrix has a negative eigenvalue, so Mahalanobis distances do "
                "not exist. Use outliers(), or fit with missing='listwise' or 'impute'."
            )
        return np.asarray(unit.projection * reciprocal(unit.score_deviations))

    @property
    def rank(self) -> int:
        """The number of components with a positive variance."""
        whole = self.model if self._is_complete(self.model) else self.correlations()
        return int(np.count_nonzero(whole.values > 0))

    @property
    def n_variables(self) -> int:
        """The number of variables that take part."""
        return int(self.model.active.sum())

    @property
    def values(self) -> Array:
        """One eigenvalue for each variable that takes part."""
        values = self.analysed().values
        return np.pad(values, (0, self.n_variables - len(values)))

    def known_values(self, insist: bool = False) -> Array:
        """Return all eigenvalues if they are at hand or `insist`ed on, and else the kept ones."""
        model, moments = self.model, self.moments
        covariance = None if moments is None else moments.covariance
        if self.known_analysed is None and covariance is not None and len(covariance) <= _QUICK:
            analysed = covariance * outer(model.multiplier, model.multiplier)
            return np.linalg.eigvalsh(analysed[model.active][:, model.active])[::-1]
        if insist:
            return self.values
        return (self.known_analysed or model).values

    @property
    def max_rank(self) -> int:
        """The number of components that so many rows can have."""
        return int(self.options.scatter.max_rank(self.model.n_obs))

    def _is_complete(self, model: Model) -> bool:
        return bool(model.count == min(self.options.dimensions(model.active), self.max_rank))

    @staticmethod
    def _suffices(known: Model | None, vectors: bool) -> bool:
        return known is not None and (not vectors or known.vectors.size > 0)

    def _fit(self, options: Options, vectors: bool, count: int | None = None) -> Model:
        options = options.for_prepared(n_components=count)
        if self.moments is not None and self.moments.covariance is not None:
            with np.errstate(all="ignore"):
                return solve_covariance(self.moments, options, self._active_data).model
        return estimate_prepared(self._active_data(), options, vectors).model

    def _active_data(self) -> Matrix:
        return self.data().blanked(~self.model.active)
