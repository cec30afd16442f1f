"""Correlating and regressing p variables that took no part in a fit with its k scores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
lazy from scipy import special

from pca_accessor.arrays import Array, Rows, keep_only, reciprocal, slices
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.matrix.values import refuse_unusable
from pca_accessor.scatter.moments import ROUNDING
from pca_accessor.stats.spread import Sampler, product_inflation
from pca_accessor.stats.tests import SMALLEST_PVALUE


@dataclass
class Joint:
    """The moments of each variable x and standardized score y, over the rows that x has."""

    matrix: Matrix
    scores: Array
    unit: Array
    weights: Array
    #: x is taken as ``(value - centre) * scale``, which lies between -1 and 1.
    centre: Array
    scale: Array
    #: The share of the weight that each variable has.
    seen: Array
    x: Array
    xx: Array
    #: These are (k, p).
    y: Array
    yy: Array
    xy: Array

    @classmethod
    def of(cls, matrix: Matrix, scores: Array, unit: Array, weights: Array) -> Self:
        """Take the moments, in two passes. `unit` standardizes the scores."""
        highest, lowest = _by_column(matrix, partial(_extremes, weights), np.fmax)
        centre, spread = highest / 2 - lowest / 2, highest / 2 + lowest / 2
        scale = reciprocal(spread * (spread > ROUNDING * np.abs(centre)))
        sums = _by_column(matrix, partial(_sums, scores, unit, weights, centre, scale), np.add)
        with np.errstate(all="ignore"):
            x, xx = sums[1:3] / sums[0]
            y, yy, xy = np.split(sums[3:] / sums[0], 3)
        yy = np.where(yy - y * y > 1e-14 * yy, yy - y * y, np.nan)
        return cls(
            matrix,
            scores,
            unit,
            weights,
            centre,
            scale,
            sums[0] / weights.sum(),
            x,
            xx - x * x,
            y,
            yy,
            xy - x * y,
        )

    @property
    def correlations(self) -> Array:
        """The correlations (p, k). NaN for a constant."""
        found = self.xy / np.sqrt(np.where(self.xx > 0, self.xx, np.nan) * self.yy)
        return np.asarray(found.T.clip(-1, 1))

    @property
    def slopes(self) -> Array:
        """The slopes (p, k), in the variables' units."""
        return np.asarray((self.xy / self.yy * reciprocal(self.scale)).T)

    def sizes(self, counts: Array) -> tuple[Array, Array]:
        """Return each variable's number of rows, and their effective number."""
        terms = np.stack([counts, self.weights, self.weights**2 * reciprocal(counts)])
        step = partial(_seen_sums, terms)
        n_obs, weight, square = _by_column(self.matrix, step, np.add)
        return n_obs.round().astype(np.int64), weight**2 * reciprocal(square)

    @np.errstate(all="ignore")
    def normal_pvalues(self, n: Array) -> Array:
        """Return Student's two-sided p-values (p, k) for n independent rows."""
        r, dof = self.correlations, np.where(n > 2, n - 2, np.nan)[:, None]
        return _two_sided(r * np.sqrt(dof / (1 - r * r)), dof)

    @np.errstate(all="ignore")
    def pvalues(self, counts: Array, n: Array, timing: Iterable[Array]) -> Array:
        """Return p-values (p, k) from the spread of each row's influence on the slopes."""
        k, p = self.xy.shape
        sampler = Sampler(self.matrix, self.weights, counts, *timing)
        persistence = np.zeros(p + k)
        if sampler.steps is not None:
            persistence = sampler.spread(self._series, p + k).persistence
        found = np.empty((k, p))
        for span in slices(k, 1024 // p):
            floors = product_inflation(persistence[p:][span, None], persistence[:p]).ravel()
            spread = sampler.spread(partial(self._products, span), len(floors))
            errors, dof = spread.errors(floors, np.resize(n, len(floors)))
            found[span] = _two_sided((self.xy[span] * self.seen).ravel() / errors, dof).reshape(
                -1, p
            )
        return np.where(np.isnan(self.correlations), np.nan, found.T)

    def _centred(self, values: Array) -> Array:
        centred: Array = values - self.centre[:, None]
        centred *= self.scale[:, None]
        centred -= self.x[:, None]
        keep_only(centred, np.isfinite(centred))
        return centred

    def _standardized(self, rows: Rows) -> Array:
        return np.asarray(np.nan_to_num(self.scores[rows] * self.unit).T)

    def _series(self, values: Array, rows: Rows) -> Array:
        return np.vstack([self._centred(values), self._standardized(rows)])

    def _products(self, span: slice, values: Array, rows: Rows) -> Array:
        scores = self._standardized(rows)[span, None] - self.y[span, :, None]
        if (self.seen < 1 - 1e-12).any():
            scores *= ~np.isnan(values)
        residuals = scores * -np.nan_to_num(self.xy[span] / self.yy[span])[:, :, None]
        residuals += self._centred(values)
        residuals *= scores
        return np.asarray(residuals).reshape(-1, values.shape[1])


def correlation_ratios(matrix: Matrix, column: int, scores: Array, weights: Array) -> Array:
    """Return the root of the share of each score's variance that lies between a column's levels."""
    codes = np.asarray(matrix.map_rows(lambda block: block.peek()[:, [column]], 1))[:, 0]
    used = (weights > 0) & ~np.isnan(codes)
    codes, scores, weights = codes[used].astype(int), scores[used], weights[used]
    scores = scores - weights @ scores * reciprocal(weights.sum())
    sums = np.array([np.bincount(codes, weights * each) for each in scores.T])
    between = sums**2 @ reciprocal(np.bincount(codes, weights))
    return np.asarray(np.sqrt(between * reciprocal(weights @ scores**2, np.nan)))


def _two_sided(t: Array, dof: Array) -> Array:
    return np.asarray(np.maximum(2 * special.stdtr(dof, -np.abs(t)), SMALLEST_PVALUE))


def _seen_sums(terms: Array, block: Block) -> Array:
    return np.asarray(terms[:, block.rows] @ (1.0 * ~np.isnan(block.peek())))


def _by_column(
    matrix: Matrix, step: Callable[[Block], Array], merge: Callable[[Array, Array], Array]
) -> Array:
    if matrix.best_axis:
        return matrix.fold(1, step, lambda left, right: np.hstack([left, right]))
    return matrix.fold(0, step, merge)


def _extremes(weights: Array, block: Block) -> Array:
    """Return each column's maximum, and that of its negative."""
    values, used = block.peek(), weights[block.rows] > 0
    values = values if used.all() else values[used]
    highest = np.fmax.reduce(values, axis=0, initial=np.nan)
    extremes = np.stack([highest, -np.fmin.reduce(values, axis=0, initial=np.nan)])
    refuse_unusable(extremes)
    return extremes


def _sums(
    scores: Array, unit: Array, weights: Array, centre: Array, scale: Array, block: Block
) -> Array:
    values = block.read(minus=centre[block.columns])
    values *= scale[block.columns]
    weights, scores = weights[block.rows], (scores[block.rows] * unit).T
    if not weights.all():
        keep_only(scores, weights > 0)
    weighted = scores * weights
    seen = np.isfinite(values)
    if seen.all():
        seen = seen[:, :1]
    else:
        np.copyto(values, 0.0, where=~seen)
    seen, ones = seen.astype(float), np.ones(values.shape[1])
    return np.vstack(
        [
            weights @ seen * ones,
            weights @ values,
            weights @ values**2,
            weighted @ seen * ones,
            (weighted * scores) @ seen * ones,
            weighted @ values,
        ]
    )
