"""How far tails and dependence inflate a likelihood-ratio statistic on a covariance matrix.

Each test looks at one part of the matrix of scores y (q, r). Its factor is the variance of that
part over what independent normal rows would give (Muirhead and Waternaux 1980).
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from pca_accessor.arrays import Array, Rows
from pca_accessor.stats.spread import Sampler, has_enough, product_inflation

#: Takes rows (p, r) to scores (q, r).
type Scores = Callable[[Array], Array]


def some_pairs(q: int, most: int = 48) -> tuple[Array, Array]:
    """Return all pairs of a few scores, or the nearest pairs of many."""
    offsets = range(1, min(max(2 * most // q, 2), q))
    pairs = [(j, j + offset) for offset in offsets for j in range(q - offset)]
    left, right = np.array(pairs, dtype=int).reshape(-1, 2).T
    return left, right


def shape_factors(sampler: Sampler, scores: Scores, values: Array, n: float) -> Array:
    """Return, for each k, the factor for equal variances after the first k scores."""
    q = len(values)
    tails = np.tri(q).T[:-1]
    sizes = sampler.spread(partial(_tail_sizes, scores, tails), q - 1).variance
    factors = _kurtosis(sizes, (tails @ values) ** 2 + 2 * tails @ values**2, sampler, n)
    if sampler.steps is None:
        return _if_enough(factors, n)
    left, right = some_pairs(q)
    spread = sampler.spread(
        partial(_shapes, scores, values, left, right), 2 * q - 1 + len(left), centre=True
    )
    persistence = spread.persistence[:q]
    floors = product_inflation(persistence[:, None], persistence)[::-1, ::-1]
    floors = (floors.cumsum(0).cumsum(1).diagonal() / np.arange(1, q + 1) ** 2)[:0:-1]
    weights = np.append(left, np.arange(q - 1)) >= np.arange(q - 1)[:, None]
    inflation, least, _ = spread[q:].pooled(1.0 * weights).inflation(floors)
    # The mean and each earlier component have cost an effective row, not just a row.
    cost = 1 + np.arange(1, q) * (least - 1) / n
    return _if_enough(factors * inflation * np.minimum(cost, 1.5), n, least)


def correlation_factor(sampler: Sampler, scores: Scores, correlations: Array, n: float) -> Array:
    """Return the factor for uncorrelated scores of unit variance, and its two parts.

    `correlations` holds the eigenvalues of their matrix, one for each score.
    """
    q = len(correlations)
    sizes = sampler.spread(partial(_off_diagonal_size, scores), 1).variance
    normal = np.array([q * q + 2 * correlations @ correlations - 3 * q])
    tails = _kurtosis(sizes, normal, sampler, n)
    inflation = least = np.ones(1)
    if sampler.steps is not None:
        left, right = some_pairs(q)
        spread = sampler.spread(partial(_products, scores, left, right), q + len(left), centre=True)
        pooled = spread[q:].pooled(np.ones((1, len(left))))
        inflation, least, _ = pooled.inflation(mean_floor(spread.persistence[:q]))
    return np.concatenate([_if_enough(tails * inflation, n, least), tails, inflation])


def mean_floor(persistence: Array) -> float:
    """Return the mean inflation of the products of AR(1) series."""
    some = np.quantile(persistence, np.linspace(0, 1, min(len(persistence), 256)))
    return float(product_inflation(some[:, None], some).mean())


def _kurtosis(variance: Array, normal: Array, sampler: Sampler, n: float) -> Array:
    """Compare the mean squares behind `variance` with those of normal rows (Mardia 1970)."""
    rows = sampler.counts.sum()
    return np.asarray(variance * n * (rows + 1) / rows / normal)


def _if_enough(factors: Array, n: float, inflation: Array | float = 1.0) -> Array:
    return np.where(has_enough(n, inflation), factors, np.nan)


def _tail_sizes(scores: Scores, tails: Array, z: Array, rows: Rows) -> Array:
    return np.asarray(tails @ np.square(scores(z)))


def _off_diagonal_size(scores: Scores, z: Array, rows: Rows) -> Array:
    squares = np.square(scores(z))
    off = squares.sum(axis=0) ** 2 - np.einsum("ij,ij->j", squares, squares)
    return np.asarray(np.sqrt(np.maximum(off, 0.0))[None])


def _products(scores: Scores, left: Array, right: Array, z: Array, rows: Rows) -> Array:
    y = scores(z)
    return np.vstack([y, y[left] * y[right]])


def _shapes(
    scores: Scores, values: Array, left: Array, right: Array, z: Array, rows: Rows
) -> Array:
    y = scores(z)
    squares = y * y - values[:, None]
    return np.vstack([y, y[left] * y[right], np.diff(squares, axis=0) / 2])
