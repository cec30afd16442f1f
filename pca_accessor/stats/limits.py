"""Control limits for distances from a model.

T2 limits are those of Tracy, Young and Mason (1992). SPE's follows Pearson's (1959)
three-moment fit.
"""

import math

lazy from scipy import special

from pca_accessor.arrays import Array


def squared_distance_limit(
    alpha: float, rank: int, n: float, ddof: float, *, new: bool, exact: bool = True
) -> float:
    """Return the limit of a squared Mahalanobis distance, or NaN if there is none."""
    if n - rank - 1 <= 1e-9:
        return math.nan
    if not exact:
        limit = rank * _f_quantile(alpha, rank, n - rank - 1)
    elif new:
        limit = rank * (n * n - 1) / (n * (n - rank)) * _f_quantile(alpha, rank, n - rank)
    else:
        limit = (n - 1) ** 2 / n * (1 - _beta_complement(alpha, rank, n - rank - 1))
    return float(limit * (n - ddof) / (n - 1))


def spe_limit(alpha: float, powers: Array, n: float, *, new: bool) -> float:
    """Return the limit of a shifted, scaled chi-square with these first three moments.

    `powers` are the means of SPE, its square and its cube, over `n` rows.
    """
    mean, second, _ = powers.tolist()
    variance = second - mean**2
    if not variance > 1e-10 * mean**2:
        return float(mean * (1 + 1e-4))
    # A sum of squared normals is at least as skewed as Box's two-moment fit makes it,
    # and at most as skewed as a single square.
    df = max(8 / max(skewness(powers), 2 * math.sqrt(variance) / mean) ** 2, 1.0)
    if new and n > 1:
        # The moments are estimates, so this is a prediction, as with Student's t.
        quantile = special.stdtrit(n - 1, alpha) * math.sqrt((n + 1) / (n - 1))
        alpha = float(special.ndtr(quantile))
    return float(mean + (special.chdtri(df, alpha) - df) * math.sqrt(variance / (2 * df)))


def skewness(powers: Array) -> float:
    """Return the skewness, from the first three moments."""
    mean, second, third = powers.tolist()
    variance = second - mean**2
    return float((third - 3 * mean * variance - mean**3) / variance**1.5) if variance > 0 else 0.0


def shared_alpha(alpha: float) -> float:
    """Return the level at which two independent limits flag `alpha` between them."""
    return -math.expm1(math.log1p(-alpha) / 2)


def _beta_complement(alpha: float, top: float, bottom: float) -> float:
    """Return 1 less the upper `alpha` point of Beta(top / 2, bottom / 2)."""
    return float(special.betaincinv(bottom / 2, top / 2, alpha))


def _f_quantile(alpha: float, top: float, bottom: float) -> float:
    return bottom / top * (1 / _beta_complement(alpha, top, bottom) - 1)
