"""The number of components that best predicts held-out values from the rest of their row.

Each fold is predicted under probabilistic PCA of the others. With P its inverse covariance
matrix, leaving out value a of a row z gives the error (P z)_a / P_aa, so one fit serves every
value and every count. For k components, products (p, k) of the fold's matrix are all it takes.
"""

from contextlib import suppress
from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.arrays import Array, reciprocal
from pca_accessor.errors import TooLittleDataError
from pca_accessor.matrix.blocks import Block
from pca_accessor.model import Model
from pca_accessor.models.estimator import estimate_prepared
from pca_accessor.models.rows import AnalysedRows
from pca_accessor.options import Options
from pca_accessor.solvers.kernel import gram_of, kernel_scores
from pca_accessor.stats.influence import Influences


def cross_validated_count(rows: AnalysedRows, moved: Influences, steps: Array | None) -> int:
    """Return the fewest components whose error is within a standard error of the least."""
    n, p = rows.matrix.shape
    folds = rows.folds(10 if n * p <= 10**6 else 4, steps)
    most = min(int(np.count_nonzero(moved.variances)) - 1, int(0.6 * rows.counts.sum()))
    tried, gram = min(20, most), None
    if p > 4 * n and not rows.has_gaps:
        tried, gram = min(100, most), gram_of(rows.matrix)
    while (count := _best(rows, moved, folds, tried, gram)) == tried < most:
        tried = min(3 * tried, most)
    return count


def _best(
    rows: AnalysedRows, moved: Influences, folds: Array, count: int, gram: Array | None
) -> int:
    options = Options(count + 1, missing="pairwise" if rows.has_gaps else "listwise", at_most=True)
    errors = []
    for fold in np.unique(folds[folds >= 0]).tolist():
        (held,), weights = (folds == fold).nonzero(), rows.weights * (folds != fold)
        if gram is not None and np.count_nonzero(weights) > 1:
            p = int(np.count_nonzero(moved.variances))
            errors.append(_wide_errors(gram, weights, rows.weights - weights, count, p))
            continue
        with suppress(TooLittleDataError):
            model = estimate_prepared(rows.matrix.with_weights(weights), options).model.keep(
                count + 1
            )
            step = partial(_products, model, moved, rows.weights[held])
            errors.append(_errors(model, rows.matrix.take_rows(held).fold(0, step, iadd)))
    if len(errors) < 2:
        return 0
    relative = np.array(errors) / np.sum(errors, axis=0)[0]
    totals = relative.sum(axis=0)
    best = int(np.nanargmin(totals))
    margins = (relative - relative[:, [best]]).std(axis=0, ddof=1) * np.sqrt(len(errors))
    return int((totals <= totals[best] + margins + 1e-12).argmax())


def _products(model: Model, moved: Influences, weights: Array, block: Block) -> Array:
    """Return the fold's matrix times the vectors, and beside that its diagonal."""
    values, weights = moved.filled(block.read(minus=model.centre).T), weights[block.rows]
    vectors, squares = np.nan_to_num(model.vectors), (values * values) @ weights
    products = values @ (weights[:, None] * (values.T @ vectors))
    # Making up for gaps is right for a product of two variables, but overdoes a square.
    diagonal = squares / moved.filled(np.ones((len(values), 1)))[:, 0]
    return np.column_stack([products - (squares - diagonal)[:, None] * vectors, diagonal])


def _errors(model: Model, sums: Array) -> Array:
    """Return the squared errors with 0, 1, ... components."""
    products, diagonal, vectors = sums[:, :-1], sums[:, -1], np.nan_to_num(model.vectors)
    inner, p = vectors.T @ products, np.count_nonzero(model.variances)
    errors = np.full(model.count, np.nan)
    for k in range(min(model.count, int(np.count_nonzero(model.values > 0)) + 1)):
        noise = max((model.total - model.values[:k].sum()) / (p - k), 1e-9 * model.total / p)
        shrunk = vectors[:, :k] * (1 - noise * reciprocal(model.values[:k]))
        squares = diagonal + np.vecdot(shrunk @ inner[:k, :k] - 2 * products[:, :k], shrunk)
        errors[k] = np.maximum(squares, 0.0) @ (1 - np.vecdot(shrunk, vectors[:, :k])) ** -2
    return errors


def _wide_errors(gram: Array, training: Array, held: Array, count: int, p: int) -> Array:
    """Return `_errors` from the Gram matrix, as though all variables had the same pull."""
    scores, spe, values = kernel_scores(gram, training, count)
    squares, total = held @ scores**2, training @ spe / training.sum() + values.sum()
    errors = np.full(count + 1, np.nan)
    for k in range(len(values) + 1):
        left = max(total - values[:k].sum(), 1e-9 * total) / (p - k) / values[:k]
        missed = held @ spe + squares[k:].sum() + squares[:k] @ left**2
        errors[k] = missed / (1 - (1 - left).sum() / p) ** 2
    return errors
