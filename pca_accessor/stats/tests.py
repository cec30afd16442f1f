"""Tests on a spectrum."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import special

from pca_accessor.arrays import Array

ASSUMPTION = "Assumes independent, normally distributed rows."


@dataclass(frozen=True, repr=False)
class TestResult:
    """The outcome of a hypothesis test. It prints its null hypothesis.

    Attributes
    ----------
    null_hypothesis : str
    statistic : float
        Chi-square, or z where `df` is None.
    df : int or None
    pvalue : float
    """

    __test__ = False  # Keeps pytest from collecting this class in users' tests.

    null_hypothesis: str
    statistic: float
    df: int | None
    pvalue: float

    @classmethod
    def chi_square(cls, null_hypothesis: str, statistic: float, df: int) -> TestResult:
        """Refer `statistic` to the chi-square distribution."""
        pvalue = float(chi_square_pvalue(statistic, df))
        return cls(null_hypothesis, float(statistic), int(df), pvalue)

    def __repr__(self) -> str:
        name = "z" if self.df is None else f"chi-square({self.df})"
        return (
            f"H0: {self.null_hypothesis}\n"
            f"{name} = {self.statistic:.6g}, p = {self.pvalue:.4g}\n{ASSUMPTION}"
        )


def chi_square_pvalue(statistic: ArrayLike, df: ArrayLike) -> Array:
    """Return the upper tail, NaN where there are no degrees of freedom."""
    freedom = np.asarray(df, dtype=float)
    tail = special.chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0.0))
    return np.where(freedom > 0, tail, np.nan)


def bartlett(values: Array, n: float, small_sample: bool) -> tuple[Array, Array]:
    """Test, for each k, that the eigenvalues after the first k are equal."""
    p = len(values)
    k = np.arange(p - 1)
    q = p - k
    tail_sums = np.cumsum(values[::-1])[:0:-1]
    tail_logs = np.cumsum(np.log(values[::-1]))[:0:-1]
    spread = np.maximum(q * np.log(tail_sums / q) - tail_logs, 0.0)
    factor = n - 1 - k - (2 * q * q + q + 2) / (6 * q) if small_sample else _factor(n, p)
    return factor * spread, (q - 1) * (q + 2) // 2


def sphericity(values: Array, n: float) -> TestResult:
    """Test that a correlation matrix with these eigenvalues is the identity."""
    p = len(values)
    statistic = max(-_factor(n, p) * np.log(values).sum(), 0.0)
    return TestResult.chi_square("the variables are uncorrelated", statistic, p * (p - 1) // 2)


def _factor(n: float, p: int) -> float:
    return n - 1 - (2 * p + 5) / 6
