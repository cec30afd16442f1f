"""Diagnostics of rows, and their limits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support import by_svd, close, punched, table


@pytest.mark.parametrize("shape", [(60, 5), (12, 90)])
def test_tables_follow_their_definitions(rng, shape):
    data, weights = table(rng, *shape), pd.Series(rng.random(shape[0]))
    data.iloc[3, 1] = np.nan
    options = {
        "standardize": True,
        "weights": weights,
        "variable_weights": pd.Series(rng.random(shape[1]), data.columns),
    }
    result, want = data.pca.fit(2, **options), by_svd(data, 2, **options)
    used = data.notna().all(axis=1)
    both = np.cov(data[used].T, want.scores[used].T, aweights=weights[used])
    deviations = np.sqrt(np.diag(both))
    patterns = both[:-2, -2:] / deviations[-2:]
    variables, rows = result.variables, result.observations
    close(variables.patterns, patterns)
    close(variables.correlations, patterns / deviations[:-2, None])
    close(result.correlate(data), variables.correlations)
    close(variables.covariances, want.vectors * want.values)
    close(variables.communalities, variables.cos2.sum(axis=1))
    close(rows.cos2, want.scores**2 / (want.analysed**2).sum(axis=1, keepdims=True))
    shares = want.scores**2 * weights.to_numpy()[:, None]
    close(rows.contributions, shares / np.nansum(shares, axis=0))
    found = rows.outliers()
    close(found.t2, (want.scores**2 / want.values).sum(axis=1))
    close(found.spe, ((want.analysed - want.scores @ want.vectors.T) ** 2).sum(axis=1))
    close(rows.t2_contributions.sum(axis=1, skipna=False), found.t2)
    assert found.is_outlier.isna().tolist() == (~used).tolist()
    whole = by_svd(data, standardize=True, weights=weights)
    close(rows.mahalanobis**2, (whole.scores**2 / whole.values).sum(axis=1))


def test_distances_do_not_depend_on_units(banknotes):
    numbers = banknotes.drop(columns="status")
    odd = numbers * 10.0 ** np.array([-20, -9, 0, 3, 12, 25])
    close(odd.pca.fit(1).observations.mahalanobis, numbers.pca.fit().observations.mahalanobis)


def test_limits_follow_their_formulas(banknotes):
    result, n, r = banknotes.pca.fit(2), 200, 6
    fitted = (n - 1) ** 2 / n * stats.beta.isf(0.01, r / 2, (n - r - 1) / 2)
    close(result.observations.mahalanobis_limit(0.01) ** 2, fitted)
    close(banknotes.pca.fit(ddof=0).observations.mahalanobis_limit(0.01) ** 2, fitted * n / (n - 1))
    close(
        result.observations.mahalanobis_limit(method="f") ** 2, r * stats.f.isf(0.05, r, n - r - 1)
    )
    new = r * (n + 1) * (n - 1) / (n * (n - r)) * stats.f.isf(0.05, r, n - r)
    close(result.diagnose(banknotes[:1]).mahalanobis_limit() ** 2, new)
    assert np.isnan(banknotes[:7].pca.fit().observations.mahalanobis_limit())


@pytest.mark.parametrize(
    ("n", "p", "k", "repeats"), [(40, 5, 5, 60), (200, 10, 3, 20), (50, 500, 3, 30)]
)
def test_clean_rows_are_flagged_at_the_rate_alpha(rng, n, p, k, repeats):
    rates = []
    for _ in range(repeats):
        data = table(rng, n + 300, p, decay=0.5, noise=0.3)
        result = data[:n].pca.fit(k)
        rates.append(
            [
                rows.outliers().is_outlier.mean()
                for rows in (result.observations, result.diagnose(data[n:]))
            ]
        )
    close(np.mean(rates, axis=0), 0.05, atol=0.017)


def test_new_rows_leave_the_fitted_ones_alone(banknotes):
    result = banknotes[:100].pca.fit(2)
    before = result.observations.outliers()
    alone, together = (result.diagnose(banknotes[150:151]), result.diagnose(banknotes[100:]))
    close(alone.outliers(), together.outliers()[50:51])
    close(alone.contributions, together.contributions[50:51])
    assert result.observations.outliers().equals(before)


def test_a_new_row_that_breaks_an_exact_relation_is_flagged(rng):
    data = table(rng, 60, 2).eval("x2 = x0 + x1")
    new = data[:2].assign(x2=data.x2[:2] + np.array([0, 0.01]))
    for k in (2, None):
        assert data.pca.fit(k).diagnose(new).outliers(1e-6).is_outlier.tolist() == [False, True]


def test_rows_of_weight_zero_are_judged_as_new(rng):
    data = table(rng, 90, 200)
    result = data.pca.fit(3, weights=pd.Series([1] * 40 + [0] * 50))
    close(result.observations.outliers()[40:], result.diagnose(data[40:]).outliers())
    close(result.observations.outliers()[:40], data[:40].pca.fit(3).observations.outliers())


def test_all_components_of_wide_data_still_judge_new_rows(rng):
    rates = []
    for _ in range(30):
        data = table(rng, 340, 200, noise=0.5)
        result = data[:40].pca.fit()
        rates.append(result.diagnose(data[40:]).outliers().is_outlier.mean())
    close(np.mean(rates), 0.05, atol=0.025)
    assert result.diagnose(data[40:45] + 5).outliers().is_outlier.all()


def test_imputed_gaps_do_not_tighten_the_limits_for_complete_rows(rng):
    data = table(rng, 6000, 8, decay=0.6, noise=1)
    result = punched(rng, data[:1500], 0.3).pca.fit(2, missing="impute")
    assert 0.02 < result.diagnose(data[1500:]).outliers().is_outlier.mean() < 0.07
    for call in (result.diagnose(data).mahalanobis_limit, result.inference.suggest_components):
        with pytest.raises(ValueError, match="Imputed values"):
            call()


@pytest.mark.parametrize("member", ["residuals", "spe_contributions"])
def test_large_frames_of_several_types_give_the_same_residuals(rng, member):
    data = table(rng, 100_000, 8).round().assign(same=2.0)
    mixed = data.astype({"x1": "int32", "x5": "float32"})
    result, svd = mixed.pca.fit(2), by_svd(data, 2)
    left = svd.analysed - svd.scores @ svd.vectors.T
    if member == "residuals":
        close(result.residuals(), left, atol=1e-8)
    else:
        rows = result.observations
        close(rows.spe_contributions.sum(axis=1), rows.outliers().spe)
