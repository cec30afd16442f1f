"""Rules for the number of components to keep, on falling eigenvalues.

Those of Kaiser (1960), Frontier (1976), Ahn and Horenstein (2013), Bai and Ng (2002), and
Marchenko and Pastur (1967).
"""

import numpy as np

from pca_accessor.arrays import Array

#: The 99% point of Tracy and Widom's law for real data.
_TRACY_WIDOM = 2.0234


def leading_true(passed: Array) -> int:
    """Count the components before the first that fails."""
    return int(np.logical_and.accumulate(passed).sum())


def kaiser(values: Array) -> int:
    """Count the eigenvalues above their mean."""
    return leading_true(values > values.mean() * (1 + 1e-12))


def broken_stick(values: Array) -> int:
    """Count the eigenvalues above the expected pieces of a randomly broken stick."""
    pieces = np.cumsum(1 / np.arange(len(values), 0, -1))[::-1]
    return leading_true(values > pieces * values.mean())


def eigenvalue_ratio(values: Array, most: int) -> int:
    """Return the count after which the eigenvalues fall by the largest factor."""
    head = np.maximum(values[: most + 1], 1e-30 * values[0])
    return int((head[:-1] / head[1:]).argmax()) + 1


def bai_ng(values: Array, n: float, p: int, most: int) -> int:
    """Return the count that minimises the log residual, plus a charge for each component."""
    residuals = np.maximum(values[::-1].cumsum()[::-1][: most + 1], 1e-30 * values[0])
    charge = (n + p) / (n * p) * np.log(min(n, p))
    return int((np.log(residuals) + charge * np.arange(len(residuals))).argmin())


def marchenko_pastur(values: Array, m: float, p: int) -> int:
    """Count the eigenvalues above the edge of the noise that the later ones show."""
    rows, columns = np.sqrt(m - 0.5), np.sqrt(p - 0.5)
    margin = _TRACY_WIDOM * (rows + columns) * (1 / rows + 1 / columns) ** (1 / 3)
    k = np.arange(min(len(values), int(m), p))
    noise = m * values[::-1].cumsum()[::-1][k] / ((m - k) * (p - k))
    return leading_true(values[k] > noise * ((1 + np.sqrt(p / m)) ** 2 + margin / m))
