"""Signs of eigenvectors, and angles between them. Vectors are columns."""

import numpy as np

from pca_accessor.arrays import Array

_ZERO = 1e-5


def conventional_signs(vectors: Array) -> Array:
    """Return the signs that make each vector's sum, or else its first entry, positive."""
    sizes = np.abs(vectors)
    sums = np.einsum("...ij->...j", vectors)
    balanced = np.abs(sums) <= _ZERO * np.einsum("...ij->...j", sizes)
    if balanced.any():
        clear = sizes > 100 * _ZERO * sizes.max(axis=-2, keepdims=True)
        first = np.take_along_axis(vectors, clear.argmax(axis=-2, keepdims=True), -2)
        sums = np.where(balanced, first[..., 0, :], sums)
    return np.asarray(np.where(sums < 0, -1.0, 1.0))


def with_conventional_signs(vectors: Array) -> Array:
    """Return the vectors under the sign rule."""
    return np.asarray(vectors * conventional_signs(vectors)[..., None, :])


def agreeing_signs(vectors: Array, reference: Array) -> Array:
    """Return the signs that point each vector the way of its reference."""
    cosines = np.einsum("...ij,...ij->...j", vectors, reference)
    return np.asarray(np.where(cosines < -1e-12, -1.0, 1.0))


def largest_angle(first: Array, second: Array) -> Array:
    """Return the largest principal angle between two spans, in degrees."""
    # The sine, unlike the cosine, keeps the digits of small angles.
    outside = second - first @ (first.mT @ second)
    squares = outside.mT @ outside
    known = np.isfinite(squares).all(axis=(-1, -2))
    sines = np.full(known.shape, np.nan)
    sines[known] = np.sqrt(np.linalg.eigvalsh(squares[known])[:, -1].clip(0, 1))
    return np.asarray(np.degrees(np.arcsin(sines)))
