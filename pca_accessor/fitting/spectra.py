"""The whole spectrum of a fit that kept only some components, found on first use."""

from dataclasses import dataclass, field, replace

import numpy as np

from pca_accessor.blocks.arrays import UNSAVED, Array, outer, reciprocal
from pca_accessor.blocks.matrix import Matrix
from pca_accessor.fitting.impute import Imputer
from pca_accessor.fitting.model import Model
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.single import fit_moments, fit_once
from pca_accessor.fitting.source import Source
from pca_accessor.linalg.moments import Moments

#: The eigenvalues of this many variables take a few milliseconds.
_QUICK = 300


@dataclass
class Spectra:
    """All components of the analysed matrix, and of the correlation matrix."""

    model: Model
    options: Options
    source: Source
    imputer: Imputer | None = None
    moments: Moments | None = field(default=None, metadata=UNSAVED)
    known_analysed: Model | None = None
    known_unit: Model | None = None

    def data(self) -> Matrix:
        """Return the fitted data, with its gaps filled if they were imputed."""
        return self.imputer.fill(self.source()) if self.imputer else self.source()

    def analysed(self, vectors: bool = False) -> Model:
        """Return the fit with all components. Wide data has `vectors` on request."""
        if self._is_complete(self.model):
            return self.model
        if not self._suffices(self.known_analysed, vectors):
            self.known_analysed = self._fit(self.options, vectors)
        assert self.known_analysed is not None
        return self.known_analysed

    def unit(self, vectors: bool = False) -> Model:
        """Return all components of the unit-variance variables that carry weight."""
        options = self.options
        if options.standardize and options.variable_weights is options.balance is None:
            return self.analysed(vectors)
        if not self._suffices(self.known_unit, vectors):
            weights = None
            if options.variable_weights is not None:
                weights = 1.0 * (self.model.multiplier > 0)
            changed = replace(options, standardize=True, variable_weights=weights, balance=None)
            self.known_unit = self._fit(changed, vectors)
        assert self.known_unit is not None
        return self.known_unit

    def whitener(self) -> Array:
        """Return the matrix that takes centred rows to unit variance in all directions."""
        unit = self.unit(vectors=True)
        if (unit.values < 0).any():
            raise ValueError(
                "The pairwise matrix has a negative eigenvalue, so Mahalanobis distances do "
                "not exist. Use outliers(), or fit with missing='listwise' or 'impute'."
            )
        return np.asarray(unit.projection * reciprocal(unit.score_deviations))

    @property
    def rank(self) -> int:
        """The number of components with a positive variance."""
        whole = self.model if self._is_complete(self.model) else self.unit()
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

    def after(self, count: int) -> float:
        """Return the eigenvalue after the first `count` if it is at hand, else NaN."""
        model, moments = self.model, self.moments
        values = (self.known_analysed or model).values
        covariance = None if moments is None else moments.covariance
        if count >= len(values) and covariance is not None and len(covariance) <= _QUICK:
            analysed = covariance * outer(model.multiplier, model.multiplier)
            values = np.linalg.eigvalsh(analysed[model.active][:, model.active])[::-1]
        return float(values[count]) if count < len(values) else np.nan

    @staticmethod
    def _is_complete(model: Model) -> bool:
        return bool(model.count == min(model.active.sum(), model.n_obs - 1))

    @staticmethod
    def _suffices(known: Model | None, vectors: bool) -> bool:
        return known is not None and (not vectors or known.vectors.size > 0)

    def _fit(self, options: Options, vectors: bool) -> Model:
        missing = "listwise" if options.missing == "impute" else options.missing
        options = replace(options, n_components=None, missing=missing)
        if self.moments is not None and self.moments.covariance is not None:
            with np.errstate(all="ignore"):
                return fit_moments(self.moments, options, self._active_data).model
        return fit_once(self._active_data(), options, vectors).model

    def _active_data(self) -> Matrix:
        return self.data().blanked(~self.model.active)
