"""What a model says about each row of a block, beyond its scores.

T2 is Hotelling's distance along the components, and SPE the squared distance from them
(Jackson 1991). Blocks are (n, p), or (n, k) of scores.
"""

import numpy as np

from pca_accessor.arrays import Array, reciprocal, times
from pca_accessor.matrix.blocks import Block
from pca_accessor.matrix.values import refuse_unusable
from pca_accessor.model import Model
from pca_accessor.models.scores import Projector, explained
from pca_accessor.options import Options
from pca_accessor.prepare.screening import rounding_in_field


def _analysed(model: Model, block: Block) -> Array:
    return Projector.of(model).analysed(block.read(minus=model.centre))


def _row_squares(values: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", values, values))


def cos2(model: Model, block: Block) -> Array:
    """Return the squared cosines of each analysed row with the components."""
    values = _analysed(model, block)
    shares = np.square(times(values, model.vectors))
    shares *= reciprocal(_row_squares(values), np.nan)[:, None]
    return shares


def t2_and_spe(model: Model, block: Block) -> Array:
    """Return each row's squared distances along the components and from them."""
    values = _analysed(model, block)
    real = model.values > 0
    scores = times(values, model.vectors[:, real])
    t2 = np.square(scores) @ (1 / model.values[real])
    if real.sum() == model.active.sum():
        return np.column_stack([t2, 0 * t2])
    values -= times(scores, model.vectors[:, real].T)
    return np.column_stack([t2, _row_squares(values)])


def monitored(model: Model, block: Block, slack: Array | None) -> Array:
    """Return `t2_and_spe`, and each row's weight. Moving a constant makes the SPE infinite."""
    found = t2_and_spe(model, block)
    if slack is not None:
        found[_moved(model, slack, block).any(axis=1) & ~np.isnan(found[:, 1]), 1] = np.inf
    return np.column_stack([found, np.ones(len(found)) if block.weights is None else block.weights])


def spe_contributions(model: Model, block: Block, slack: Array | None) -> Array:
    """Split each row's SPE among the variables."""
    moved = None if slack is None else _moved(model, slack, block)
    values, real = _analysed(model, block), model.values > 0
    values -= times(times(values, model.vectors[:, real]), model.vectors[:, real].T)
    values *= values if real.sum() < model.active.sum() else 0.0
    scored = ~np.isnan(values[:, :1])
    values[:, ~model.active] = np.nan
    if moved is not None:
        values[moved & scored] = np.inf
    return values


def slack_of_constants(model: Model, options: Options) -> Array | None:
    """Return how far rounding can move each constant variable, and NaN for the others."""
    constant = (model.deviation == 0) & ~np.isnan(model.mean)
    if options.variable_weights is not None:
        constant &= options.variable_weights > 0
    if not constant.any():
        return None
    slack = 2 * np.finfo(np.float32).eps * np.abs(model.mean)
    if options.field_starts is not None:
        slack += 5 * rounding_in_field(model.deviation, options.field_starts)
    return np.where(constant, slack, np.nan)


def _moved(model: Model, slack: Array, block: Block) -> Array:
    return np.asarray(np.abs(block.read(minus=np.nan_to_num(model.mean))) > slack)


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


def t2_contributions(model: Model, block: Block) -> Array:
    """Split each row's T2 among the variables."""
    values = _analysed(model, block)
    values *= times(times(values, model.vectors * reciprocal(model.values)), model.vectors.T)
    values[:, ~model.active] = np.nan
    return values


def block_residuals(model: Model, block: Block) -> Array:
    """Return each row less its reconstruction, in the data's units."""
    rows = block.peek()
    refuse_unusable(rows)
    scores = Projector.of(model).scores(rows)  # First, as the next read reuses the rows' buffer.
    left = block.read(minus=model.mean)
    left -= explained(model, scores)
    return left


def reconstruct(factors: Array, block: Block, out: Array) -> None:
    """Write the data that a block of scores stands for."""
    np.matmul(factors, block.peek().T, out=out.T)
