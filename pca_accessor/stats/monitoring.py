"""The limits of T2 and SPE for a fit's own rows, and for new ones.

Fitted rows lie closer to the components than others will, so new rows are judged by rows that
were held out of a fit: dealt out singly, or in stretches of time.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import iadd
from typing import Literal

import numpy as np

from pca_accessor.arrays import Array, reciprocal
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import Block, InMemory, Matrix
from pca_accessor.model import Model
from pca_accessor.models.distances import t2_and_spe
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.models.pca import TableFit
from pca_accessor.models.rows import AnalysedRows
from pca_accessor.models.scores import project
from pca_accessor.scatter.moments import ROUNDING
from pca_accessor.solvers.kernel import gram_of, kernel_scores
from pca_accessor.stats.factors import mean_floor
from pca_accessor.stats.limits import shared_alpha, skewness, spe_limit, squared_distance_limit
from pca_accessor.stats.serial import scores_dependence

#: The fitted rows, or new ones. For those the folds take turns, go by value, or go by time.
type Kind = Literal["fitted", "new", "independent", "serial"]

#: Cross-validation stops once it has held out this many rows.
_ENOUGH_HELD_OUT = 50_000


@dataclass
class Limits:
    """Works out the limits of one fit, and keeps with it what they rest on."""

    fit: TableFit
    #: Each row's step in time, if that is not its place.
    steps: Array | None = None

    def of(self, alpha: float, kind: Kind) -> tuple[float, float]:
        """Return the limits of T2 and of SPE, which flag `alpha` of clean rows between them."""
        fit, model, new = self.fit, self.fit.model, kind != "fitted"
        count, off_model = int(np.count_nonzero(model.values > 0)), math.nan
        n, along = float(model.n_effective), 0.0
        if fit.has_spe_limit(new) and not fit.discards_nothing:
            alpha = shared_alpha(alpha)
        if kind == "serial" and (inflation := self.moments(kind)[6]) > 1:
            n = max(n / inflation, min(n, 10.0))
            along = spe_limit(alpha, self.moments(kind)[3:6], n, new=True)
        if fit.has_spe_limit(new):
            powers = self.moments(kind)[:3]
            # Skewed distances tell their own spread less well than so many normal ones would.
            told = n if kind == "new" else max(n / (1 + skewness(powers) ** 2 / 2), min(n, 10.0))
            off_model = spe_limit(alpha, powers, told, new=new) * float(model.total)
        elif new and count < model.active.sum():
            # The fitted rows obey an exact relation, which only rounding may break.
            size = np.square(model.centre * model.multiplier).sum()
            off_model = float(1e-12 * model.total + (10 * ROUNDING) ** 2 * size)
        n, ddof = float(model.n_effective), fit.options.ddof
        return max(squared_distance_limit(alpha, count, n, ddof, new=new), along), off_model

    def moments(self, kind: Kind) -> Array:
        """Return three moments of SPE over the total variance, three of T2, and their inflation."""
        fit = self.fit
        if kind == "independent" and fit.model.n_obs > max(
            _ENOUGH_HELD_OUT, 200 * len(fit.model.mean)
        ):
            kind = "new" if fit.imputed else "fitted"  # So many rows fit no better than new ones.
        if kind not in fit.spe_moments:
            with np.errstate(all="ignore"):
                fit.spe_moments[kind] = self._measured(kind)
        return fit.spe_moments[kind]

    def _measured(self, kind: Kind) -> Array:
        fit, model = self.fit, self.fit.model
        data = fit.spectra.data()
        if kind == "fitted":
            sums = data.fold(0, partial(_fitted_sums, model), iadd)
            return np.asarray(sums[1:] / sums[0])
        data = data.counted()
        n, p = data.shape
        count = min(n, 10 if model.n_obs * p > 10**6 or kind == "serial" else 25)
        rows = AnalysedRows.under(model, data, fit.options.for_prepared())
        steps = None if kind != "serial" else np.arange(n) if self.steps is None else self.steps
        folds = np.arange(n) % count if kind == "new" else rows.folds(count, steps)
        tried = min(
            count, (1 if steps is None else 2) + _ENOUGH_HELD_OUT * count // int(model.n_obs)
        )
        # Many variables make each fit dear, and the SPE of a few rows tell much.
        tried = (
            min(tried, 4)
            if kind != "new" and fit.options.estimates_scale and p > n > 200
            else tried
        )
        t2, spe = self._held_out(data, rows, np.where(folds < tried, folds, -1)).T
        weights = rows.weights
        if fit.imputed:
            observed = fit.spectra.source().map_rows(partial(_observed, model), 1)[:, 0]
            spe, weights = spe * reciprocal(observed, np.nan), weights * observed
        sums = _powers(spe / model.total, weights), _powers(t2, rows.weights)
        inflation = 1.0 if steps is None else self._inflation(data, rows, steps)
        return np.concatenate([*(each[1:] / each[0] for each in sums), [inflation]])

    def _held_out(self, data: Matrix, rows: AnalysedRows, folds: Array) -> Array:
        """Return each row's T2 and SPE under the fit of the other folds."""
        model, found = self.fit.model, np.full((len(folds), 2), np.nan)
        options = replace(self.fit.options, n_components=model.count, at_most=True)
        fixed = options.scatter.is_product and not options.estimates_scale and options.center
        wide = 100 < len(folds) < data.shape[1] and isinstance(data, InMemory)
        gram = gram_of(rows.matrix) if fixed and wide and model.ratio.sum() < 1 - 1e-6 else None
        for fold in np.unique(folds[folds >= 0]).tolist():
            (held,), weights = (folds == fold).nonzero(), rows.weights * (folds != fold)
            if gram is not None and np.count_nonzero(weights) > 1:
                scores, spe, values = kernel_scores(gram, weights, model.count)
                found[held] = np.column_stack([scores**2 @ (1 / values), spe])[held]
                continue
            with suppress(TooLittleDataError):
                other = estimate_prepared(data.with_weights(weights), options).model
                found[held] = data.take_rows(held).map_rows(partial(t2_and_spe, other), 2)
        return found

    def _inflation(self, data: Matrix, rows: AnalysedRows, steps: Array) -> float:
        """Return how many serial rows tell as much as one independent row."""
        model = self.fit.model.keep(min(self.fit.model.count, 3))
        unit = replace(model, vectors=model.vectors * reciprocal(model.score_deviations))
        scores = np.asarray(project(unit, data))
        dependent, persistence = scores_dependence(scores, rows.weights, rows.counts, steps)
        return max(mean_floor(persistence), 1.0) if dependent else 1.0


def _observed(model: Model, block: Block) -> Array:
    """Return the share of a complete row's residual that each row has: filled cells have none."""
    gaps = np.isnan(block.peek()).sum(axis=1, keepdims=True, where=model.active)
    return np.asarray(1 - gaps / (model.active.sum() - model.count))


def _fitted_sums(model: Model, block: Block) -> Array:
    spe = t2_and_spe(model, block)[:, 1] / model.total
    return _powers(spe, np.ones(len(spe)) if block.weights is None else block.weights)


def _powers(values: Array, weights: Array) -> Array:
    """Return the weighted sums of the powers 0 to 3."""
    counted = ~np.isnan(values) & (weights > 0)
    return np.asarray(weights[counted] @ np.vander(values[counted], 4, increasing=True))
