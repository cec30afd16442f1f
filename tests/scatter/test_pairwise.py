"""Pairwise matrices, with spikes that some pairs never see."""

import numpy as np
import pandas as pd
import pytest

from tests.support import (
    close,
    pairwise_matrix,
    punched,
    table,
)


@pytest.mark.parametrize("standardize", [False, True])
def test_pairwise_over_many_blocks(rng, standardize):
    data = punched(rng, table(rng, 40_000, 6, noise=0.5), 0.1) + 1e6
    weights = pd.Series(rng.random(len(data)))
    result = data.pca.fit(missing="pairwise", standardize=standardize, weights=weights)
    matrix = pairwise_matrix(data, standardize, weights=weights)
    close(result.eigenvalues, np.linalg.eigvalsh(matrix)[::-1])


def test_pairwise_ignores_a_spike_that_a_pair_never_sees(rng):
    data = table(rng, 100, 2, noise=1)
    data.iloc[0] = 1e12, np.nan
    values = data.pca.fit(missing="pairwise", standardize=True).eigenvalues
    close(values.iloc[0] - 1, abs(data[1:].corr().iloc[0, 1]))


@pytest.mark.parametrize("n", [420, 128 * 77])
def test_pairwise_origins_resist_weekly_spikes(rng, n):
    data, day = table(rng, n, 2), np.arange(n)
    spiked = (day % 7 == 0) & (day % 21 != 0)
    data[spiked] = 1e7, np.nan
    values = data.pca.fit(missing="pairwise", standardize=True).eigenvalues
    close(values.iloc[0] - 1, abs(data[~spiked].corr().iloc[0, 1]))


@pytest.mark.parametrize("share", [0.1, 0.99])
def test_pairwise_origins_resist_a_spike_in_a_long_or_sparse_variable(rng, share):
    data = table(rng, 3000, 2) + 1e6
    data.iloc[rng.random(3000) < share, 0] = np.nan
    data.iloc[0] = 1e14, np.nan
    values = data.pca.fit(missing="pairwise", standardize=True).eigenvalues
    close(values.iloc[0] - 1, abs((data[1:] - 1e6).corr().iloc[0, 1]))
