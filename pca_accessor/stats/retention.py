"""Rules for the number of components to keep.

Those of Kaiser (1960), Frontier (1976) and Horn (1965), on falling eigenvalues (p).
"""

import numpy as np

from pca_accessor.arrays import Array, slices
from pca_accessor.matrix.threads import with_progress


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


def parallel_analysis(values: Array, variances: Array, dof: int) -> int:
    """Count the eigenvalues above the 95th percentile of uncorrelated normal data's.

    The simulated variables have exactly these `variances`. The seed is fixed.
    """
    rng = np.random.default_rng(0)
    p, size = len(variances), min(len(variances), dof)
    repeats = int(np.clip(2e10 // (p * size * (size + 200)), 20, 200))
    simulated = []
    for _ in with_progress(range(repeats), repeats, "Parallel analysis"):
        gram = np.zeros((size, size))
        for band in slices(p, p if dof >= p else 2**22 // size):
            if dof >= p:
                # Bartlett's factor of a Wishart matrix stands for any number of rows.
                columns = np.triu(rng.standard_normal((p, p)), 1)
                columns += np.diag(np.sqrt(rng.chisquare(dof - np.arange(p))))
            else:
                columns = rng.standard_normal((size, band.stop - band.start))
            columns *= np.sqrt(variances[band]) / np.linalg.norm(columns, axis=0)
            gram += columns @ columns.T
        simulated.append(np.linalg.eigvalsh(gram)[::-1])
    return leading_true(values[:size] > np.quantile(simulated, 0.95, axis=0))
