"""Sums over many blocks of rows."""

import numpy as np
import pandas as pd

from tests.support import (
    by_svd,
    close,
    table,
)


def test_a_variable_that_is_absent_from_whole_blocks_still_costs_rows(rng):
    data = table(rng, 60_000, 5)
    data.iloc[:20_000, 1] = data.iloc[-5000:, 2] = np.nan
    close(data.pca.fit().scores, by_svd(data).scores)


def test_an_unrepresentative_sample_of_rows_does_no_harm(rng):
    data = table(rng, 60_000, 4) + 1e9
    weights = pd.Series(0.0, data.index).mask(data.index.isin(range(1, 200)), 1.0)
    close(data.pca.fit(weights=weights).eigenvalues, by_svd(data[1:200]).values)
