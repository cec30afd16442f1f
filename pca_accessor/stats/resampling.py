"""Intervals from bootstrap resamples."""

import numpy as np
lazy from scipy import special

from pca_accessor.arrays import Array


def basic_interval(
    estimate: Array, draws: Array, confidence_level: float, shares: bool = False
) -> tuple[Array, Array]:
    """Return the basic bootstrap interval of variances or of cumulative `shares`.

    Leading eigenvalues are biased upward, and the resamples' by as much again. So their
    percentiles are mirrored at the estimate, on a scale where they cannot leave their range.
    """
    forth, back = (special.logit, special.expit) if shares else (np.log, np.exp)
    tail = (1 - confidence_level) / 2
    percentiles = np.quantile(draws, [tail, 1 - tail], axis=0).clip(max=1 if shares else np.inf)
    with np.errstate(all="ignore"):
        mirrored = back(2 * forth(estimate) - forth(percentiles[::-1]))
    low, high = np.where(np.isfinite(mirrored).all(axis=0), mirrored, percentiles)
    low, high = np.minimum(low, estimate), np.maximum(high, estimate)
    return (np.maximum.accumulate(low) if shares else low), high
