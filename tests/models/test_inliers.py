"""The search for inlying rows, robust fits, and monitoring."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pca_accessor
import pca_accessor.dask
from tests.support import by_svd, close, expected, field, punched, reference_table, table


def spoiled(rng, n, p, gaps=0.0):
    """Return a table whose first tenth is shifted far off its two components."""
    data = table(rng, n, p, decay=0.3, noise=0.3)
    data.iloc[: n // 10] += 4 * rng.choice([-1, 1], p)
    return punched(rng, data, gaps)


def test_hawkins_bradu_kass_agrees_with_rrcov():
    data, want = reference_table("hawkins_bradu_kass"), expected("hawkins_bradu_kass_robust")
    planted = [*range(1, 15)]
    assert [*data.index[~data.pca.fit(robust=True).inliers]] == planted
    assert [*data.index[data.pca.fit().observations.outliers().is_outlier]] == planted
    assert set(planted) <= set(np.ravel(want["mcd_flagged"]))
    assert data.pca.fit().observations.outliers(method="classical").is_outlier.sum() < 5


@pytest.mark.parametrize("shape", [(200, 8), (5000, 8), (60, 30), (50, 400), (900, 120)])
@pytest.mark.parametrize("missing", ["listwise", "pairwise", "impute"])
def test_a_robust_fit_is_the_fit_of_its_inliers(rng, shape, missing):
    n, data = shape[0], spoiled(rng, *shape, 0.0002 if missing == "listwise" else 0.03)
    options = {"missing": missing, "standardize": True}
    weights = pd.Series(rng.uniform(1, 2, n))
    result = data.pca.fit(2, robust=True, weights=weights, **options)
    inliers = result.inliers
    assert not inliers[: n // 10].any()
    assert inliers[n // 10 :].mean() > 0.85
    want = data.pca.fit(2, weights=weights * inliers, **options)
    close(result.loadings, want.loadings, atol=1e-6)
    assert result.scores.isna().equals(want.scores.isna())
    turned = (data * 10.0 ** rng.integers(-6, 6, shape[1])).sample(frac=1, random_state=0)
    assert turned.pca.fit(2, robust=True, **options).inliers.sort_index().equals(inliers)


def test_ties_flags_and_exact_relations_do_not_break_the_search(rng):
    items = pd.DataFrame(
        np.digitize(rng.normal(size=(400, 1)) + rng.normal(size=(400, 5)) / 5, [-1, 0, 1])
    )
    data = items.assign(flag=rng.random(400) < 0.03, total=items.sum(axis=1), same=7.0)
    data.loc[:4, "total"] += 9
    assert [*data.index[~data.pca.fit(2, robust=True).inliers]] == [0, 1, 2, 3, 4]


def test_fields_chunks_groups_and_lags(rng):
    data = field(rng, 120)
    data[[7, 90]] += 30
    inliers = data.pca.fit(2, robust=True).inliers
    assert not inliers[[7, 90]].any()
    close(data.chunk(time=50).pca.fit(2, robust=True).inliers, inliers)
    assert not data.pca.fit(2, robust=True, embed=2).inliers[[0, 7, 8]].any()
    frame = spoiled(rng, 400, 4).assign(g=np.arange(400) % 2)
    close(
        dd.from_pandas(frame.drop(columns="g"), 3).pca.fit(2, robust=True).inliers.compute(),
        frame.drop(columns="g").pca.fit(2, robust=True).inliers,
    )
    grouped = frame.groupby("g").pca
    inliers = grouped.fit(robust=True).inliers
    assert not inliers[:40].any()
    clean = frame[inliers].groupby("g").pca
    close(grouped.fit_common(robust=True).loadings, clean.fit_common().loadings, atol=1e-7)
    close(grouped.hierarchy(robust=True).aic, clean.hierarchy().aic, rtol=1e-6)


def test_what_cannot_be_searched_says_why(rng):
    data = table(rng, 30, 3)
    for call, message in [
        (lambda: data[:6].pca.fit(robust=True), "at least 8"),
        (lambda: (data > data.quantile(0.8)).pca.fit(robust=True), "no majority"),
        (lambda: data.rolling(20).pca.fit(robust=True), "windows"),
        (lambda: data.groupby(data.index < 5).pca.hierarchy(robust=True), "group True"),
        (lambda: data.pca.fit().inliers, "robust=True"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert "no majority" in data.groupby(data.index < 5).pca.fit(robust=True).excluded_groups[True]


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("dated", [False, True])
def test_an_alarm_names_its_sensor_after_a_wild_history(rng, standardize, dated, tmp_path):
    readings = rng.normal(size=(700, 2)) @ [[2] * 8, [1, -1] * 4] + 0.2 * rng.normal(size=(700, 8))
    data = pd.DataFrame(readings).add_prefix("x").assign(valve=0.1)
    data.index = pd.date_range("2026", periods=700, freq="h") if dated else data.index
    history, week = data[:500].copy(), data[500:].copy()
    history.iloc[3, :8] += 500 * rng.normal(size=8)
    week.iloc[:50, 2] += 3
    week.iloc[50:60, 8] = 0.11
    (result := history.pca.fit(2, standardize=standardize)).save(tmp_path / "plant")
    for each in (result, pca_accessor.load(tmp_path / "plant")):
        rows = each.diagnose(week)
        alarms = rows.outliers()
        assert alarms.is_outlier[:60].all()
        assert alarms.is_outlier[60:].mean() < 0.12
        assert rows.spe_contributions.idxmax(axis=1)[:60].tolist() == ["x2"] * 50 + ["valve"] * 10
        close(rows.spe_contributions.sum(axis=1), alarms.spe)
        close(rows.t2_contributions.sum(axis=1), alarms.t2)
        close(alarms, result.diagnose(week).outliers())
    assert not result.diagnose(week.astype("float32")).outliers().spe[60:].eq(np.inf).any()


def test_wide_limits_and_distances_by_the_gram_matrix_are_exact(rng):
    data = table(rng, 140, 18_000, noise=0.5)
    result = data[:120].pca.fit(2, weights=rng.uniform(1, 2, 120))
    want = by_svd(data, standardize=True, weights=np.append(result._fit.weights, np.zeros(20)))
    close(result.diagnose(data).mahalanobis ** 2, (want.scores**2 / want.values).sum(axis=1), 1e-7)
    lazy = dd.from_pandas(data.iloc[:120, :130], 1).pca.fit(2)
    new = data.iloc[120:, :130]
    close(
        data.iloc[:120, :130].pca.fit(2).diagnose(new).outliers(),
        lazy.diagnose(new).outliers(),
        1e-7,
    )


def test_a_group_may_come_in_several_runs(rng):
    frame = spoiled(rng, 300, 3).assign(g=np.repeat([0, 1, 0], 100))
    found, want = (
        each.groupby("g").pca.hierarchy(robust=True) for each in (frame, frame.sort_values("g"))
    )
    close(found, want, rtol=1e-6)


@pytest.mark.parametrize("p", [5, 150])
def test_a_huge_fill_value_does_not_blind_the_search(rng, p):
    data = table(rng, 200, p, noise=0.5)
    data.iloc[0, 0] = 1e20
    result = data.pca.fit(2, robust=True)
    assert not result.inliers[0]
    close(result.eigenvalues, by_svd(data[result.inliers], 2).values)


def test_glitches_in_tied_columns_are_left_out(rng):
    rain = rng.exponential(size=300) * (rng.random(300) < 0.4)
    data = table(rng, 300, 4, noise=0.5).assign(rain=rain, level=5.0, flag=np.arange(300) == 9)
    data.loc[0, "rain"] = data.loc[1, "level"] = 9999
    inliers = data.pca.fit(2, robust=True).inliers
    assert inliers[[0, 1, 9]].tolist() == [False, False, True]
    assert inliers.mean() > 0.98
    assert data.pca.fit(2).diagnose(data.assign(level=6.0)).outliers().is_outlier.all()
