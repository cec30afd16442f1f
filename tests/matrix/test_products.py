"""Products in tiles."""

import numpy as np
import pytest

from pca_accessor.matrix import products


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(300_001, 2), (20_000, 8), (16_384, 9), (5003, 50), (3300, 80), (30, 450, 10)]
)
def test_narrow_products_on_any_processor(rng, monkeypatch, tiled, order, shape):
    monkeypatch.setattr(products, "_SMALL_KERNELS", tiled)
    # Small whole numbers multiply and add exactly, in any order.
    left, right = (np.array(rng.integers(-9, 9, shape), float, order=order) for _ in range(2))
    for other in (left, right):
        want = np.einsum("...ij,...ik->...jk", left, other)
        np.testing.assert_array_equal(products.cross(left, other), want)
