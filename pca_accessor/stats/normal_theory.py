"""The textbook's intervals and standard errors for one table, from its eigenvalues alone."""

from dataclasses import dataclass

import numpy as np

from pca_accessor.arrays import Array, reciprocal
from pca_accessor.errors import warn
from pca_accessor.model import Model
from pca_accessor.models.pca import TableFit
from pca_accessor.stats import adequacy, sampling


@dataclass
class NormalTheory:
    """Large-sample theory for independent, normal rows."""

    fit: TableFit

    def check(self) -> None:
        """Raise where the theory cannot hold, and warn where the scores show that it does not."""
        if not self.fit.options.center:
            raise ValueError("Normal theory is for centred fits. Use method='sandwich'.")
        if self.fit.imputed:
            raise ValueError(
                "Normal theory would take imputed values for observed ones. Use intervals with "
                "method='sandwich' or 'bootstrap', or fit with missing='listwise' or 'pairwise'."
            )
        if self.fit.scores.shape[0]:
            weight, second, fourth = self.fit.score_powers
            varies = second > 0
            excess = weight[varies] * fourth[varies] / second[varies] ** 2 - 3
            if varies.any() and adequacy.has_heavy_tails(excess, self._m + 1):
                warn(
                    "The scores have heavier tails than normal data, so intervals are too narrow "
                    "and p-values too small. Fit the rows, and use method='sandwich'."
                )

    def eigenvalue_bounds(self, confidence_level: float) -> tuple[Array, Array]:
        """Return intervals that are symmetric on the log scale."""
        self._require_fixed_weights()
        values = self.fit.model.values
        relative = np.full(len(values), 2.0)
        if self.fit.options.standardize:
            variances = self._eigenvalue_covariance(self.fit.model).diagonal()
            relative = np.maximum(variances, 0.0) * reciprocal(values) ** 2
        relative[values < 0] = np.nan
        factor = np.exp(sampling.normal_quantile(confidence_level) * np.sqrt(relative / self._m))
        return values / factor, values * factor

    def proportion_bounds(self, confidence_level: float) -> tuple[Array, Array]:
        """Return symmetric intervals for the cumulative proportions."""
        self._require_fixed_weights()
        shares = self.fit.model.ratio.cumsum()
        errors = np.sqrt(self.proportion_variances(len(shares)))
        half = sampling.normal_quantile(confidence_level) * errors
        return np.clip(shares - half, 0, 1), np.clip(shares + half, 0, 1)

    def proportion_variances(self, count: int) -> Array:
        """Return the variances of the first `count` cumulative proportions."""
        model, spectra = self.fit.model, self.fit.spectra
        total = float(model.total)
        if not self.fit.options.standardize:
            return (
                sampling.covariance_proportion_variances(spectra.values / total)[:count] / self._m
            )
        model = model if count <= model.count else spectra.analysed(True)
        covariance = self._eigenvalue_covariance(model.keep(count))
        return sampling.fixed_total_proportion_variances(covariance, total) / self._m

    def loading_errors(self) -> Array:
        """Return the standard errors (p, k) of a covariance fit's vectors."""
        vectors, mixing = self._mixing()
        return np.asarray(np.sqrt(vectors**2 @ mixing))

    def loading_covariance(self, j: int, k: int) -> Array:
        """Return the covariances (p, p) of two vectors of a covariance fit."""
        model, (vectors, mixing) = self.fit.model, self._mixing()
        if j == k:
            vectors = model.shown(vectors)
            return np.asarray((vectors * mixing[:, j]) @ vectors.T)
        own = model.shown(model.vectors)
        return np.asarray(-(mixing[k, j] + mixing[j, k]) / 2 * np.outer(own[:, k], own[:, j]))

    @property
    def _m(self) -> float:
        return float(self.fit.model.n_effective) - 1

    def _require_fixed_weights(self) -> None:
        options = self.fit.options
        if (options.estimates_scale and not options.standardize) or options.levels is not None:
            raise ValueError(
                "'balance', 'pareto' and categories take weights from the data, which normal "
                "theory does not allow for. Use method='sandwich' or method='bootstrap'."
            )

    def _eigenvalue_covariance(self, model: Model) -> Array:
        unit = self.fit.spectra.correlations(vectors=True)
        root = unit.vectors * unit.score_deviations
        return sampling.correlation_eigenvalue_covariance(
            model.values, model.vectors, model.variances, root
        )

    def _mixing(self) -> tuple[Array, Array]:
        """Return all eigenvectors, and the variances of the kept ones' angles to them."""
        whole = self.fit.spectra.analysed(vectors=True)
        return whole.vectors, sampling.mixing_variances(
            whole.values, self.fit.model.count
        ) / self._m
