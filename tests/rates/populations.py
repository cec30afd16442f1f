"""Seeded populations whose covariance matrices are known exactly."""

import zlib

import numpy as np
import pandas as pd
from scipy import signal

P = 6


def rng_for(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def rotation(p, seed=1):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(p, p)))[0]


def white(kind, n, p, rng):
    """Return stationary rows of mean zero, whose covariance is the identity."""
    rows = rng.normal(size=(n + 200, p))
    if kind == "t5":
        rows /= np.sqrt(rng.chisquare(5, (len(rows), 1)) / 3)
    elif kind == "lognormal":
        rows = np.expm1(rows / 2 - 1 / 8) / np.sqrt(np.expm1(1 / 4))
    elif kind.startswith("AR"):
        memory = float(kind[2:])
        rows = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], rows, axis=0)
    elif kind == "GARCH":
        variance = 1.0
        for row in rows:
            row *= np.sqrt(variance)
            variance = 0.05 + 0.85 * variance + 0.1 * row[0] ** 2
    return rows[200:]


def draw(kind, values, n, rng, basis=None):
    """Return a frame with these eigenvalues. Serial kinds are labelled by date."""
    basis = rotation(len(values)) if basis is None else basis
    rows = white(kind, n, len(values), rng) * np.sqrt(values) @ basis.T
    serial = kind.startswith("AR") or kind == "GARCH"
    return pd.DataFrame(rows, pd.date_range("2000", periods=n) if serial else None)


HALVING = 8 / 2.0 ** np.arange(P)
TIED = np.array([4.0, 4, 1, 1, 1, 1])
FLAT = np.ones(P)


def two_groups(kind, other, n, rng, basis=None):
    """Return grouped rows: one group of `HALVING`, and one of the `other` eigenvalues."""
    first, second = draw(kind, HALVING, n, rng), draw(kind, other, n, rng, basis)
    return pd.concat([first.assign(group=0), second.assign(group=1)]).groupby("group")


def cluster(count, rng, distance=6):
    """Return tight rows at a Mahalanobis `distance` from the population of `HALVING`."""
    offsets = distance / np.sqrt(P) + rng.normal(size=(count, P)) / 2
    return offsets * np.sqrt(HALVING) @ rotation(P).T
