"""The eigensolvers, on ties and on very many tiny matrices."""

import numpy as np
import pytest

from pca_accessor.solvers.eigh import leading_eigh
from pca_accessor.solvers.jacobi import jacobi_eigh
from tests.support import (
    close,
)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
@pytest.mark.parametrize("rotated", [False, True])
def test_no_copy_of_a_repeated_eigenvalue_is_missed(rng, scale, rotated):
    values = scale * np.r_[9, [5] * 7, 4, 4, np.linspace(1, 0, 390)]
    basis = np.linalg.qr(rng.normal(size=(400, 400)))[0] if rotated else np.eye(400)
    matrix = basis * values @ basis.T
    for count in (3, 8, 9, 16):
        (found,), (vectors,) = leading_eigh(matrix[None], count)
        close(found, values[:count], atol=0)
        close(matrix @ vectors / found, vectors)
        close(vectors.T @ vectors, np.eye(count))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_very_many_tiny_matrices(rng, size):
    spectra = [
        [4, 3, 2, 1],
        [1, 1, 1, 1],
        [2, 2, 1, 1],
        [1, 0, 0, 0],
        [1, 1e-9, -1e-9, -2],
        [0] * 4,
    ]
    values = np.tile(np.array(spectra)[:, :size], (500, 1))
    unit = 10 ** rng.uniform(-270, 270, (3000, 1))
    basis = np.linalg.qr(rng.normal(size=(3000, size, size)))[0]
    basis[::7] = np.eye(size)[::-1]
    matrices = basis * values[:, None] @ basis.swapaxes(1, 2)
    found, vectors = jacobi_eigh(matrices * unit[:, None])
    close(found / unit, values, 0, 1e-14)
    close(matrices @ vectors, vectors * values[:, None], 0, 1e-14)
    close(vectors.swapaxes(1, 2) @ vectors - np.eye(size), 0, 0, 1e-14)
