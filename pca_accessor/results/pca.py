"""The result of a principal component analysis of one table."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arguments import check_count
from pca_accessor.arrays import Array, reciprocal
from pca_accessor.io import describe
from pca_accessor.io.display import Report
from pca_accessor.labels.layout import ROWS, VARIABLES, Table
from pca_accessor.matrix.blocks import InMemory
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.results.base import Components, OneTable
from pca_accessor.results.inference import Inference
from pca_accessor.results.observations import Observations
from pca_accessor.results.plotting import PCAPlots
from pca_accessor.results.properties import Input, column, hint, like_input, per_variable, table
from pca_accessor.results.rotated import RotatedPCAResult, rotate
from pca_accessor.results.variables import Variables


@dataclass(frozen=True, eq=False, repr=False)
class PCAResult[Data: Input](OneTable[Data]):
    """Principal components, with the labels of the data that they were fitted on.

    `pca_accessor.fit` and ``data.pca.fit`` return it. Tables are pandas objects for a
    frame and xarray objects for xarray, with components on an axis named ``component``.

    Examples
    --------
    >>> result = datasets.penguins().pca.fit(2, standardize=True)
    >>> result.summary().round(3)
               eigenvalue  proportion  cumulative
    component
    PC1             2.754       0.688       0.688
    PC2             0.773       0.193       0.882
    >>> result.scores.shape, result.n_obs
    ((344, 2), 342)
    """

    _kind = "table"
    _exported = ("loadings", "scaled_loadings", "scores", "mean", "scale")

    @like_input
    def loadings(self) -> Any:
        """Unit eigenvectors: variables by components. NaN for a variable that sat out."""
        return self._by_variable(self._model.vectors, "loadings")

    @like_input
    def scaled_loadings(self) -> Any:
        """The eigenvectors times the square roots of their eigenvalues."""
        model = self._model
        return self._by_variable(model.vectors * model.score_deviations, "scaled_loadings")

    @table
    def scores(self) -> Any:
        """A row for every input row, in input order. NaN for a row with gaps."""
        return self._scores_to_hand_out()

    @table
    def standardized_scores(self) -> Any:
        """The scores over the square roots of their eigenvalues. NaN where those are zero."""
        standardized = self._scores * reciprocal(self._model.score_deviations, np.nan)
        return self._layout.label(standardized, [ROWS, self._names], "standardized_scores")

    @column
    def eigenvalues(self) -> Any:
        """The variance of each component."""
        return self._layout.label(self._model.values.copy(), [self._names], "eigenvalues")

    @column
    def explained_variance_ratio(self) -> Any:
        """Each component's share of the total variance, discarded components included."""
        return self._layout.label(self._model.ratio, [self._names], "explained_variance_ratio")

    @per_variable
    def mean(self) -> Any:
        """What was subtracted from each variable."""
        return self._layout.label(self._model.mean.copy(), [VARIABLES], "mean", units=True)

    @per_variable
    def scale(self) -> Any:
        """What each variable was divided by: its standard deviation if standardized, else 1."""
        standardized = self._fit.options.standardize
        scale = self._model.scale(standardized)
        return self._layout.label(scale, [VARIABLES], "scale", units=standardized)

    @property
    def n_obs(self) -> int:
        """The number of rows that were used."""
        return int(self._model.n_obs)

    @property
    def rank(self) -> int:
        """The number of directions in which the data varies by more than its rounding."""
        return self._fit.spectra.rank

    @property
    def variables(self) -> Variables[Data]:
        """How the variables relate to the components."""
        return Variables(self)

    @property
    def observations(self) -> Observations[Data]:
        """How the fitted rows relate to the components, and which are outliers."""
        return Observations(self)

    @property
    def inference(self) -> Inference[Data]:
        """Tests, intervals and standard errors."""
        return Inference(self)

    @property
    def plot(self) -> PCAPlots:
        """The plots. Call it for an overview, or one of its methods for a single plot."""
        return PCAPlots(self)

    def summary(self) -> pd.DataFrame:
        """Return each component's `eigenvalue`, `proportion` and `cumulative` proportion."""
        return describe.variance_table(self._model.values, self._model.ratio, self._names)

    @overload
    def transform(self, new: pd.DataFrame) -> pd.DataFrame: ...
    @overload
    def transform(self, new: xr.Dataset | xr.DataArray) -> xr.DataArray: ...
    def transform(self, new: Any) -> Any:
        """Return the scores of new rows.

        Parameters
        ----------
        new : DataFrame, Dataset or DataArray
            Variables and coordinates are matched by label. Extra ones are ignored.

        Examples
        --------
        >>> notes = datasets.banknotes()
        >>> notes.iloc[:150].pca.fit(2).transform(notes.iloc[150:]).shape
        (50, 2)
        """
        table = self._match(new)
        with table.computing() as matrix:
            return table.layout.label(self._fit.project(matrix), [ROWS, self._names], "scores")

    def inverse_transform(self, scores: pd.DataFrame | xr.DataArray) -> Data:
        """Return the data that `scores` stand for, in the input's units.

        Parameters
        ----------
        scores : DataFrame or DataArray
            Has every kept component, matched by label.

        Examples
        --------
        >>> result = datasets.banknotes().pca.fit(2)
        >>> float(result.inverse_transform(0 * result.scores).loc[1, "diagonal"].round(1))
        140.5
        """
        return self._rebuild(self._in_step(self._layout.as_given.match_scores(scores, self._names)))

    def reconstruct(self, components: Components = None) -> Data:
        """Return the fitted data as the kept components give it, imputed gaps included.

        After `embed`, each value is the average over its lags.

        Parameters
        ----------
        components : label, int or list, optional
            Use only these, by name or by number from 1. The mean is always included.

        Examples
        --------
        >>> notes = datasets.banknotes()
        >>> float(notes.pca.fit(2).reconstruct().loc[1, "diagonal"].round(1))
        141.0
        """
        return self._rebuild(Table(self._layout.as_given, matrix_of(self._only(components))))

    def residuals(self, new: Data | None = None) -> Data:
        """Return the data less its reconstruction, in the input's units.

        Parameters
        ----------
        new : DataFrame, Dataset or DataArray, optional
            New rows. The default is the fitted data.

        Examples
        --------
        >>> datasets.banknotes().pca.fit(2).residuals().std().idxmax()
        'length'
        """
        fit = self._fit
        table = (
            Table(self._layout.as_given, fit.spectra.source()) if new is None else self._match(new)
        )
        with table.computing() as matrix:
            values = fit.residuals(matrix)
        left: Data = table.layout.label_data(values, differences=True)
        return left

    def keep(self, n: int) -> Self:
        """Return the result with only its first `n` components.

        Parameters
        ----------
        n : int
            At most the number that this result has.

        Examples
        --------
        >>> list(datasets.banknotes().pca.fit().keep(2).scores)
        ['PC1', 'PC2']
        """
        check_count("n", n, 1, len(self._names))
        return replace(self, _names=self._names[:n], _fit=self._fit.keep(n))

    def diagnose(self, new: Data) -> Observations[Data]:
        """Return `observations` for new rows, judged against this fit's frozen limits.

        Parameters
        ----------
        new : DataFrame, Dataset or DataArray
            Matched by label, as in `transform`.

        Examples
        --------
        >>> notes = datasets.banknotes()
        >>> genuine = notes[notes.status == "genuine"].pca.fit(3)
        >>> flags = genuine.diagnose(notes[notes.status == "counterfeit"]).outliers()
        >>> int(flags.is_outlier.sum())
        100
        """
        return Observations(self, self._match(new))

    def rotate(self, method: Literal["varimax", "promax"] = "varimax") -> RotatedPCAResult[Data]:
        """Rotate the kept components toward simple structure.

        Parameters
        ----------
        method : {"varimax", "promax"}
            Varimax keeps the components uncorrelated; promax (power 4) does not.

        Examples
        --------
        >>> list(datasets.banknotes().pca.fit(2, standardize=True).rotate().scaled_loadings)
        ['RC1', 'RC2']
        """
        return rotate(self._layout, self._fit, method)

    if not TYPE_CHECKING:  # A type checker would take every name for a member.

        def __getattr__(self, name: str) -> Any:
            if isinstance(getattr(type(self), name, None), property):
                return object.__getattribute__(self, name)  # It has its own error to give.
            spaces = {
                "variables": Variables,
                "observations": Observations,
                "inference": Inference,
                "plot": PCAPlots,
            }
            where = hint(name, type(self), spaces)
            raise AttributeError(f"'PCAResult' object has no attribute {name!r}.{where}")

    def _measure_for_saving(self) -> None:
        if isinstance(self._scores, np.ndarray) and not self._fit.options.textbook:
            with suppress(ValueError):
                self._evidence.measure_all()
        if isinstance(self._fit.spectra.source.matrix, InMemory):
            self.observations._measure_for_saving()

    def _rebuild(self, scores: Table) -> Data:
        data: Data = scores.layout.label_data(self._fit.rebuild(scores.matrix))
        return data

    def _flipped(self, signs: Array) -> Self:
        return replace(self, _fit=self._fit.flipped(signs))

    def _tables(self) -> dict[str, pd.DataFrame]:
        variables: Any = self.variables
        names = ("correlations", "cos2", "contributions", "communalities")
        own = {f"variable_{name}": pd.DataFrame(getattr(variables, name)) for name in names}
        with suppress(ValueError):  # The data may be gone.
            own["outliers"] = self.observations.outliers()
        return super()._tables() | own

    def _report(self) -> Report:
        model, options, layout = self._model, self._fit.options, self._layout
        why = "gaps" if self._fit.weights is None else "gaps or zero weight"
        why += " or without earlier rows" * (options.embed > 1)
        rows = describe.rows_fact(self.n_obs, self._scores.shape[0], options, why)
        return Report(
            f"PCA of the {describe.matrix_name(options)} matrix: "
            + describe.components(model.count),
            {"Rows": rows, **describe.variable_facts(layout, model, self.excluded)},
            [
                describe.variance_excerpt(self.summary()),
                describe.loadings_excerpt(
                    layout, model.shown(model.vectors), self._names, "Loadings"
                ),
            ],
            describe.variable_notes(layout, model, options)
            + describe.spectrum_notes(model, self._fit.spectra.after(model.count), self._names),
        )
