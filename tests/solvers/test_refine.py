"""Small eigenvalues, and the rank."""

import numpy as np
import pytest

from tests.support import (
    by_svd,
    close,
    close_up_to_sign,
    table,
    with_spectrum,
)


@pytest.mark.parametrize("shape", [(301, 300), (300, 300), (300, 310), (100, 2000)])
@pytest.mark.parametrize("spread", [0, 2.5])
def test_all_components_of_nearly_square_and_wide_tables(rng, shape, spread):
    data = table(rng, *shape) * 10 ** np.linspace(spread, -spread, shape[1])
    result, want = data.pca.fit(), by_svd(data)
    sure = want.values > 1e-12 * want.values[0]
    close(result.eigenvalues[sure], want.values[sure], rtol=1e-8, atol=0)
    close(result.eigenvalues, want.values, rtol=1e-5, atol=0)
    close(result.loadings.T @ result.loadings, np.eye(len(sure)), atol=1e-9)
    close_up_to_sign(result.loadings, want.vectors, atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 10), (20_000, 10), (11, 400), (600, 400), (400, 600)])
@pytest.mark.parametrize("missing", ["listwise", "pairwise"])
def test_small_eigenvalues_keep_their_digits(rng, shape, missing):
    values = 10.0 ** -np.arange(0, 19, 2)
    data = with_spectrum(rng, *shape, values)
    result = data.pca.fit(10, missing=missing)
    close(result.eigenvalues[:7], values[:7], rtol=1e-8, atol=0)
    close(result.eigenvalues, values, rtol=1e-5, atol=0)
    close_up_to_sign(result.loadings, by_svd(data, 10).vectors, atol=1e-6)
    close(result.standardized_scores.std(), 1, rtol=1e-5)
    assert result.rank == 10


@pytest.mark.parametrize("shape", [(300, 30), (30, 300), (500, 400)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_rank_is_judged_against_rounding(rng, shape, offset):
    data = with_spectrum(rng, *shape, [900, 400, 100]) + offset
    result = data.pca.fit(6)
    assert result.rank == 3
    assert (result.eigenvalues[3:] == 0).all()
    close(result.loadings.T @ result.loadings, np.eye(6))
