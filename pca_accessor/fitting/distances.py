"""What a model says about each row of a block, beyond its scores."""

import numpy as np

from pca_accessor.blocks.arrays import Array, keep_only, reciprocal, times
from pca_accessor.blocks.checks import refuse_unusable
from pca_accessor.blocks.matrix import Block
from pca_accessor.fitting.model import Model


def _centred(model: Model, block: Block) -> Array:
    values = block.read(minus=model.centre)
    if not model.active.all():
        keep_only(values, model.active)
    return values


def _row_squares(values: Array) -> Array:
    squares: Array = np.einsum("ij,ij->i", values, values)
    return squares


def cos2(model: Model, block: Block) -> Array:
    """Return the squared cosines of each analysed row with the components."""
    values = _centred(model, block)
    values *= model.multiplier
    shares = np.square(times(values, model.vectors))
    shares *= reciprocal(_row_squares(values), np.nan)[:, None]
    return shares


def t2_and_spe(model: Model, block: Block) -> Array:
    """Return each row's squared distances along the components and from them."""
    values = _centred(model, block)
    values *= model.multiplier
    real = model.values > 0
    scores = times(values, model.vectors[:, real])
    t2 = np.square(scores) @ (1 / model.values[real])
    if real.sum() == model.active.sum():
        return np.column_stack([t2, 0 * t2])
    values -= times(scores, model.vectors[:, real].T)
    return np.column_stack([t2, _row_squares(values)])


def t2_spe_and_weight(model: Model, block: Block) -> Array:
    """Return `t2_and_spe`, and each row's weight."""
    distances = t2_and_spe(model, block)
    weights = np.ones(len(distances)) if block.weights is None else block.weights
    return np.column_stack([distances, weights])


def score_powers(model: Model, block: Block) -> Array:
    """Sum the powers 0, 2 and 4 of a block of scores, standardized and weighted."""
    inverse = reciprocal(model.score_deviations)
    squares = np.square(block.peek() * inverse)
    gappy = np.isnan(squares[:, 0])
    squares[gappy] = 0.0
    weights = ~gappy * (1.0 if block.weights is None else block.weights)
    return np.stack([np.full(model.count, weights.sum()), weights @ squares, weights @ squares**2])


def contributions(factors: Array, block: Block) -> Array:
    """Return a block of scores squared, weighted, and multiplied by `factors`."""
    shares: Array = np.square(block.peek()) * factors
    return shares if block.weights is None else shares * block.weights[:, None]


def squared_distances(model: Model, whitener: Array, block: Block) -> Array:
    """Return each row's squared Mahalanobis distance."""
    return _row_squares(times(_centred(model, block), whitener))[:, None]


def t2_contributions(model: Model, block: Block) -> Array:
    """Split each row's T2 among the variables."""
    values = _centred(model, block)
    scores = times(values, model.projection * reciprocal(model.values))
    values *= times(scores, model.projection.T)
    values[:, ~model.active] = np.nan
    return values


def residuals(model: Model, scores: Array | None, fitted: bool, block: Block) -> Array:
    """Return each row less its reconstruction, in the data's units."""
    values = block.read(minus=model.mean)
    refuse_unusable(values)
    if fitted:
        # Edits to what sat out go unnoticed, but it is known to have been constant.
        values[:, ~model.active] = 0 * model.mean[~model.active]
    if scores is None:
        own = values if model.active.all() else np.where(model.active, values, 0.0)
        values -= times(times(own, model.projection), model.regression.T)
    else:
        values -= scores[block.rows] @ model.regression.T
    return values


def reconstruct(regression_and_mean: Array, block: Block, out: Array) -> None:
    """Write the data that a block of scores stands for."""
    scores = block.peek()
    with_ones = np.vstack([scores.T, np.ones(len(scores))])
    np.matmul(regression_and_mean, with_ones, out=out.T)
