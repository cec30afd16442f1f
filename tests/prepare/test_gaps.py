"""Imputation."""

import numpy as np
import pandas as pd
import pytest

from tests.support import by_svd, close, punched, table


@pytest.mark.parametrize("shape", [(60, 6), (20, 80)])
@pytest.mark.parametrize("standardize", [False, True])
def test_imputation_is_the_fixed_point_of_josse_and_husson(rng, shape, standardize):
    truth = table(rng, *shape, decay=0.4)
    data, (n, p), k = punched(rng, truth, 0.08), shape, 2
    filled = data.fillna(data.mean())
    for _ in range(400):
        scale = filled.std() if standardize else 1
        left, singular, right = np.linalg.svd((filled - filled.mean()) / scale, full_matrices=False)
        values = singular**2
        noise = min(n * p / min(p, n - 1) * values[k:].sum() / ((n - 1 - k) * (p - k)), values[k])
        estimate = left[:, :k] * (singular[:k] - noise / singular[:k]) @ right[:k]
        filled = data.fillna(pd.DataFrame(estimate, columns=data.columns) * scale + filled.mean())
    data.loc[n] = np.nan
    result = data.pca.fit(k, missing="impute", standardize=standardize)
    close(result.scores[:n], by_svd(filled, k, standardize).scores, atol=1e-6)
    close(result.transform(data), result.scores)
    assert result.scores.loc[n].isna().all()
    assert result.n_obs == n
    error = (result.reconstruct() - truth)[data.isna()].abs().mean(axis=None)
    assert error < 0.4 * (data.mean() - truth)[data.isna()].abs().mean(axis=None)
    assert result.residuals().isna().equals(data.isna())


def test_imputation_recovers_an_exact_low_rank_table(rng):
    truth = pd.DataFrame(rng.normal(size=(50, 2)) @ rng.normal(size=(2, 8)) + 3)
    close(punched(rng, truth, 0.1).pca.fit(2, missing="impute").reconstruct(), truth, atol=1e-6)
    with pytest.raises(ValueError, match="at most 7"):
        punched(rng, truth, 0.1).pca.fit(8, missing="impute")


def test_a_constant_does_not_change_an_imputation(airquality):
    fits = (each.pca.fit(2, missing="impute") for each in (airquality, airquality.assign(c=1)))
    close(*(fit.scores for fit in fits), atol=1e-6)
