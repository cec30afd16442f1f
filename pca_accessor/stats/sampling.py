"""Large-sample variances of eigenvalues and eigenvectors, for normal rows.

Variances are those of sqrt(m) times the estimate, with m = n - 1.

The formulas are those of Anderson (1963) and, for common components, Flury (1988).
Eigenvalues are (p), and vectors (p, k).
"""

import numpy as np
lazy from scipy import special

from pca_accessor.arrays import Array, reciprocal, slices

#: Eigenvalues closer than this share of their size are taken as equal.
_TIED = 1e-8


def normal_quantile(confidence_level: float) -> float:
    """Return the half width of a two-sided normal interval."""
    return float(-special.ndtri((1 - confidence_level) / 2))


def t_bounds(found: Array, confidence_level: float) -> Array:
    """Return Student's intervals, from their centres, errors and degrees of freedom."""
    centre, error, dof = found
    half = special.stdtrit(dof, (1 + confidence_level) / 2) * error
    return np.array([centre - half, centre + half])


def correlation_eigenvalue_covariance(
    values: Array, vectors: Array, weights: Array, root: Array
) -> Array:
    """Return V for some eigenvalues of a weighted correlation matrix.

    The unweighted correlation matrix is ``root @ root.T``. It is formed in bands.
    """
    squares = vectors**2
    through = np.zeros((len(values),) * 2)
    for band in slices(len(root), 2**22 // len(root)):
        through += squares[band].T @ (np.square(root[band] @ root.T) @ squares)
    overlap = (squares.T * reciprocal(weights)) @ squares
    mixed = np.outer(values, values) * (through - np.add.outer(values, values) * overlap)
    return np.asarray(2 * (np.diag(values**2) + mixed))


def covariance_proportion_variances(ratios: Array) -> Array:
    """Return D'VD for each cumulative proportion, from all of a covariance fit's ratios."""
    proportions, head = ratios.cumsum(), np.cumsum(ratios**2)
    tail = np.append(np.cumsum(ratios[::-1] ** 2)[-2::-1], 0.0)
    return np.asarray(2 * ((1 - proportions) ** 2 * head + proportions**2 * tail))


def fixed_total_proportion_variances(covariance: Array, total: float) -> Array:
    """Return D'VD where the trace is constant, so that only leading eigenvalues matter."""
    variances = covariance.cumsum(axis=0).cumsum(axis=1).diagonal() / total**2
    return np.asarray(np.where(variances > 1e-14, variances, 0.0))


def undetermined(values: Array) -> Array:
    """Mark the tied, zero and negative eigenvalues, whose vectors are arbitrary."""
    tied = -np.diff(values) <= _TIED * np.abs(values[1:])
    return np.asarray((values <= 0) | np.append(tied, False) | np.append(False, tied))


def mixing_variances(values: Array, count: int) -> Array:
    """Return the variance of the angle from each of `count` vectors to every other.

    The columns of undetermined vectors are NaN.
    """
    relative = np.maximum(values, 0.0) / values[0]
    gaps = np.subtract.outer(relative, relative[:count])
    variances = np.outer(relative, relative[:count]) * reciprocal(gaps**2)
    return np.asarray(np.where(undetermined(values)[:count], np.nan, variances))


def common_vector_root(bases: Array, variances: Array, dof: Array, n_common: int, j: int) -> Array:
    """Return F, where F F' is the covariance, not times m, of common vector j. NaN if it is tied.

    Toward the other common vectors the angles are independent. Toward the groups'
    own vectors they are not, and the groups' information is added up first.
    """
    common, specific = bases[0, :, :n_common], bases[:, :, n_common:]
    turns, own = specific[0].T @ specific, variances[:, [j]]
    information = dof[:, None] * (own / variances - 1) * (1 - variances / own)
    toward_common = information[:, :n_common].sum(axis=0)
    toward_rest = ((turns * information[:, None, n_common:]) @ turns.mT).sum(0)
    amounts, axes = np.linalg.eigh(toward_rest)
    amounts = np.concatenate([np.delete(toward_common, j), amounts])
    amounts = amounts if (amounts > dof.sum() * _TIED**2).all() else np.nan * amounts
    return np.asarray(
        np.hstack([np.delete(common, j, axis=1), specific[0] @ axes]) / np.sqrt(amounts)
    )
