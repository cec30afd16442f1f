"""Correlating variables that took no part in a fit with its scores."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pca_accessor.arrays import Array, keep_only, reciprocal
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.matrix.values import refuse_unusable
from pca_accessor.scatter.moments import ROUNDING


def correlations(matrix: Matrix, scores: Array, unit: Array, weights: Array) -> Array:
    """Correlate each column with each score, over the rows it has. `unit` standardizes those."""
    highest, lowest = _by_column(matrix, partial(_extremes, weights), np.fmax)
    centre, spread = highest / 2 - lowest / 2, highest / 2 + lowest / 2
    scale = reciprocal(spread * (spread > ROUNDING * np.abs(centre)))
    sums = _by_column(matrix, partial(_sums, scores, unit, weights, centre, scale), np.add)
    with np.errstate(all="ignore"):
        x, xx = sums[1:3] / sums[0]
        y, yy, xy = np.split(sums[3:] / sums[0], 3)
        variances = (xx - x * x) * (yy - y * y)
        found = (xy - x * y) / np.sqrt(np.where(variances > 0, variances, np.nan))
    return np.asarray(found.T.clip(-1, 1))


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
