"""Tests on a spectrum."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import special

from pca_accessor.arrays import Array
from pca_accessor.stats.serial import NORMAL

#: No p-value is given as less than this, so that none prints as 0.
SMALLEST_PVALUE = 1e-300


@dataclass(frozen=True, repr=False)
class TestResult:
    """The outcome of a hypothesis test. It prints its null hypothesis, and what it assumed.

    Attributes
    ----------
    null_hypothesis : str
    statistic : float
        The textbook's chi-square, or z where `df` is None.
    df : int or None
    pvalue : float
        By the method that was asked for.
    scale : float
        How far tails and dependence inflate the chi-square, or the square of z. 1 under
        normal theory.
    assumes : str
    """

    __test__ = False  # Keeps pytest from collecting this class in users' tests.

    null_hypothesis: str
    statistic: float
    df: int | None
    pvalue: float
    scale: float = 1.0
    assumes: str = field(default=NORMAL, compare=False)

    @classmethod
    def textbook(cls, null_hypothesis: str, statistic: float, df: int | None) -> TestResult:
        """Refer `statistic` to the chi-square distribution, or without `df` to the normal."""
        square, freedom = (statistic**2, 1) if df is None else (statistic, df)
        pvalue = float(chi_square_pvalue(square, freedom))
        return cls(null_hypothesis, float(statistic), df and int(df), pvalue)

    def corrected(self, pvalue: ArrayLike, scale: ArrayLike, assumes: str) -> TestResult:
        """Return the test with another method's p-value."""
        pvalue = np.maximum(pvalue, SMALLEST_PVALUE).item()
        return replace(self, pvalue=pvalue, scale=np.asarray(scale).item(), assumes=assumes)

    def __repr__(self) -> str:
        name = "z" if self.df is None else f"chi-square({self.df})"
        line = f"{name} = {self.statistic:.6g}, {pvalue_text(self.pvalue)}"
        if not self.assumes.startswith(NORMAL):
            normal = self.textbook("", self.statistic, self.df).pvalue
            line += f" (scale {self.scale:.3g}; normal theory: {pvalue_text(normal)})"
        return f"H0: {self.null_hypothesis}\n{line}\n{self.assumes}"


def pvalue_text(pvalue: float) -> str:
    """Spell a p-value."""
    return f"p {'<' if pvalue <= SMALLEST_PVALUE else '='} {pvalue:.4g}"


def chi_square_pvalue(statistic: ArrayLike, df: ArrayLike) -> Array:
    """Return the upper tail, NaN where there are no degrees of freedom."""
    freedom = np.asarray(df, dtype=float)
    tail = special.chdtrc(np.where(freedom > 0, freedom, 1), np.maximum(statistic, 0.0))
    return np.where(freedom > 0, np.maximum(tail, SMALLEST_PVALUE), np.nan)


def log_determinant_pvalue(criterion: Array, m: Array, q: Array, equal: bool) -> Array:
    """Refer -log det of q variables to the scaled chi-square with its exact moments."""
    mean, variance = log_determinant_moments(m, q, equal)
    return chi_square_pvalue(2 * mean / variance * criterion, 2 * mean**2 / variance)


def log_determinant_moments(m: Array, q: Array, equal: bool) -> tuple[Array, Array]:
    """Return the mean and variance of -log det, for q uncorrelated normal variables.

    The matrix has m degrees of freedom, and is divided by its diagonal, or by the mean of that
    if the variances are `equal`.
    """
    h, times = (m * q / 2, q * q) if equal else (m / 2, q)
    inside = np.arange(q.max()) < q[:, None]
    halves = np.where(inside, (m[:, None] - np.arange(q.max())) / 2, 1.0)
    mean = q * (special.digamma(h) - equal * np.log(q)) - special.digamma(halves).sum(
        1, where=inside
    )
    variance = special.zeta(2, halves).sum(1, where=inside) - times * special.zeta(2, h)
    # With very many rows these differences lose their digits, and the limit holds.
    df = (q * (q - 1) / 2 + equal * (q - 1)) * 1.0
    far = m > 1000 * q * q
    return np.where(far, df / m, mean), np.where(far, 2 * df / m**2, variance)


def inequality(values: Array) -> Array:
    """Return, for each k, how far the eigenvalues after the first k are from being equal."""
    q = np.arange(len(values), 1, -1)
    tail_sums = np.cumsum(values[::-1])[:0:-1]
    tail_logs = np.cumsum(np.log(values[::-1]))[:0:-1]
    return np.asarray(np.maximum(q * np.log(tail_sums / q) - tail_logs, 0.0))


def bartlett(values: Array, n: float, small_sample: bool) -> tuple[Array, Array]:
    """Test, for each k, that the eigenvalues after the first k are equal."""
    p = len(values)
    k = np.arange(p - 1)
    q = p - k
    factor = n - 1 - k - (2 * q * q + q + 2) / (6 * q) if small_sample else _factor(n, p)
    return factor * inequality(values), (q - 1) * (q + 2) // 2


def sphericity(values: Array, n: float) -> TestResult:
    """Test that a correlation matrix with these eigenvalues is the identity."""
    p = len(values)
    statistic = max(-_factor(n, p) * np.log(values).sum(), 0.0)
    return TestResult.textbook("the variables are uncorrelated", statistic, p * (p - 1) // 2)


def _factor(n: float, p: int) -> float:
    return n - 1 - (2 * p + 5) / 6
