"""Measures of how well data suits PCA and its normal theory."""

import numpy as np

from pca_accessor.arrays import Array


def kaiser_meyer_olkin(values: Array, vectors: Array) -> tuple[float, Array]:
    """Compare squared correlations with squared partial ones, overall and by variable."""
    inverse = (vectors / values) @ vectors.T
    scale = np.sqrt(inverse.diagonal())
    squares = np.stack([(vectors * values) @ vectors.T, inverse / np.outer(scale, scale)]) ** 2
    plain, partial = (squares * (1 - np.eye(len(scale)))).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return float(plain.sum() / (plain + partial).sum()), plain / (plain + partial)


def has_heavy_tails(excess_kurtosis: Array, n: float) -> bool:
    """Tell whether the scores' kurtoses are beyond what normal data ever shows."""
    error = np.sqrt(24 / n)
    together = excess_kurtosis.mean() > 0.3 + 7 * error / np.sqrt(len(excess_kurtosis))
    return bool(together or excess_kurtosis.max() > 1 + 12 * error)
