"""The Gram route for embedded data, from passes over the plain (n, p) data alone.

The Gram matrix of the (n, p L) lagged table is the sum of L shifted blocks of the plain one.
"""

from dataclasses import dataclass, replace
from functools import partial
from operator import iadd

import numpy as np

from pca_accessor.arrays import Array
from pca_accessor.matrix.blocks import Block, InMemory
from pca_accessor.model import Fit
from pca_accessor.options import Options
from pca_accessor.prepare.embedding import shifted
from pca_accessor.prepare.screening import Screening
from pca_accessor.scatter.centred import Centred
from pca_accessor.scatter.moments import MAX_CANCELLATION
from pca_accessor.scatter.sums import DiagonalSums
from pca_accessor.solvers.gram import scan_columns, solve_gram


@dataclass(kw_only=True)
class _Lagged(Centred):
    """The centred lagged table, whose products come from the `plain` data."""

    plain: Centred

    def transposed_times(self, left: Array) -> Array:
        """Return A'left (p L, k), before the variables' multipliers."""
        return _products(self.plain, self.row_factors(left), self.matrix.shape[1])


def solve_lagged(matrix: InMemory, plain: InMemory, options: Options, vectors: bool) -> Fit | None:
    """Fit the lagged `matrix`, or return None if it has to be read in full."""
    (n, p), lags = plain.shape, matrix.shape[1] // plain.shape[1]
    given = options.variable_weights
    if (
        options.estimates_scale
        or np.ptp(
            np.nan_to_num(np.ones(p * lags) if given is None else given).reshape(p, lags), axis=1
        ).any()
    ):
        return None  # The lags of a variable would have different multipliers.
    unlagged = replace(options, variable_weights=None if given is None else given[::lags])
    used, sums, products = scan_columns(plain.with_weights(None), unlagged, with_gram=True)
    if (
        products is None
        or sums.count < sums.n_rows
        or matrix.weights is None
        or matrix.weights[: lags - 1].any()
    ):
        return None
    weights, present = matrix.weights, sums.present
    source = Centred(used, options.scatter.moments(sums), present, 1.0 * present)
    count = np.array(np.count_nonzero(weights))
    first, second = (_products(source, weights[:, None], p * lags, power)[:, 0] for power in (1, 2))
    own = DiagonalSums(
        source.moments.centre.repeat(lags),
        count,
        count * ~present.repeat(lags),
        count,
        np.array(weights.sum()),
        np.array(weights @ weights),
        first,
        second,
    )
    moments = options.scatter.moments(own)
    if not (moments.cancellation <= MAX_CANCELLATION).all():
        return None
    screened = Screening.of(moments, options, lambda: matrix)
    wanted = screened.count(moments, options)
    gram = np.zeros((n, n))
    for lag in range(lags):
        gram[lag:, lag:] += products[: n - lag, : n - lag]
    gram *= np.outer(np.sqrt(weights), np.sqrt(weights))
    data = _Lagged(matrix, moments, screened.active, screened.multiplier, plain=source)
    fit = solve_gram(data, wanted, gram, options, vectors)
    projection = fit.model.projection
    step = partial(_row_products, source, projection.reshape(p, -1))
    by_lag = used.fold(1, step, iadd).reshape(n, lags, -1)
    offset = np.where(screened.active, moments.mean - own.origin, 0.0) @ projection
    fit.scores = sum(shifted(by_lag[:, lag], lag) for lag in range(lags)) - offset
    return fit


def _products(plain: Centred, factors: Array, width: int, power: int = 1) -> Array:
    """Return the lagged table's transpose times `factors` (n, k), about the plain means."""
    lags = width // plain.matrix.shape[1]
    moved = np.nan_to_num(np.hstack([shifted(factors, -lag) for lag in range(lags)]))
    parts = plain.matrix.fold(1, lambda block: [(plain.read(block) ** power).T @ moved], iadd)
    return np.concatenate(parts).reshape(width, factors.shape[1])


def _row_products(plain: Centred, factors: Array, block: Block) -> Array:
    return np.asarray(plain.read(block) @ factors[block.columns])
