"""A PCA for each moving window."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, reciprocal
from pca_accessor.io import describe
from pca_accessor.io.display import Report, counted, shorten
from pca_accessor.labels.layout import ROWS, VARIABLES, Axis, Layout
from pca_accessor.labels.matching import locate_label
from pca_accessor.model import Model
from pca_accessor.models.windows.fit import RollingFit
from pca_accessor.results.base import Components, Result
from pca_accessor.results.pca import PCAResult
from pca_accessor.results.plotting_batches import RollingPlots
from pca_accessor.results.properties import Input, column, like_input, table


@dataclass(frozen=True, eq=False, repr=False)
class RollingPCAResult[Data: Input](Result[Data]):
    """A PCA for each window, on the input's rows. Each sign follows the window before.

    ``.pca.fit`` on `rolling`, `expanding` or `ewm` returns it. Tables have NaN where a
    window has too few usable rows. ``result[label]`` is the `PCAResult` of the window at
    that row; for a panel, give ``result[group, label]``.

    Examples
    --------
    >>> weather = datasets.airquality()[["wind", "temperature"]]
    >>> result = weather.rolling(30).pca.fit(1, standardize=True, lag=1)
    >>> int(result.eigenvalues.PC1.count()), int(result.scores.PC1.count())
    (124, 123)
    >>> result["1973-09-30"].n_obs
    30
    """

    _fit: RollingFit
    #: The layout of all input rows, of which `_layout` has every `step`-th.
    _whole: Layout
    _panel: pd.Index | None

    _kind = "windows"
    _exported = (
        "eigenvalues",
        "explained_variance_ratio",
        "loadings",
        "scores",
        "drift",
        "n_obs",
        "n_variables",
        "mean",
        "scale",
        "standardized_scores",
    )

    __iter__ = None

    @table
    def eigenvalues(self) -> Any:
        """The variance of each component in the window at each row."""
        return self._by_row(self._model.values, "eigenvalues")

    @table
    def explained_variance_ratio(self) -> Any:
        """Each component's share of the total variance in the window at each row."""
        return self._by_row(self._model.ratio, "explained_variance_ratio")

    @like_input
    def loadings(self) -> Any:
        """Unit eigenvectors, by row and variable. NaN for a series that sits out."""
        vectors = self._fit.by_row(self._model.vectors)
        vectors[~self._fit.by_row(self._model.active, False)] = np.nan
        return self._layout.label(vectors, [ROWS, VARIABLES, self._names], "loadings")

    @table
    def scores(self) -> Any:
        """Each row's scores under the model whose window is `lag` rows earlier."""
        return self._scores_to_hand_out()

    @table
    def standardized_scores(self) -> Any:
        """The scores over the square roots of their own model's eigenvalues."""
        inverse = reciprocal(self._model.score_deviations, np.nan)[self._fit.scoring]
        return self._layout.label(
            self._scores * inverse, [ROWS, self._names], "standardized_scores"
        )

    @like_input
    def mean(self) -> Any:
        """Each variable's mean in the window at each row. NaN for a series that sits out."""
        return self._layout.label(
            self._fit.by_row(self._model.mean), [ROWS, VARIABLES], "mean", units=True
        )

    @like_input
    def scale(self) -> Any:
        """What each variable is divided by in the window at each row: its deviation, or 1."""
        standardized = self._fit.options.standardize
        scale = self._fit.by_row(self._model.scale(standardized))
        return self._layout.label(scale, [ROWS, VARIABLES], "scale", units=standardized)

    @column
    def n_variables(self) -> Any:
        """The number of variables that take part in the window at each row."""
        counts = self._fit.by_row(self._model.active.sum(axis=1), 0)
        return self._layout.label(counts, [ROWS], "n_variables")

    @column
    def drift(self) -> Any:
        """The largest principal angle to the previous window's components, in degrees."""
        return self._layout.label(self._fit.drift(), [ROWS], "drift")

    @column
    def n_obs(self) -> Any:
        """The number of usable rows in each window."""
        return self._layout.label(self._fit.by_row(self._model.n_obs, 0), [ROWS], "n_obs")

    @property
    def plot(self) -> RollingPlots:
        """The plots. Call it for an overview, or one of its methods for a single plot."""
        return RollingPlots(self, self._fit, self._panel)

    def reconstruct(self, components: Components = None) -> Data:
        """Return each row as the model that scores it gives it, gaps included.

        Parameters
        ----------
        components : label, int or list, optional
            Use only these, by name or by number from 1. The mean is always included.

        Examples
        --------
        >>> air = datasets.airquality()
        >>> result = air.rolling(40, min_periods=20).pca.fit(2, standardize=True)
        >>> int(air.ozone[-30:].count()), int(result.reconstruct().ozone[-30:].count())
        (29, 30)
        """
        fit = replace(self._fit, scores=self._only(components))
        rebuilt: Data = self._as_data(fit.reconstruct(), differences=False)
        return rebuilt

    def residuals(self) -> Data:
        """Return each row less its reconstruction by the model that scores it. Gaps stay NaN."""
        left: Data = self._as_data(self._fit.residuals(), differences=True)
        return left

    def summary(self) -> pd.DataFrame:
        """Return the `lowest`, `median` and `highest` share of variance over the windows."""
        ratios = pd.DataFrame(self._fit.by_row(self._model.ratio), columns=self._names.view())
        known = ratios.loc[:, ratios.notna().any()]
        columns = {"lowest": ratios.min(), "median": known.median(), "highest": ratios.max()}
        return pd.DataFrame(columns, self._names.view())

    def __getitem__(self, label: Hashable) -> PCAResult[Data]:
        index, own = self._layout.row_index, self._fit.own
        if self._panel is not None and isinstance(label, tuple) and len(label) > index.nlevels:
            within = self._fit.rows_of(locate_label(self._panel, label[0], "groups"))
            label = label[1] if len(label) == 2 else label[1:]
            index, own = index[within], own[within]
        member = own[locate_label(index, label, "rows")]
        if member < 0 or not self._fit.batch.fitted[member]:
            raise ValueError(f"The window at {label!r} has too few usable rows. See n_obs.")
        fit, rows = self._fit.window(member)
        # A window of lagged rows is a table of the lagged variables.
        layout = replace(cast("Any", self._whole.take_rows(rows)), given=None, lags=1)
        return PCAResult(layout, self._names[: fit.model.count], fit)

    def _as_data(self, values: Array, differences: bool) -> Any:
        """Label rows like the input: of any lags, only the present one."""
        return self._layout.as_given.label_data(values[:, :: self._layout.lags], differences)

    @property
    def _members(self) -> tuple[list[Axis], Model]:
        models = self._model[self._fit.own]
        models.mean[self._fit.own < 0] = np.nan
        return [ROWS], models

    def _by_row(self, values: Array, name: str) -> Any:
        return self._layout.label(self._fit.by_row(values), [ROWS, self._names], name)

    @property
    def _model(self) -> Model:
        return self._fit.batch.models

    @property
    def _scores(self) -> Array:
        return self._fit.scores

    def _flipped(self, signs: Array) -> Self:
        return replace(self, _fit=self._fit.flipped(signs))

    def _tables(self) -> dict[str, pd.DataFrame]:
        own: Any = self
        tables = super()._tables()
        with suppress(ValueError):  # The data may be gone.
            tables["residuals"] = own.residuals()
        return tables

    def _report(self) -> Report:
        fit = self._fit
        (fitted,) = fit.by_row(fit.batch.fitted, False).nonzero()
        windows = f"{len(fitted):,} of {len(fit.own):,} fitted"
        if self._panel is not None:
            windows += f", in {counted(len(self._panel), 'group')}"
        facts, excerpts, notes = {"Windows": windows}, [], []
        if len(fitted):
            sizes = self._model.n_obs[fit.own[fitted]]
            extremes = dict.fromkeys(f"{size:,}" for size in (sizes.min(), sizes.max()))
            facts["Windows"] += f", on {' to '.join(extremes)} rows each"
            last = self._model[fit.own[fitted[-1]]]
            at = f" at {shorten(self._layout.row_index[int(fitted[-1])])}"
            summary = describe.variance_table(last.values, last.ratio, self._names)
            loadings = last.shown(last.vectors)
            notes = describe.variable_notes(self._layout, last, fit.options)
            excerpts = [
                describe.variance_excerpt(summary, f"Variance{at}"),
                describe.loadings_excerpt(self._layout, loadings, self._names, f"Loadings{at}"),
            ]
        if fit.filled:
            facts["Gaps"] = f"{100 * fit.filled:.2g}% of the values filled from earlier rows"
        facts["Scores"] = (
            f"from the window {counted(fit.lag, 'row')} earlier" if fit.lag else "in sample"
        )
        return Report(
            f"Moving PCA of the {describe.matrix_name(fit.options)} matrix: "
            + describe.components(self._model.count),
            facts | describe.variable_facts(self._layout, self._model, self.excluded),
            excerpts,
            notes,
        )
