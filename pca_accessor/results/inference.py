"""Tests, intervals and standard errors for a fit."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from scipy import special

from pca_accessor.arguments import check_count, check_fraction
from pca_accessor.arrays import Array, outer
from pca_accessor.labels.layout import VARIABLES
from pca_accessor.labels.matching import locate_label
from pca_accessor.matrix.memory import require_memory
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.properties import Counts, Input, Namespace, Of, assuming
from pca_accessor.solvers.directions import conventional_signs
from pca_accessor.solvers.refine import count_explaining
from pca_accessor.stats import adequacy, retention, sampling, tests
from pca_accessor.stats.bootstrap import Resamples, basic_interval, block_length, bootstrap
from pca_accessor.stats.evidence import Evidence
from pca_accessor.stats.normal_theory import NormalTheory
from pca_accessor.stats.parallel import normal_limits
from pca_accessor.stats.serial import Assumption, Method, check_method
from pca_accessor.stats.tests import TestResult

type IntervalMethod = Method | Literal["bootstrap"]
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

    ``method="sandwich"`` assumes neither normal nor independent rows. ``"normal"`` is the
    textbook's theory, which assumes both. ``"bootstrap"`` refits `n_resamples` resamples,
    drawn by `rng`, in blocks of `block` consecutive rows.

    `serial` says whether rows depend on their neighbours. By default, rows that are labelled
    by time are put in order and tested, and others count as independent. A table says what it
    assumed in ``attrs["assumes"]``.

    Examples
    --------
    >>> inference = datasets.banknotes().groupby("status").pca.fit(2)["genuine"].inference
    >>> inference.eigenvalue_intervals().round(3)
               estimate    low   high
    component
    PC1           0.689  0.425  1.088
    PC2           0.359  0.278  0.464
    >>> inference.proportion_test(1, 0.75)
    H0: the first 1 component explains 75% of the variance
    z = -6.70266, p = 0.0008103 (scale 1.47; normal theory: p = 2.047e-11)
    Allows for heavy tails, and assumes independent rows.
    """

    def __init__(self, result: OneTable[Data]) -> None:
        self._fit, self._layout, self._names = (result._fit, result._layout, result._names)
        self._model, self._spectra = result._model, result._fit.spectra
        self._n = float(self._model.n_effective)
        self._normal = NormalTheory(self._fit)
        self._evidence: Evidence = result._evidence
        # Holding the result keeps its scores safe from edits to `result.scores`.
        self._result: OneTable[Data] = result

    def bartlett(
        self, small_sample: bool = False, *, method: Method = "sandwich", serial: bool | None = None
    ) -> pd.DataFrame:
        """Test, for each k, that the eigenvalues after the first k are all equal.

        Parameters
        ----------
        small_sample : bool
            Give the statistic Bartlett's own multiplier, and not the one of Origin and NAG.
        method, serial
            See `Inference`.

        Returns
        -------
        DataFrame
            The textbook's `statistic` and `df`, the `pvalue`, and the `scale` that corrects
            for tails and dependence, indexed by `k`.

        Examples
        --------
        >>> datasets.banknotes().pca.fit().inference.bartlett().df.tolist()
        [20, 14, 9, 5, 2]
        """
        self._require_covariance("Bartlett's test", "Use sphericity()")
        p = int(np.count_nonzero(self._model.multiplier))
        self._require_full_rank("Bartlett's test", p)
        assumed = self._assumption(method, serial, test="Bartlett's test")
        statistic, df = tests.bartlett(self._spectra.values[:p], self._n, small_sample)
        pvalue, scale = tests.chi_square_pvalue(statistic, df), np.ones(p - 1)
        if assumed:
            pvalue, scale = self._equality_pvalues(p, assumed)
        columns = {"statistic": statistic, "df": df, "pvalue": pvalue, "scale": scale}
        return assuming(pd.DataFrame(columns).rename_axis("k"), self._evidence.said(assumed, scale))

    def sphericity(self, *, method: Method = "sandwich", serial: bool | None = None) -> TestResult:
        """Test that the variables are uncorrelated (Bartlett's test of sphericity).

        Parameters
        ----------
        method, serial
            See `Inference`.
        """
        values = self._correlations("The sphericity test")[0]
        assumed = self._assumption(method, serial, test="The sphericity test")
        test = tests.sphericity(values, self._n)
        if not assumed:
            return test.corrected(test.pvalue, 1.0, self._evidence.said(None))
        scale = self._evidence.correlation_factor(assumed.serial)[:1]
        m, q = np.array([self._n - 1]), np.array([len(values)])
        pvalue = tests.log_determinant_pvalue(-np.log(values).sum() / scale, m, q, equal=False)
        return test.corrected(pvalue, scale, self._evidence.said(assumed, scale))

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
        method: IntervalMethod = "sandwich",
        serial: bool | None = None,
        n_resamples: int = 999,
        block: int | None = None,
        rng: Seed = None,
    ) -> pd.DataFrame:
        """Return an interval for each kept eigenvalue: `estimate`, `low` and `high`.

        Parameters
        ----------
        confidence_level : float
            The chance that an interval holds the true value.
        method, serial, n_resamples, block, rng
            See `Inference`.
        """
        check_fraction("confidence_level", confidence_level)
        values = self._model.values
        if resampled := self._resample(method, serial, n_resamples, block, rng):
            bounds = basic_interval(values, resampled[0].values, confidence_level)
            return self._intervals(values, bounds, resampled[1])
        if not (assumed := self._assumption(method, serial)):
            bounds = self._normal.eigenvalue_bounds(confidence_level)
            return self._intervals(values, bounds, self._evidence.said(None))
        found = self._evidence.eigenvalues(assumed.serial, len(values))[0]
        low, high = np.where(values == 0, 0.0, np.exp(sampling.t_bounds(found, confidence_level)))
        return self._intervals(
            values, (low, high), self._evidence.said(assumed, found[1][values > 0])
        )

    def proportion_intervals(
        self,
        confidence_level: float = 0.95,
        *,
        method: IntervalMethod = "sandwich",
        serial: bool | None = None,
        n_resamples: int = 999,
        block: int | None = None,
        rng: Seed = None,
    ) -> pd.DataFrame:
        """Return an interval for each cumulative proportion: `estimate`, `low` and `high`.

        Parameters
        ----------
        confidence_level : float
            The chance that an interval holds the true value.
        method, serial, n_resamples, block, rng
            See `Inference`.
        """
        check_fraction("confidence_level", confidence_level)
        shares = self._model.ratio.cumsum()
        if resampled := self._resample(method, serial, n_resamples, block, rng):
            bounds = basic_interval(shares, resampled[0].proportions, confidence_level, shares=True)
            return self._intervals(shares, bounds, resampled[1])
        if not (assumed := self._assumption(method, serial)):
            bounds = self._normal.proportion_bounds(confidence_level)
            return self._intervals(shares, bounds, self._evidence.said(None))
        found = self._evidence.eigenvalues(assumed.serial, len(shares))[1]
        whole = np.isposinf(found[0])
        logits = sampling.t_bounds(found, confidence_level)
        low, high = np.where(whole, shares, special.expit(logits))
        return self._intervals(shares, (low, high), self._evidence.said(assumed, found[1][~whole]))

    def proportion_test(
        self,
        n_components: int,
        proportion: float,
        *,
        method: Method = "sandwich",
        serial: bool | None = None,
    ) -> TestResult:
        """Test, two-sided, that the leading components explain a given share of variance.

        Parameters
        ----------
        n_components : int
            May be more than were kept, but must leave some variance over.
        proportion : float
            The share under the null hypothesis.
        method, serial
            See `Inference`.
        """
        check_fraction("proportion", proportion)
        if self._spectra.rank < 2:
            raise ValueError("The data has rank 1, so one component explains all of it.")
        check_count("n_components", n_components, 1, self._spectra.rank - 1)
        assumed = self._assumption(method, serial)
        estimate = self._spectra.values[:n_components].sum() / self._model.total
        variance = max(self._normal.proportion_variances(n_components)[-1], 1e-300)
        verb = "component explains" if n_components == 1 else "components explain"
        null = f"the first {n_components} {verb} {100 * proportion:g}% of the variance"
        test = TestResult.textbook(null, (estimate - proportion) / np.sqrt(variance), None)
        if not assumed:
            return test.corrected(test.pvalue, 1.0, self._evidence.said(None))
        centre, error, dof = self._evidence.eigenvalues(assumed.serial, n_components)[1][:, -1]
        t = abs(centre - special.logit(proportion)) / max(error, 1e-300)
        scale = (error * estimate * (1 - estimate)) ** 2 / variance
        return test.corrected(
            2 * special.stdtr(dof, -t), scale, self._evidence.said(assumed, scale)
        )

    def loading_standard_errors(
        self,
        *,
        method: IntervalMethod = "sandwich",
        serial: bool | None = None,
        n_resamples: int = 999,
        block: int | None = None,
        rng: Seed = None,
    ) -> Data:
        """Return the standard errors of `loadings`. NaN for tied or zero eigenvalues.

        Parameters
        ----------
        method, serial, n_resamples, block, rng
            See `Inference`. Normal theory is for covariance fits only.

        Examples
        --------
        >>> inference = datasets.penguins().pca.fit(2, standardize=True).inference
        >>> inference.loading_standard_errors().PC1.round(3).tolist()
        [0.013, 0.014, 0.006, 0.006]
        """
        if resampled := self._resample(method, serial, n_resamples, block, rng):
            errors, said = self._determined(resampled[0].vector_errors), resampled[1]
        elif assumed := self._loading_assumption(method, serial):
            errors = self._evidence.loading_errors(assumed.serial)
            errors, said = self._determined(errors), self._evidence.said(assumed, errors)
        else:
            errors, said = self._normal.loading_errors(), self._evidence.said(None)
        labelled: Data = assuming(self._result._by_variable(errors, "standard_errors"), said)
        return labelled

    def loading_covariance(
        self, a: Hashable, b: Hashable, *, method: Method = "sandwich", serial: bool | None = None
    ) -> pd.DataFrame:
        """Return the covariances of the loadings of two components, or of one with itself.

        Parameters
        ----------
        a, b : label
            The components whose variables are the table's rows and its columns.
        method, serial
            See `Inference`. Normal theory is for covariance fits only.
        """
        j, k = (locate_label(self._names, name, "components") for name in (a, b))
        p = len(self._model.mean)
        require_memory(16 * p * p, f"A {p:,} x {p:,} table", "Use loading_standard_errors().")
        if assumed := self._loading_assumption(method, serial):
            errors = self._evidence.loading_errors(assumed.serial)
            said = self._evidence.said(assumed, errors)
            signed = self._model.shown(self._determined(errors)) * conventional_signs(
                self._model.vectors
            )
            covariance = outer(signed[:, j], signed[:, k])
            covariance *= self._evidence.loading_correlations(j, k)
        else:
            covariance, said = self._normal.loading_covariance(j, k), self._evidence.said(None)
        index = self._layout.variable_index
        return assuming(pd.DataFrame(covariance, index, index.view()), said)

    def north(self, *, method: Method = "sandwich", serial: bool | None = None) -> pd.DataFrame:
        """Tell which components stand apart from their neighbours (North's rule).

        Parameters
        ----------
        method, serial
            See `Inference`.

        Returns
        -------
        DataFrame
            Each `eigenvalue`, its sampling `error`, and whether it is `separated` from both
            neighbours: by a 5% test, or under normal theory by more than that error.

        Examples
        --------
        >>> datasets.banknotes().pca.fit(2).inference.north().separated.tolist()
        [True, True]
        """
        assumed, values = self._assumption(method, serial), self._model.values
        count = len(values)
        if assumed:
            relative = self._evidence.eigenvalues(assumed.serial, count)[0][1]
            apart = np.append(True, self._evidence.gap_pvalues(assumed.serial, count) < 0.05)
            separated = apart[:-1] & apart[1:]
        else:
            relative = np.full(count, np.sqrt(2 / self._n))
            steps = -np.diff(self._spectra.values, prepend=np.inf, append=-np.inf)
            separated = np.minimum(steps[:-1], steps[1:])[:count] > values * relative
        error, separated = np.abs(values) * relative, separated & (values > 0)
        columns = {"eigenvalue": values, "error": error, "separated": separated}
        return assuming(
            pd.DataFrame(columns, self._names.view()), self._evidence.said(assumed, relative)
        )

    def suggest_components(
        self, *, method: Method = "sandwich", serial: bool | None = None
    ) -> Counts:
        """Return the number of components that each rule would keep, where it applies.

        Parameters
        ----------
        method, serial
            See `Inference`. They bear on parallel analysis, Bartlett's test and the folds.

        Returns
        -------
        Series
            By rule: `kaiser`, `broken_stick`, `parallel_analysis`, `bartlett` (for a
            full-rank covariance fit), `90%_variance`, `cross_validation` (from 20 rows),
            `eigenvalue_ratio`, `bai_ng` (from 20 rows and variables) and `marchenko_pastur`.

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
        model, options, n = self._model, self._fit.options, self._n
        has_rows = not options.textbook and (method != "normal" or self._evidence.can_validate)
        assumed = self._evidence.assumed(method, serial)
        p = options.dimensions(model.variances > 0)
        values = self._spectra.values[: min(p, self._spectra.max_rank)]
        limits = self._parallel_limits(assumed)[: len(values)]
        counts = {
            "kaiser": retention.kaiser(values),
            "broken_stick": retention.broken_stick(values),
            "parallel_analysis": retention.leading_true(
                values[: len(limits)] > limits * (1 + 1e-9)
            ),
        }
        fixed_scale = (
            options.center
            and not options.estimates_scale
            and len(values) == self._spectra.n_variables
        )
        if fixed_scale and 1 < p < n and values[-1] > 0:
            pvalues = tests.chi_square_pvalue(*tests.bartlett(values, n, False))
            pvalues = self._equality_pvalues(p, assumed)[0] if assumed else pvalues
            if not np.isnan(pvalues[0]):
                counts["bartlett"] = retention.leading_true(pvalues < 0.05)
        counts["90%_variance"] = int(count_explaining(0.9, values, model.total))
        if has_rows and n >= 20 and p > 1:
            counts["cross_validation"] = self._evidence.cross_validated_count(
                bool(assumed and assumed.serial)
            )
        if most := min(20, int(min(n, p)) // 2, len(values) - 1):
            counts["eigenvalue_ratio"] = retention.eigenvalue_ratio(values, most)
            if min(n, p) >= 20:
                counts["bai_ng"] = retention.bai_ng(values, n, p, most)
            counts["marchenko_pastur"] = retention.marchenko_pastur(values, n - 1, p)
        return assuming(
            pd.Series(counts, name="n_components").rename_axis("rule"), self._evidence.said(assumed)
        )

    def _parallel_limits(self, assumed: Assumption | None) -> Array:
        """Return the eigenvalues that uncorrelated variables would reach."""
        model = self._model
        if assumed:
            return np.asarray(self._evidence.parallel_limits(assumed.serial) * model.total)
        return normal_limits(model.variances[model.variances > 0], max(round(self._n) - 1, 1))

    def _equality_pvalues(self, p: int, assumed: Assumption) -> tuple[Array, Array]:
        scale, k = self._evidence.shape_factors(assumed.serial), np.arange(p - 1)
        criterion = tests.inequality(self._spectra.values[:p]) / scale
        return tests.log_determinant_pvalue(criterion, self._n - 1 - k, p - k, equal=True), scale

    def _assumption(self, method: str, serial: bool | None, test: str = "") -> Assumption | None:
        """Return what the sandwich is to assume, or None for normal theory."""
        if not (assumed := self._evidence.assumed(method, serial)):
            self._normal.check()
        elif test and self._fit.imputed:
            raise ValueError(
                f"{test} would take imputed values for observed ones. Fit with "
                "missing='listwise' or 'pairwise'."
            )
        return assumed

    def _loading_assumption(self, method: str, serial: bool | None) -> Assumption | None:
        if method == "normal" or self._fit.options.textbook:
            way_out = "Use method='sandwich' or method='bootstrap', which need the rows"
            self._require_covariance("The normal theory of loadings", way_out)
        return self._assumption(method, serial)

    def _resample(
        self, method: str, serial: bool | None, n_resamples: int, block: int | None, rng: Seed
    ) -> tuple[Resamples, str] | None:
        """Run the bootstrap if that is the method, and say what it drew."""
        check_method(method, serial, "bootstrap")
        if method != "bootstrap":
            if block is not None:
                raise ValueError("block= needs method='bootstrap'. Else pass serial=True.")
            return None
        self._fit.options.require_rows("The bootstrap")
        self._spectra.source()
        evidence, hint = self._evidence, ""
        if block is None:
            assumed = evidence.assumption(serial)
            block, hint = 1, assumed.hint
            if assumed.serial:
                block = block_length(evidence.persistence_of_rows(self._model.count), self._n)
        drawn = bootstrap(self._fit, n_resamples, block, evidence.steps, np.random.default_rng(rng))
        units = "independent rows" if block == 1 else f"serial rows, in blocks of {block}"
        return drawn, f"Bootstrap of {units}.{hint}"

    def _determined(self, errors: Array) -> Array:
        """Blank the components whose direction is arbitrary."""
        count = self._model.count
        loose = sampling.undetermined(self._spectra.values)[:count]
        return np.where(loose, np.nan, errors)

    def _require_covariance(self, what: str, way_out: str) -> None:
        if self._fit.options.estimates_scale:
            raise ValueError(
                f"{what} holds for a covariance fit, not for a correlation matrix or "
                f"weights that come from the data, such as 'balance'. {way_out}."
            )

    def _require_full_rank(self, what: str, p: int) -> None:
        if not self._fit.options.center:
            raise ValueError(f"{what} is for centred fits. Fit without center=False.")
        if (levels := self._fit.options.levels) is not None and (levels >= 0).any():
            raise ValueError(
                f"{what} needs full rank, which categorical=True never has. Fit the numbers alone."
            )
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

    def _intervals(self, estimate: Array, bounds: tuple[Array, Array], said: str) -> pd.DataFrame:
        low, high = np.minimum(bounds[0], estimate), np.maximum(bounds[1], estimate)
        columns = {"estimate": estimate, "low": low, "high": high}
        return assuming(pd.DataFrame(columns, self._names.view()), said)
