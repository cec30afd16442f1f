"""How rows relate to the components, and which of them are outliers."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_choice, check_fraction
from pca_accessor.arrays import Array, MaybeLazy, reciprocal
from pca_accessor.labels.layout import ROWS, VARIABLES, Table
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.model import Model
from pca_accessor.models import distances
from pca_accessor.prepare.steps import prepared, relabelled
from pca_accessor.results.base import OneTable
from pca_accessor.results.properties import Input, Namespace, Of, column, like_input, table
from pca_accessor.scatter.moments import ROUNDING
from pca_accessor.stats.limits import shared_alpha, spe_limit, squared_distance_limit


class Observations[Data: Input](Namespace, Of[Data]):
    """Diagnostics for each row, from `PCAResult.observations` or `PCAResult.diagnose`.

    A row with gaps has NaN, and a missing outlier flag.

    Examples
    --------
    >>> rows = datasets.banknotes().pca.fit(2).observations
    >>> int((rows.mahalanobis > rows.mahalanobis_limit(alpha=0.01)).sum())
    8
    >>> list(rows.outliers())
    ['t2', 't2_limit', 'spe', 'spe_limit', 'is_outlier']
    """

    def __init__(self, result: OneTable[Data], new: Table | None = None) -> None:
        # Holding the result keeps its scores safe from edits to `result.scores`.
        self._result: OneTable[Data] = result
        self._fit, self._names, self._new = result._fit, result._names, new is not None
        self._layout = result._layout if new is None else relabelled(self._fit.steps, new.layout)
        self._scores, self._source = self._fit.scores, self._fit.spectra.source
        if new is not None:
            with new.computing() as matrix:
                self._source, self._scores = Source.holding(matrix), self._fit.project(matrix)

    @table
    def cos2(self) -> Any:
        """The share of each row's squared distance from the mean that lies along each component."""
        shares = self._over_rows(distances.cos2, len(self._names))
        return self._layout.label(shares, [ROWS, self._names], "cos2")

    @table
    def contributions(self) -> Any:
        """Each row's share of each component. Over the fitted rows, they sum to 1."""
        fit = self._fit
        weight, totals, _ = fit.score_powers
        factors = reciprocal(totals * fit.model.values, np.nan)
        scores = matrix_of(self._scores)
        if self._new:
            factors *= weight / fit.model.n_obs  # A new row has the mean weight.
        else:
            scores = scores.with_weights(fit.weights)
        shares = scores.map_rows(partial(distances.contributions, factors), len(factors))
        return self._layout.label(shares, [ROWS, self._names], "contributions")

    @column
    def mahalanobis(self) -> Any:
        """Each row's distance from the mean, over all components, however few are kept."""
        return self._layout.label(self._mahalanobis, [ROWS], "mahalanobis")

    @like_input
    def t2_contributions(self) -> Any:
        """Each variable's part in each row's T2. The parts sum to it, and can be negative."""
        parts = self._over_rows(distances.t2_contributions, len(self._fit.model.mean))
        return self._layout.label(parts, [ROWS, VARIABLES], "t2_contributions")

    def mahalanobis_limit(
        self, alpha: float = 0.05, method: Literal["exact", "f"] = "exact"
    ) -> float:
        """Return the distance that a share `alpha` of normal rows exceeds.

        Parameters
        ----------
        alpha : float
            The share of clean, normal rows beyond the limit.
        method : {"exact", "f"}
            "exact" uses the beta distribution for fitted rows and F for new ones. "f" is
            ``sqrt(r * F(r, n - r - 1))`` for rank r.

        Returns
        -------
        float
            NaN if there are fewer than r + 2 rows.
        """
        check_fraction("alpha", alpha)
        check_choice("method", method, ("exact", "f"))
        if self._new and self._fit.imputed:
            raise ValueError(
                "Imputed values hide some of the variance, so this limit would flag too many "
                "new rows. Use outliers(), or fit with missing='listwise'."
            )
        return math.sqrt(self._limit(alpha, self._fit.spectra.rank, self._new, method == "exact"))

    def outliers(self, alpha: float = 0.05) -> pd.DataFrame:
        """Flag the rows that are far out along the kept components (T2) or off them (SPE).

        Parameters
        ----------
        alpha : float
            The share of clean, normal rows that the two limits flag between them.

        Returns
        -------
        DataFrame
            `t2`, `t2_limit`, `spe`, `spe_limit` and the nullable `is_outlier`. Where
            nothing is discarded there is no SPE limit, and T2 takes all of `alpha`. With
            all components of wide data the fitted rows have no limit at all, and so no
            flags: call `PCAResult.keep` first.
        """
        check_fraction("alpha", alpha)
        weights = self._fit.weights
        own = self._limits(alpha, self._new)
        # A row of weight zero took no part in the fit, and so is as good as new.
        unfitted = not self._new and weights is not None and bool((weights == 0).any())
        flag = partial(_flagged, own, self._limits(alpha, new=True) if unfitted else own)
        values = self._over_rows(distances.t2_spe_and_weight, 3)
        return self._layout.row_report(values, pd.Index(["t2", "spe", "weight"]), flag)

    def _limits(self, alpha: float, new: bool) -> tuple[float, float]:
        """Return the limits of T2 and of SPE."""
        fit, model = self._fit, self._fit.model
        count, off_model = int(np.count_nonzero(model.values > 0)), math.nan
        if fit.has_spe_limit(new):
            alpha = alpha if fit.discards_nothing else shared_alpha(alpha)
            relative = spe_limit(
                alpha, fit.spe_distribution(new), float(model.n_effective), new=new
            )
            off_model = relative * float(model.total)
        elif new and count < model.active.sum():
            # The fitted rows obey an exact relation, which only rounding may break.
            size = np.square(model.centre * model.multiplier).sum()
            off_model = float(1e-12 * model.total + (10 * ROUNDING) ** 2 * size)
        return self._limit(alpha, count, new, exact=True), off_model

    @property
    def _mahalanobis(self) -> MaybeLazy:
        step = partial(distances.squared_distances, self._fit.model, self._fit.spectra.whitener())
        return np.sqrt(self._data().map_rows(step, 1)[:, 0])

    def _limit(self, alpha: float, rank: int, new: bool, exact: bool) -> float:
        n, ddof = float(self._fit.model.n_effective), self._fit.options.ddof
        return squared_distance_limit(alpha, rank, n, ddof, new=new, exact=exact)

    def _data(self) -> Matrix:
        return prepared(self._fit.steps, self._source())

    def _over_rows(self, measure: Callable[[Model, Block], Array], width: int) -> MaybeLazy:
        return self._data().map_rows(partial(measure, self._fit.model), width)


def _flagged(
    limits: tuple[float, float], weightless_limits: tuple[float, float], values: pd.DataFrame
) -> pd.DataFrame:
    t2, spe, weight = values.to_numpy().T
    t2_limit, spe_limit = (
        np.where(weight > 0, *pair) for pair in zip(limits, weightless_limits, strict=True)
    )
    unknown = np.isnan(t2) | (np.isnan(t2_limit) & np.isnan(spe_limit))
    flags = pd.arrays.BooleanArray((t2 > t2_limit) | (spe > spe_limit), unknown)
    columns = {"t2": t2, "t2_limit": t2_limit, "spe": spe, "spe_limit": spe_limit}
    return pd.DataFrame({**columns, "is_outlier": flags}, values.index)
