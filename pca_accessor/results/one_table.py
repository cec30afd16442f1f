"""What the components of one table have, whether or not they are rotated."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arguments import is_number
from pca_accessor.arrays import Array, MaybeLazy, reciprocal
from pca_accessor.labels.layout import Table
from pca_accessor.labels.times import require_steps_like
from pca_accessor.matrix.blocks import Matrix
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.model import Model
from pca_accessor.models.pca import TableFit
from pca_accessor.results.base import Components, Result
from pca_accessor.results.properties import Input
from pca_accessor.results.supplementary import Regression, Scored, correlate, regress
from pca_accessor.stats.evidence import Evidence
from pca_accessor.stats.serial import Method


@dataclass(frozen=True, eq=False, repr=False)
class OneTable[Data: Input](Result[Data]):
    """The components of one table, rotated or not."""

    _fit: TableFit

    @property
    def _model(self) -> Model:
        return self._fit.model

    @property
    def _scores(self) -> MaybeLazy:
        return self._fit.scores

    @property
    def _evidence(self) -> Evidence:
        shape = int(self._model.n_obs), len(self._model.mean)
        return Evidence(self._fit.spectra.measured, self._layout.time_steps, shape, self._fit)

    @property
    def _score_unit(self) -> Array:
        """What takes the scores to unit variance."""
        return reciprocal(self._model.score_deviations)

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

    def loadings_table(self, cutoff: float = 0.3) -> pd.DataFrame:
        """Return the table for a paper: scaled loadings, sorted by each variable's main component.

        Parameters
        ----------
        cutoff : float
            Smaller loadings are left blank, as NaN. In a covariance fit, it counts in each
            variable's standard deviations.

        Returns
        -------
        DataFrame
            Variables by components, and each variable's `communality`.

        Examples
        --------
        >>> result = datasets.penguins().pca.fit(2, standardize=True).rotate()
        >>> result.loadings_table().round(2)
        component           RC1   RC2  communality
        bill_length_mm     0.92   NaN         0.85
        body_mass_g        0.79  0.46         0.83
        flipper_length_mm  0.79  0.54         0.91
        bill_depth_mm       NaN -0.95         0.93
        """
        if not is_number(cutoff) or not 0 <= cutoff <= 1:
            raise ValueError(f"cutoff={cutoff!r} must be from 0 to 1.")
        model, loadings = self._model, self._scaled_loadings
        sizes = np.abs(loadings) * reciprocal(np.sqrt(model.variances))[:, None]
        order = np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))
        shown = np.where(sizes >= cutoff, loadings, np.nan)
        table = pd.DataFrame(shown, self._layout.variable_index, self._names.view())
        table.insert(model.count, "communality", model.communalities, allow_duplicates=True)
        return table.take(order[model.active[order]])

    @property
    def _scaled_loadings(self) -> Array:
        return np.asarray(self._model.vectors * self._model.score_deviations)

    @property
    def _patterns(self) -> Array:
        return self._model.patterns

    @property
    def _correlations(self) -> Array:
        return self._model.correlations

    def _unrotated(self, scores: Matrix) -> Matrix:
        return scores

    def _rebuild(self, scores: Table) -> Data:
        self._options.require_rows("A reconstruction")
        data: Data = scores.layout.label_data(self._fit.rebuild(self._unrotated(scores.matrix)))
        return data

    def correlate(self, other: Any) -> Any:
        """Return the correlations of other variables, or another field, with the scores.

        Parameters
        ----------
        other : Series, DataFrame, Dataset, DataArray, or the name of a column
            Its rows are matched by label. Each variable uses the rows that it has. One of
            categories or text gets its correlation ratio, from 0 to 1.

        Returns
        -------
        DataFrame, Dataset or DataArray
            The variables of `other` by components.

        Examples
        --------
        >>> air = datasets.airquality()
        >>> weather = air.drop(columns="ozone").pca.fit(1, standardize=True)
        >>> weather.correlate(air["ozone"]).round(2)
        component   PC1
        ozone      0.77
        """
        return correlate(self._scored, other)

    def regress(
        self, other: Any, *, method: Method = "sandwich", serial: bool | None = None
    ) -> Regression:
        """Regress other variables, or another field, on each standardized score in turn.

        Parameters
        ----------
        other : Series, DataFrame, Dataset, DataArray, or the name of a column
            Its rows are matched by label. Each variable uses the rows that it has.
        method : {"sandwich", "normal"}
            "sandwich" allows for heavy tails and autocorrelation. "normal" is Student's t test.
        serial : bool, optional
            Whether rows depend on their neighbours. By default, those labelled by time may.

        Examples
        --------
        >>> air = datasets.airquality()
        >>> weather = air.drop(columns="ozone").pca.fit(1, standardize=True)
        >>> weather.regress(air["ozone"]).coefficients.round(1)
        component   PC1
        ozone      24.6
        """
        return regress(self._scored, other, method, serial)

    @property
    def _scored(self) -> Scored:
        self._options.require_rows("Relating other variables")
        return Scored(self._layout, self._names, self._fit, self._score_unit)

    def _match(self, new: Any) -> Table:
        self._options.require_rows("Scoring new rows")
        return self._in_step(self._layout.as_given.match(new, self._fit.needed))

    def _in_step(self, table: Table) -> Table:
        if self._layout.lags > 1:
            require_steps_like(self._layout.times(), table.layout.times())
        return table
