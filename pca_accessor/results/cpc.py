"""Principal components that several groups have in common."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, diagonal, outer, reciprocal
from pca_accessor.errors import NotFittedSoError
from pca_accessor.io import describe
from pca_accessor.io.display import Report
from pca_accessor.labels.layout import VARIABLES, Axis
from pca_accessor.matrix.blocks import InMemory
from pca_accessor.matrix.memory import require_memory
from pca_accessor.models.cpc.fit import CommonFit
from pca_accessor.results.base import component_names
from pca_accessor.results.by_group import ByGroup
from pca_accessor.results.plotting_batches import CommonPlots
from pca_accessor.results.properties import Input, assuming, like_input, table
from pca_accessor.stats.common_evidence import CommonEvidence
from pca_accessor.stats.hierarchy import common_parameters, scaled_pvalue
from pca_accessor.stats.sampling import common_vector_root
from pca_accessor.stats.serial import Method
from pca_accessor.stats.tests import TestResult, pvalue_text


@dataclass(frozen=True, eq=False, repr=False)
class CommonPCAResult[Data: Input](ByGroup[Data]):
    """Components "CPC1", "CPC2", ... that all groups share, each with its own variances.

    ``data.groupby(...).pca.fit_common`` returns it.

    Examples
    --------
    >>> result = datasets.banknotes().groupby("status").pca.fit_common(2)
    >>> result.eigenvalues.round(2)
    component    CPC1  CPC2
    status
    counterfeit  1.47  0.10
    genuine      0.67  0.36
    >>> result.test().df
    15
    """

    _fit: CommonFit

    _kind = "common"
    _exported = ("loadings", "eigenvalues", "scores", "n_obs", "score_correlations")

    @like_input
    def loadings(self) -> Any:
        """The common unit vectors: variables by components."""
        return self._by_variable(self._model.vectors[0], "loadings")

    @like_input
    def specific_loadings(self) -> Any:
        """Each group's own remaining components, in the partial model."""
        bases, _, q = self._partial
        axes: list[Axis] = [self._groups.labels, VARIABLES, self._specific_names]
        return self._layout.label(self._model.shown(bases[:, :, q:]), axes, "specific_loadings")

    @table
    def specific_eigenvalues(self) -> Any:
        """The variances of each group's own components, in the partial model."""
        _, variances, q = self._partial
        axes: list[Axis] = [self._groups.labels, self._specific_names]
        return self._layout.label(variances[:, q:].copy(), axes, "specific_eigenvalues")

    @table
    def covariances(self) -> Any:
        """Each group's covariance matrix under the model, on the analysed scale.

        After ``method="stepwise"``, the part that the fitted components account for.
        """
        fit, model = self._fit, self._model
        n_groups, p = model.mean.shape
        require_memory(
            n_groups * p * p, f"{n_groups:,} matrices of {p:,} variables", "Use loadings."
        )
        bases = model.shown(model.vectors if fit.bases is None else fit.bases)
        variances = model.values if fit.variances is None else fit.variances
        matrices = (bases * variances[:, None]) @ bases.mT
        return self._by_pairs(matrices, [self._groups.labels], "covariances")

    @table
    def score_correlations(self) -> Any:
        """The correlations among the scores in each group: near zero if the model fits."""
        covariances = self._fit.score_covariances
        inverse = reciprocal(np.sqrt(np.abs(diagonal(covariances))), np.nan)
        axes: list[Axis] = [self._groups.labels, self._names, self._names]
        return self._layout.label(covariances * outer(inverse, inverse), axes, "score_correlations")

    @property
    def plot(self) -> CommonPlots:
        """The plots. Call it for an overview, or one of its methods for a single plot."""
        if self._fit.bases is None:
            return CommonPlots(self, None)
        return CommonPlots(self, lambda: self._loading_errors(self._quiet_method, None)[0])

    def test(self, *, method: Method = "sandwich", serial: bool | None = None) -> TestResult:
        """Test the model against unrelated covariance matrices, by likelihood ratio.

        Parameters
        ----------
        method, serial
            As in `hierarchy`.
        """
        bases, _, q = self._likelihood("The likelihood-ratio test")
        n_groups, _, p = bases.shape
        df = n_groups * p * (p + 1) // 2 - common_parameters(p, n_groups, q)
        null = f"the groups share {'all' if q == p else q} of their principal components"
        test, evidence = TestResult.textbook(null, self._fit.statistic or 0.0, df), self._evidence
        if not (assumed := evidence.assumed(method, serial)):
            return test.corrected(test.pvalue, 1.0, evidence.said(None))
        scale, share = (each[2] for each in evidence.factors(assumed.serial))
        pvalue = scaled_pvalue(test.statistic / scale, df, share)
        return test.corrected(pvalue, scale, evidence.said(assumed, scale))

    def eigenvalue_standard_errors(
        self, *, method: Method = "sandwich", serial: bool | None = None
    ) -> Any:
        """Return the large-sample standard errors of `eigenvalues`.

        Parameters
        ----------
        method, serial
            As in `hierarchy`.
        """
        self._likelihood("The standard errors")
        relative, evidence = np.sqrt(2 / (self._model.n_effective[:, None] - 1)), self._evidence
        if assumed := evidence.assumed(method, serial):
            relative = evidence.eigenvalue_errors(assumed.serial)
        errors = self._by_group(self._model.values * relative, "standard_errors")
        return assuming(errors, evidence.said(assumed, relative))

    def loading_standard_errors(
        self, *, method: Method = "sandwich", serial: bool | None = None
    ) -> Data:
        """Return the large-sample standard errors of `loadings`. NaN for tied components.

        Parameters
        ----------
        method, serial
            As in `hierarchy`.
        """
        errors, said = self._loading_errors(method, serial)
        labelled: Data = assuming(self._by_variable(errors, "standard_errors"), said)
        return labelled

    def _loading_errors(self, method: str, serial: bool | None) -> tuple[Array, str]:
        bases, variances, q = self._likelihood("The standard errors")
        dof, evidence = self._model.n_effective - 1, self._evidence
        roots = (common_vector_root(bases, variances, dof, q, j) for j in range(len(self._names)))
        normal = np.column_stack([np.linalg.norm(root, axis=1) for root in roots])
        if not (assumed := evidence.assumed(method, serial)):
            return normal, evidence.said(None)
        errors = evidence.loading_errors(assumed.serial)
        return errors + 0 * normal, evidence.said(assumed, errors[~np.isnan(normal)])

    @property
    def _evidence(self) -> CommonEvidence:
        fit, shape = self._fit, (int(self._model.n_obs.sum()), self._model.mean.shape[1])
        return CommonEvidence(fit.measured, self._layout.time_steps, shape, fit, self._groups.codes)

    def _measure_for_saving(self) -> None:
        if self._fit.bases is not None and not self._fit.options.textbook:
            self._evidence.measure_all()

    @property
    def _quiet_method(self) -> Method:
        """The sandwich, unless a view would have to wait for chunks, or warn."""
        known = "serial" in self._fit.measured or isinstance(self._fit.source.matrix, InMemory)
        with suppress(ValueError):  # The data may have been edited.
            if known and (assumed := self._evidence.assumed("sandwich", None)):
                known = not np.isnan(self._evidence.factors(assumed.serial)[0][2])
            return "sandwich" if known else "normal"
        return "normal"

    def _likelihood(self, what: str) -> tuple[Array, Array, int]:
        fit = self._fit
        if fit.bases is None or fit.variances is None or fit.n_common is None:
            raise ValueError(
                f"{what} cannot follow method='stepwise', which does not maximise the "
                "likelihood. Fit with method='ml'."
            )
        return fit.bases, fit.variances, fit.n_common

    @property
    def _is_partial(self) -> bool:
        bases = self._fit.bases
        return bases is not None and self._fit.n_common != bases.shape[-1]

    @property
    def _partial(self) -> tuple[Array, Array, int]:
        if not self._is_partial:
            raise NotFittedSoError("Only a partial model has specific components. Pass n_common=.")
        return self._likelihood("")

    @property
    def _specific_names(self) -> pd.Index:
        bases, _, q = self._partial
        return component_names("PC", bases.shape[-1] - q, q + 1)

    def _tables(self) -> dict[str, pd.DataFrame]:
        own: Any = self
        tables = super()._tables()
        if self._fit.bases is not None:
            tables["test"] = pd.DataFrame([vars(self.test(method=self._quiet_method))]).set_index(
                "null_hypothesis"
            )
            tables["covariances"] = own.covariances
            tables["loading_standard_errors"] = own.loading_standard_errors(
                method=self._quiet_method
            )
        if self._is_partial:
            tables["specific_loadings"] = own.specific_loadings
            tables["specific_eigenvalues"] = own.specific_eigenvalues
        return tables

    def _report(self) -> Report:
        facts, first = self._facts(), self._model[0]
        method = "stepwise"
        if self._fit.bases is not None:
            method, test = "maximum likelihood", self.test(method=self._quiet_method)
            facts["Test"] = (
                f"chi-square({test.df}) = {test.statistic:.2f}, {pvalue_text(test.pvalue)} for "
                f"H0: {test.null_hypothesis}. {test.assumes}"
            )
        scale = (
            "standardized within groups" if self._fit.options.standardize else "covariance matrices"
        )
        loadings = first.shown(first.vectors)
        notes = describe.variable_notes(self._layout, self._model, self._fit.options)
        if self._is_partial:
            notes.append(
                f"These fit best, and hold {self._model.pooled_ratio.sum():.1%} of the variance. "
                "Each group's other components are in specific_loadings."
            )
        return Report(
            f"Common principal components ({method}, {scale}): " + describe.components(first.count),
            facts,
            [
                describe.groups_excerpt(
                    self._model, self._groups.labels, self._names, shares=False
                ),
                describe.loadings_excerpt(self._layout, loadings, self._names, "Common loadings"),
            ],
            notes,
        )
