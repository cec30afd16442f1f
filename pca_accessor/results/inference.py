"""Tests, intervals and standard errors for a fit."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_choice, check_count, check_fraction
from pca_accessor.arrays import Array, reciprocal
from pca_accessor.errors import warn
from pca_accessor.labels.layout import VARIABLES
from pca_accessor.labels.matching import locate_label
from pca_accessor.matrix.memory import require_memory
from pca_accessor.model import Model
from pca_accessor.results.base import OneTable
from pca_accessor.results.properties import Counts, Input, Namespace, Of
from pca_accessor.solvers.refine import count_explaining
from pca_accessor.stats import adequacy, retention, sampling, tests
from pca_accessor.stats.bootstrap import Resamples, basic_interval, bootstrap
from pca_accessor.stats.tests import ASSUMPTION, TestResult

type Method = Literal["normal", "bootstrap"]
type Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class KMO:
    """The Kaiser-Meyer-Olkin measure of sampling adequacy, from 0 to 1.

    Attributes
    ----------
    overall : float
    per_variable : Series, Dataset or DataArray
    """

    overall: float
    per_variable: Any


class Inference[Data: Input](Namespace, Of[Data]):
    """Tests, intervals and standard errors, from `PCAResult.inference`.

    ``method="normal"`` is large-sample theory for independent normal rows. It warns
    where the scores' tails are clearly heavier. ``method="bootstrap"`` refits
    `n_resamples` resamples of the rows, drawn by `rng`; for a time series, set `block`
    to the number of consecutive rows to draw together.

    Examples
    --------
    >>> inference = datasets.banknotes().pca.fit(2, ddof=0).inference
    >>> inference.eigenvalue_intervals().round(3)
               estimate    low   high
    component
    PC1           2.985  2.453  3.633
    PC2           0.931  0.765  1.133
    >>> inference.proportion_test(1, 0.75)
    H0: the first 1 component explains 75% of the variance
    z = -3.09009, p = 0.002001
    Assumes independent, normally distributed rows.
    """

    def __init__(self, result: OneTable[Data]) -> None:
        self._fit, self._layout, self._names = (result._fit, result._layout, result._names)
        self._model, self._spectra = result._model, result._fit.spectra
        self._n = float(self._model.n_effective)
        # Holding the result keeps its scores safe from edits to `result.scores`.
        self._result: OneTable[Data] = result

    def bartlett(self, small_sample: bool = False) -> pd.DataFrame:
        """Test, for each k, that the eigenvalues after the first k are all equal.

        Parameters
        ----------
        small_sample : bool
            Use Bartlett's own multiplier, which holds its level better with few rows,
            and not the one of Origin and NAG.

        Returns
        -------
        DataFrame
            `statistic`, `df` and `pvalue`, indexed by `k`.

        Examples
        --------
        >>> datasets.banknotes().pca.fit().inference.bartlett().df.tolist()
        [20, 14, 9, 5, 2]
        """
        self._require_covariance("Bartlett's test", "Use sphericity()")
        p = int(np.count_nonzero(self._model.multiplier))
        self._require_full_rank("Bartlett's test", p)
        self._assume_normal()
        statistic, df = tests.bartlett(self._spectra.values[:p], self._n, small_sample)
        pvalue = tests.chi_square_pvalue(statistic, df)
        columns = {"statistic": statistic, "df": df, "pvalue": pvalue}
        return _assuming_normal(pd.DataFrame(columns).rename_axis("k"))

    def sphericity(self) -> TestResult:
        """Test that the variables are uncorrelated (Bartlett's test of sphericity)."""
        values = self._correlations("The sphericity test")[0]
        self._assume_normal()
        return tests.sphericity(values, self._n)

    def kmo(self) -> KMO:
        """Return the Kaiser-Meyer-Olkin measure, overall and for each variable."""
        values, vectors, varying = self._correlations("KMO")
        per_variable = np.full(len(varying), np.nan)
        overall, per_variable[varying] = adequacy.kaiser_meyer_olkin(values, vectors)
        return KMO(overall, self._layout.label(per_variable, [VARIABLES], "kmo"))

    def eigenvalue_intervals(
        self,
        confidence_level: float = 0.95,
        *,
        method: Method = "normal",
        n_resamples: int = 999,
        block: int | None = None,
        rng: Seed = None,
    ) -> pd.DataFrame:
        """Return an interval for each kept eigenvalue: `estimate`, `low` and `high`.

        Parameters
        ----------
        confidence_level : float
            The chance that an interval holds the true value.
        method, n_resamples, block, rng
            See `Inference`.
        """
        check_fraction("confidence_level", confidence_level)
        values = self._model.values
        if resamples := self._resample(method, n_resamples, block, rng):
            return self._intervals(
                values, *basic_interval(values, resamples.values, confidence_level)
            )
        relative = np.full(len(values), 2.0)
        if self._fit.options.standardize:
            variances = self._eigenvalue_covariance(self._model).diagonal()
            relative = np.maximum(variances, 0.0) * reciprocal(values) ** 2
        relative[values < 0] = np.nan
        factor = np.exp(self._half_widths(relative, confidence_level))
        return _assuming_normal(self._intervals(values, values / factor, values * factor))

    def proportion_intervals(
        self,
        confidence_level: float = 0.95,
        *,
        method: Method = "normal",
        n_resamples: int = 999,
        block: int | None = None,
        rng: Seed = None,
    ) -> pd.DataFrame:
        """Return an interval for each cumulative proportion: `estimate`, `low` and `high`.

        Parameters
        ----------
        confidence_level : float
            The chance that an interval holds the true value.
        method, n_resamples, block, rng
            See `Inference`.
        """
        check_fraction("confidence_level", confidence_level)
        shares = self._model.ratio.cumsum()
        if resamples := self._resample(method, n_resamples, block, rng):
            bounds = basic_interval(shares, resamples.proportions, confidence_level, shares=True)
            return self._intervals(shares, *bounds)
        half = self._half_widths(self._proportion_variances(len(shares)), confidence_level)
        low, high = np.clip([shares - half, shares + half], 0, 1)
        return _assuming_normal(self._intervals(shares, low, high))

    def proportion_test(self, n_components: int, proportion: float) -> TestResult:
        """Test, two-sided, that the leading components explain a given share of variance.

        Parameters
        ----------
        n_components : int
            May be more than were kept, but must leave some variance over.
        proportion : float
            The share under the null hypothesis.
        """
        check_fraction("proportion", proportion)
        if self._spectra.rank < 2:
            raise ValueError("The data has rank 1, so one component explains all of it.")
        check_count("n_components", n_components, 1, self._spectra.rank - 1)
        self._assume_normal()
        estimate = self._spectra.values[:n_components].sum() / self._model.total
        variance = self._proportion_variances(n_components)[-1] / (self._n - 1)
        z = float((estimate - proportion) / np.sqrt(max(variance, 1e-300)))
        verb = "component explains" if n_components == 1 else "components explain"
        null = f"the first {n_components} {verb} {100 * proportion:g}% of the variance"
        return TestResult(null, z, None, sampling.normal_pvalue(z))

    def loading_standard_errors(
        self,
        *,
        method: Method = "normal",
        n_resamples: int = 999,
        block: int | None = None,
        rng: Seed = None,
    ) -> Data:
        """Return the standard errors of `loadings`. NaN for tied or zero eigenvalues.

        Parameters
        ----------
        method, n_resamples, block, rng
            See `Inference`. A correlation fit needs ``method="bootstrap"``.

        Examples
        --------
        >>> inference = datasets.penguins().pca.fit(2, standardize=True).inference
        >>> inference.loading_standard_errors(method="bootstrap", rng=0).shape
        (4, 2)
        """
        if method == "normal":
            self._require_covariance("The normal theory of loadings", "Use method='bootstrap'")
        if resamples := self._resample(method, n_resamples, block, rng):
            loose = sampling.undetermined(self._spectra.values)[: self._model.count]
            errors = np.where(loose, np.nan, resamples.vector_errors)
        else:
            vectors, mixing = self._mixing()
            errors = np.sqrt(vectors**2 @ mixing)
        labelled: Data = self._result._by_variable(errors, "standard_errors")
        labelled.attrs["assumes"] = ASSUMPTION if method == "normal" else "Bootstrap."
        return labelled

    def loading_covariance(self, a: Hashable, b: Hashable) -> pd.DataFrame:
        """Return the covariances of the loadings of two components, or of one with itself.

        Parameters
        ----------
        a, b : label
            The components whose variables are the table's rows and its columns.
        """
        self._require_covariance(
            "The normal theory of loadings", "Use loading_standard_errors(method='bootstrap')"
        )
        j, k = (locate_label(self._names, name, "components") for name in (a, b))
        p, own = len(self._model.mean), self._model.shown(self._model.vectors)
        require_memory(2 * p * p, f"A {p:,} x {p:,} table", "Use loading_standard_errors().")
        self._assume_normal()
        vectors, mixing = self._mixing()
        if j == k:
            vectors = self._model.shown(vectors)
            covariance = (vectors * mixing[:, j]) @ vectors.T
        else:
            covariance = -(mixing[k, j] + mixing[j, k]) / 2 * np.outer(own[:, k], own[:, j])
        index = self._layout.variable_index
        return _assuming_normal(pd.DataFrame(covariance, index, index.view()))

    def north(self) -> pd.DataFrame:
        """Apply North's rule of thumb.

        Returns
        -------
        DataFrame
            Each `eigenvalue`, its sampling `error`, and whether it is `separated`: further
            than that error from both neighbours.

        Examples
        --------
        >>> datasets.banknotes().pca.fit(2).inference.north().separated.tolist()
        [True, True]
        """
        self._assume_normal()
        values = self._model.values
        error = np.abs(values) * np.sqrt(2 / self._n)
        steps = -np.diff(self._spectra.values, prepend=np.inf, append=-np.inf)
        separated = (np.minimum(steps[:-1], steps[1:])[: len(values)] > error) & (values > 0)
        columns = {"eigenvalue": values, "error": error, "separated": separated}
        return _assuming_normal(pd.DataFrame(columns, self._names.view()))

    def suggest_components(self) -> Counts:
        """Return the number of components that each rule would keep, where it applies.

        Returns
        -------
        Series
            By rule: `kaiser`, `broken_stick`, `parallel_analysis`, `bartlett` (for a
            full-rank covariance fit) and `90%_variance`.

        Examples
        --------
        >>> int(datasets.banknotes().pca.fit().inference.suggest_components()["kaiser"])
        2
        """
        if self._fit.imputed:
            raise ValueError(
                "Imputed values follow the kept components, so every rule would confirm their "
                "number. Choose it from a fit with missing='pairwise'."
            )
        model, values = self._model, self._spectra.values
        variances = model.variances[model.variances > 0]
        counted = values[: len(variances)]
        dof = max(round(self._n) - 1, 1)
        counts = {
            "kaiser": retention.kaiser(counted),
            "broken_stick": retention.broken_stick(counted),
            "parallel_analysis": retention.parallel_analysis(counted, variances, dof),
        }
        fixed_scale = not self._fit.options.standardize and self._fit.options.balance is None
        if fixed_scale and 1 < len(values) < self._n and values[-1] > 0:
            pvalues = tests.chi_square_pvalue(*tests.bartlett(values, self._n, False))
            counts["bartlett"] = retention.leading_true(pvalues < 0.05)
        counts["90%_variance"] = int(count_explaining(0.9, values, model.total))
        return pd.Series(counts, name="n_components").rename_axis("rule")

    def _resample(
        self, method: Method, n_resamples: int, block: int | None, rng: Seed
    ) -> Resamples | None:
        """Run the bootstrap if that is the method, else check that normal theory holds."""
        check_choice("method", method, ("normal", "bootstrap"))
        if method == "bootstrap":
            return bootstrap(self._fit, n_resamples, block, np.random.default_rng(rng))
        if block is not None:
            raise ValueError("block= needs method='bootstrap': normal theory has no blocks.")
        options = self._fit.options
        if options.balance is not None and not options.standardize:
            raise ValueError(
                "'balance' estimates weights from the data, which normal theory does not "
                "allow for. Use method='bootstrap'."
            )
        self._assume_normal()
        return None

    def _assume_normal(self) -> None:
        if self._fit.imputed:
            raise ValueError(
                "Normal theory would take imputed values for observed ones. Use intervals with "
                "method='bootstrap', or fit with missing='listwise' or 'pairwise'."
            )
        if self._heavy_tailed:
            warn(
                "The scores have heavier tails than normal data, so intervals are too narrow "
                "and p-values too small. Use intervals with method='bootstrap'."
            )

    @property
    def _heavy_tailed(self) -> bool:
        weight, second, fourth = self._fit.score_powers
        varies = second > 0
        excess = weight[varies] * fourth[varies] / second[varies] ** 2 - 3
        return bool(varies.any()) and adequacy.has_heavy_tails(excess, self._n)

    def _require_covariance(self, what: str, way_out: str) -> None:
        options = self._fit.options
        if options.standardize or options.balance is not None:
            raise ValueError(
                f"{what} holds for a covariance fit, not for a correlation matrix or "
                f"'balance' weights. {way_out}."
            )

    def _require_full_rank(self, what: str, p: int) -> None:
        if p < 2:
            raise ValueError(f"{what} needs at least two variables.")
        if self._n <= p or self._spectra.rank < p:
            raise ValueError(
                f"{what} needs a matrix of full rank, and this one is singular or indefinite. "
                f"Use more rows than the {p:,} variables, and drop any that is constant or a "
                "combination of others."
            )

    def _correlations(self, what: str) -> tuple[Array, Array, Array]:
        """Return the spectrum of the varying variables' correlations, and their mask."""
        varying = self._model.variances > 0
        p = int(varying.sum())
        self._require_full_rank(what, p)
        unit = self._spectra.correlations(vectors=True)
        return unit.values[:p], unit.vectors[varying, :p], varying

    def _eigenvalue_covariance(self, model: Model) -> Array:
        unit = self._spectra.correlations(vectors=True)
        root = unit.vectors * unit.score_deviations
        return sampling.correlation_eigenvalue_covariance(
            model.values, model.vectors, model.variances, root
        )

    def _proportion_variances(self, count: int) -> Array:
        total = float(self._model.total)
        if not self._fit.options.standardize:
            return sampling.covariance_proportion_variances(self._spectra.values / total)[:count]
        model = self._model if count <= self._model.count else self._spectra.analysed(True)
        covariance = self._eigenvalue_covariance(model.keep(count))
        return sampling.fixed_total_proportion_variances(covariance, total)

    def _mixing(self) -> tuple[Array, Array]:
        """Return all eigenvectors, and the variances of the kept ones' angles to them."""
        whole = self._spectra.analysed(vectors=True)
        return whole.vectors, sampling.mixing_variances(whole.values, self._model.count) / (
            self._n - 1
        )

    def _half_widths(self, variances: Array, confidence_level: float) -> Array:
        quantile = sampling.normal_quantile(confidence_level)
        return np.asarray(quantile * np.sqrt(variances / (self._n - 1)))

    def _intervals(self, estimate: Array, low: Array, high: Array) -> pd.DataFrame:
        return pd.DataFrame({"estimate": estimate, "low": low, "high": high}, self._names.view())


def _assuming_normal(table: pd.DataFrame) -> pd.DataFrame:
    table.attrs["assumes"] = ASSUMPTION
    return table
