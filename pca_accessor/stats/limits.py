"""Control limits for distances from a model."""

import math

from scipy import special


def squared_distance_limit(
    alpha: float, rank: int, n: float, ddof: float, *, new: bool, exact: bool = True
) -> float:
    """Return the limit of a squared Mahalanobis distance, or NaN if there is none."""
    if n - rank - 1 <= 1e-9:
        return math.nan
    if not exact:
        limit = rank * _f_quantile(alpha, rank, n - rank - 1)
    elif new:
        limit = (
            rank * (n * n - 1) / (n * (n - rank)) * _f_quantile(alpha, rank, n - rank)
        )
    else:
        limit = (
            (n - 1) ** 2 / n * special.betainccinv(rank / 2, (n - rank - 1) / 2, alpha)
        )
    return float(limit * (n - ddof) / (n - 1))


def spe_limit(alpha: float, mean: float, variance: float) -> float:
    """Return the limit of the scaled chi-square with these moments (Box 1954)."""
    if variance <= 1e-14 * mean * mean:
        return mean * (1 + 1e-6)
    return float(
        variance / (2 * mean) * special.chdtri(2 * mean * mean / variance, alpha)
    )


def shared_alpha(alpha: float) -> float:
    """Return the level at which two independent limits flag `alpha` between them."""
    return -math.expm1(math.log1p(-alpha) / 2)


def _f_quantile(alpha: float, top: float, bottom: float) -> float:
    upper = special.betainccinv(top / 2, bottom / 2, alpha)
    return float(bottom / top * upper / special.betaincinv(bottom / 2, top / 2, alpha))
