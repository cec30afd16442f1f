"""How rows relate to the components, and which of them are outliers."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from pca_accessor.arguments import check_choice, check_fraction
from pca_accessor.arrays import Array, MaybeLazy, reciprocal
from pca_accessor.labels.layout import ROWS, VARIABLES, Table
from pca_accessor.matrix.source import Source
from pca_accessor.matrix.threads import threads_for
from pca_accessor.matrix.wrap import matrix_of
from pca_accessor.models import distances
from pca_accessor.models.mahalanobis import squared_distances
from pca_accessor.models.pca import TableFit
from pca_accessor.prepare.steps import prepared, relabelled
from pca_accessor.results.one_table import OneTable
from pca_accessor.results.plotting_observations import ObservationPlots
from pca_accessor.results.properties import Input, Namespace, Of, column, like_input, table
from pca_accessor.stats.limits import squared_distance_limit
from pca_accessor.stats.monitoring import Kind, Limits
from pca_accessor.stats.serial import check_method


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
        result._options.require_rows("Judging rows")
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
        shares = self._over_rows(distances.cos2, len(self._names), self._fit)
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
        squares = squared_distances(self._fit.spectra, prepared(self._fit.steps, self._source()))
        return self._layout.label(np.sqrt(squares), [ROWS], "mahalanobis")

    @like_input
    def t2_contributions(self) -> Any:
        """Each variable's part in the T2 of `outliers`. Parts can be negative."""
        return self._layout.label(self._parts("t2"), [ROWS, VARIABLES], "t2_contributions")

    @like_input
    def spe_contributions(self) -> Any:
        """Each variable's part in the SPE of `outliers`. Infinite for a constant that moved."""
        return self._layout.label(self._parts("spe"), [ROWS, VARIABLES], "spe_contributions")

    @property
    def plot(self) -> ObservationPlots:
        """The monitoring chart. Call it, or its method `contributions`."""
        return ObservationPlots(self)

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
        n, options = float(self._fit.model.n_effective), self._fit.options
        rank, exact = self._fit.spectra.rank, method == "exact"
        return math.sqrt(
            squared_distance_limit(alpha, rank, n, options.ddof, new=self._new, exact=exact)
        )

    def outliers(
        self,
        alpha: float = 0.05,
        method: Literal["resistant", "classical"] = "resistant",
        *,
        serial: bool | None = None,
    ) -> pd.DataFrame:
        """Flag the rows that are far out along the kept components (T2) or off them (SPE).

        Parameters
        ----------
        alpha : float
            The share of clean, normal rows that the two limits flag between them.
        method : {"resistant", "classical"}
            Judge against the fit of the inlying rows, so that outliers cannot hide, or against
            the fit of all. "resistant" also flags a row that moves a constant variable.
        serial : bool, optional
            Whether the fitted rows depend on their neighbours, which widens the resistant
            limits for new rows. By default, rows that are labelled by time may.

        Returns
        -------
        DataFrame
            `t2`, `t2_limit`, `spe`, `spe_limit` and the nullable `is_outlier`. Where
            nothing is discarded there is no SPE limit, and T2 takes all of `alpha`. With
            all components of wide data the fitted rows have no limit at all, and so no
            flags: call `PCAResult.keep` first.

        Examples
        --------
        >>> rows = datasets.banknotes().query("status == 'counterfeit'").pca.fit(3).observations
        >>> [int(rows.outliers(0.01, each).is_outlier.sum()) for each in ("classical", "resistant")]
        [2, 16]
        """
        check_fraction("alpha", alpha)
        check_choice("method", method, ("resistant", "classical"))
        check_method("sandwich", serial)
        resistant = method == "resistant" and not self._fit.options.textbook
        with self._computing():
            fit = self._fit.inlying() if resistant else self._fit
            # A row of weight zero took no part in the fit, and so is as good as new.
            unfitted = self._new or (fit.weights is not None and bool((fit.weights == 0).any()))
            kind, limits = (
                self._limits(fit, serial) if resistant and unfitted else ("new", Limits(fit))
            )
            own = limits.of(alpha, kind if self._new else "fitted")
            flag = partial(_flagged, own, limits.of(alpha, kind) if unfitted else own)
            measure = partial(distances.monitored, slack=self._slack(fit) if resistant else None)
            values = self._over_rows(measure, 3, fit)
        return self._layout.row_report(values, pd.Index(["t2", "spe", "weight"]), flag)

    def _measure_for_saving(self) -> None:
        """Work out what the limits for new rows rest on, where that is quick."""
        model = self._fit.model
        if len(model.mean) <= min(int(model.n_obs), 1000) or len(model.mean) * model.n_obs <= 10**7:
            with self._computing():
                inlying = self._fit.inlying()
                for serial in (None, False, True):
                    kind, limits = self._limits(inlying, serial)
                    limits.of(0.05, kind)
                Limits(self._fit).of(0.05, "new")

    def _limits(self, fit: TableFit, serial: bool | None) -> tuple[Kind, Limits]:
        """Return how new rows are to be judged: by folds in time, if the rows have times."""
        steps = self._result._evidence.steps
        known = self._fit.spectra.measured.setdefault("timed", np.array([steps is not None]))
        serial = known[0] and not fit.options.frequencies if serial is None else serial
        return "serial" if serial else "independent", Limits(fit, steps)

    def _slack(self, fit: TableFit) -> Array | None:
        return (
            None if fit.options.textbook else distances.slack_of_constants(fit.model, fit.options)
        )

    def _computing(self) -> AbstractContextManager[object]:
        return threads_for(self._result._evidence.shape, busy=True)

    def _parts(self, name: str, rows: Array | None = None) -> MaybeLazy:
        """Split the "t2" or the "spe" of all rows, or of some, among the variables."""
        with self._computing():
            fit = self._fit.inlying()
            spe = partial(distances.spe_contributions, slack=self._slack(fit))
            measure = spe if name == "spe" else distances.t2_contributions
            return self._over_rows(measure, len(fit.model.mean), fit, rows)

    def _over_rows(
        self, measure: Callable[..., Array], width: int, fit: TableFit, rows: Array | None = None
    ) -> MaybeLazy:
        data = prepared(fit.steps, self._source() if self._new else fit.spectra.source())
        data = data if rows is None else data.counted().take_rows(rows)
        return data.map_rows(partial(measure, fit.model), width)


def _flagged(
    limits: tuple[float, float], weightless_limits: tuple[float, float], values: pd.DataFrame
) -> pd.DataFrame:
    t2, spe, weight = values.to_numpy().T
    t2_limit, spe_limit = (
        np.where((weight > 0) | np.isnan(t2), *pair)
        for pair in zip(limits, weightless_limits, strict=True)
    )
    unknown = np.isnan(t2) | (np.isnan(t2_limit) & np.isnan(spe_limit) & ~np.isinf(spe))
    flags = pd.arrays.BooleanArray((t2 > t2_limit) | (spe > spe_limit) | np.isinf(spe), unknown)
    columns = {"t2": t2, "t2_limit": t2_limit, "spe": spe, "spe_limit": spe_limit}
    return pd.DataFrame({**columns, "is_outlier": flags}, values.index)
