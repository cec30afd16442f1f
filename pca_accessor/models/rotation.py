"""Rotation of scaled loadings toward simple structure.

Loadings are (p, k) and rotations (k, k). See Kaiser (1958), Hendrickson and White (1964), and
Jennrich (2002). A criterion can have several optima, so each is sought from a few fixed starts.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import optimize

from pca_accessor.arrays import Array, reciprocal

_MAX_SWEEPS = 20_000
_PROMAX_POWER = 4


def orthomax(loadings: Array, normalize: bool, gamma: float) -> Array:
    """Return the orthogonal rotation: varimax if `gamma` is 1, and quartimax if it is 0."""
    rows = _rows(loadings, normalize)

    def solve(start: Array) -> tuple[float, Array]:
        rotation = start @ _turn_pairs(rows @ start, gamma)
        squares = np.square(rows @ rotation)
        return (gamma * squares.mean(axis=0) ** 2 - (squares**2).mean(axis=0)).sum(), rotation

    return _best(solve, rows, np.eye(rows.shape[1]))


def oblimin(loadings: Array, normalize: bool) -> Array:
    """Return the oblique matrix that takes `loadings` to their direct quartimin pattern."""
    rows = _rows(loadings, normalize)
    p, k = rows.shape

    def criterion(flat: Array) -> tuple[float, Array]:
        lengths = np.linalg.norm(flat.reshape(k, k), axis=0)
        axes = flat.reshape(k, k) / lengths
        inverse = np.linalg.inv(axes)
        pattern = rows @ inverse.T
        slopes = pattern * (np.square(pattern).sum(axis=1, keepdims=True) - pattern**2) / p
        gradient = -(pattern.T @ slopes @ inverse).T
        gradient -= axes * (axes * gradient).sum(axis=0)
        return np.vdot(pattern, slopes) / 4, (gradient / lengths).ravel()

    def solve(start: Array) -> tuple[float, Array]:
        settings: Any = {"ftol": 0, "gtol": 1e-12, "maxiter": _MAX_SWEEPS}
        found = optimize.minimize(
            criterion, start.ravel(), jac=True, method="L-BFGS-B", options=settings
        )
        axes = found.x.reshape(k, k)
        return found.fun, np.linalg.inv(axes / np.linalg.norm(axes, axis=0)).T

    return _best(solve, rows, _turn_pairs(rows, 1.0))


def _rows(loadings: Array, normalize: bool) -> Array:
    """Return the variables that have loadings, at unit length if they are to `normalize`."""
    lengths = np.linalg.norm(loadings, axis=1)
    unit = reciprocal(lengths)[:, None] if normalize else 1 / np.sqrt(np.mean(lengths**2))
    return np.asarray((loadings * unit)[lengths > 1e-12 * lengths.max()])


def _best(solve: Callable[[Array], tuple[float, Array]], rows: Array, first: Array) -> Array:
    """Minimise from `first`, and from as many arbitrary starts as take no time to speak of."""
    (p, k), (least, best) = rows.shape, solve(first)
    rng = np.random.default_rng(0)
    for _ in range(min(10, 2 * 10**5 // (p * k * k)) if k > 2 else 0):
        value, rotation = solve(np.linalg.qr(rng.standard_normal((k, k)))[0])
        if value < least - 1e-9:
            least, best = value, rotation
    return best


def _turn_pairs(rows: Array, gamma: float) -> Array:
    """Turn each pair of components by its best angle, until none gains.

    Unlike a gradient step, that also leaves a symmetric start that is a minimum.
    """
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
            gain = np.square(squares) @ mean - gamma * np.square(squares @ mean)
            # Where every angle is as good as another, the pair stays.
            angles = np.arctan2(gain.imag, gain.real) * (np.abs(gain) > 1e-13) / 4
            points *= np.exp(-1j * angles)[:, None]
            turned[left], turned[right] = points.real, points.imag
            gains.append(angles * gain)
        if np.abs(np.concatenate(gains)).max(initial=0.0) < 1e-13 / k:
            return turned[:, p:].T
    raise ValueError("The rotation did not converge. Rotate fewer components: keep(n).")


def promax(loadings: Array, normalize: bool) -> Array:
    """Return the oblique matrix that takes `loadings` to their promax pattern."""
    rotation = orthomax(loadings, normalize, 1.0)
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


CRITERIA: dict[str, Callable[[Array, bool], Array]] = {
    "varimax": partial(orthomax, gamma=1.0),
    "quartimax": partial(orthomax, gamma=0.0),
    "oblimin": oblimin,
    "promax": promax,
}
