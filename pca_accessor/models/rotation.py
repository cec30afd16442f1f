"""Varimax and promax rotation of scaled loadings.

Loadings are (p, k) and rotations (k, k). See Kaiser (1958), and Hendrickson and White (1964).
"""

from collections.abc import Iterator

import numpy as np

from pca_accessor.arrays import Array, reciprocal

_MAX_SWEEPS = 20_000
_PROMAX_POWER = 4


def varimax(loadings: Array) -> Array:
    """Return the varimax rotation matrix, with Kaiser's normalisation.

    Each pair of components is turned by its best angle, which, unlike a gradient
    step, also leaves a symmetric start that is a minimum.
    """
    lengths = np.linalg.norm(loadings, axis=1)
    rows = (loadings * reciprocal(lengths)[:, None])[lengths > 1e-12 * lengths.max()]
    p, k = rows.shape
    # The identity rides along and becomes the rotation.
    turned = np.hstack([rows.T, np.eye(k)])
    rounds, mean = list(_disjoint_pairs(k)), np.full(p, 1 / p, dtype=complex)
    for _ in range(_MAX_SWEEPS):
        gains = []
        for left, right in rounds:
            points = turned.take(left, axis=0).astype(complex)
            points.imag = turned.take(right, axis=0)
            squares = np.square(points[:, :p])
            gain = np.square(squares) @ mean - np.square(squares @ mean)
            # Where every angle is as good as another, the pair stays.
            angles = np.arctan2(gain.imag, gain.real) * (np.abs(gain) > 1e-13) / 4
            points *= np.exp(-1j * angles)[:, None]
            turned[left], turned[right] = points.real, points.imag
            gains.append(angles * gain)
        if np.abs(np.concatenate(gains)).max(initial=0.0) < 1e-13 / k:
            return turned[:, p:].T
    raise ValueError("Varimax did not converge. Rotate fewer components: keep(n).")


def promax(loadings: Array) -> Array:
    """Return the oblique matrix that takes `loadings` to their promax pattern."""
    rotation = varimax(loadings)
    simple = loadings @ rotation / np.abs(loadings).max()
    target = simple * np.abs(simple) ** (_PROMAX_POWER - 1)
    shear = np.linalg.lstsq(simple, target / np.abs(target).max(axis=0), rcond=None)[0]
    return np.asarray(rotation @ shear * np.linalg.norm(np.linalg.pinv(shear), axis=1))


def _disjoint_pairs(count: int) -> Iterator[tuple[Array, Array]]:
    """Yield all pairs, in rounds within which no item appears twice."""
    items = np.arange(count)
    for total in items:
        partners = (total - items) % count
        yield items[items < partners], partners[items < partners]
