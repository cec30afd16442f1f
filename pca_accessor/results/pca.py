"""The result of a principal component analysis of one table."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, overload

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arguments import check_count
from pca_accessor.arrays import Array, reciprocal
from pca_accessor.hints import helpful
from pca_accessor.io import describe
from pca_accessor.io.display import Report
from pca_accessor.labels.layout import ROWS, VARIABLES, Table
from pca_accessor.matrix.blocks import InMemory
from pca_accessor.matrix.source import Source
from pca_accessor.models.pca import TableFit
from pca_accessor.results.inference import Inference
from pca_accessor.results.observations import Observations
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.plotting import PCAPlots
from pca_accessor.results.properties import Input, column, like_input, per_variable, table
from pca_accessor.results.rotated import RotatedPCAResult, Rotation, rotate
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
    _namespaces = frozendict(
        variables=Variables, observations=Observations, inference=Inference, plot=PCAPlots
    )
    _exported = ("loadings", "scaled_loadings", "scores", "mean", "scale")

    @like_input
    def loadings(self) -> Any:
        """Unit eigenvectors: variables by components. NaN for a variable that sat out."""
        return self._by_variable(self._model.vectors, "loadings")

    @like_input
    def scaled_loadings(self) -> Any:
        """The eigenvectors times the square roots of their eigenvalues."""
        return self._by_variable(self._scaled_loadings, "scaled_loadings")

    @table
    def scores(self) -> Any:
        """A row for every input row, in input order. NaN for a row with gaps."""
        return self._scores_to_hand_out()

    @table
    def standardized_scores(self) -> Any:
        """The scores over the square roots of their eigenvalues. NaN where those are zero."""
        self._options.require_rows("standardized_scores")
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
        self._options.require_rows("mean")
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
        fit.options.require_rows("residuals()")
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

    @helpful
    def rotate(
        self, method: Rotation = "varimax", normalize: bool = True
    ) -> RotatedPCAResult[Data]:
        """Rotate the kept components toward simple structure.

        Parameters
        ----------
        method : {"varimax", "quartimax", "oblimin", "promax"}
            The first two keep the components uncorrelated. Oblimin (gamma 0) and promax
            (power 4) do not.
        normalize : bool
            Let each variable count alike, whatever its communality (Kaiser's normalisation).

        Examples
        --------
        >>> list(datasets.banknotes().pca.fit(2, standardize=True).rotate().scaled_loadings)
        ['RC1', 'RC2']
        """
        return rotate(self._layout, self._fit, method, normalize)

    def _without_rows(self) -> Self:
        """Return the model with its labels, and nothing that has an entry for each row."""
        fit, empty = self._fit, np.empty((0, len(self._names)))
        spectra = replace(fit.spectra, source=Source(), measured={})
        layout = _detached(self._layout)
        return replace(self, _layout=layout, _fit=TableFit(fit.model, empty, spectra, None))

    def _measure_for_saving(self) -> None:
        if isinstance(self._scores, np.ndarray) and not self._fit.options.textbook:
            with suppress(ValueError):
                self._evidence.measure_all()
        if isinstance(self._fit.spectra.source.matrix, InMemory) and not self._options.from_matrix:
            self.observations._measure_for_saving()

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
        following = np.append(self._fit.spectra.known_values()[model.count :], np.nan)[0]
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
            + describe.spectrum_notes(model, following, self._names),
        )


def _detached(layout: Any) -> Any:
    """Return a frame's layout without its rows."""
    given = layout.given and _detached(layout.given)
    return replace(layout, index=pd.RangeIndex(0), context=None, given=given)
