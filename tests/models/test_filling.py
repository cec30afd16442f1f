"""Windows whose series have gaps, start and end."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import subspace_angles

import pca_accessor
from pca_accessor.models.windows.fitter import WindowFitter
from tests.support import by_svd, close, close_up_to_sign, punched, table

WINDOWS = {
    "count": lambda d: d.rolling(40),
    "left": lambda d: d.rolling(40, min_periods=25, closed="left"),
    "time": lambda d: d.rolling("55D", min_periods=20),
    "expanding": lambda d: d.expanding(20),
    "ewm": lambda d: d.ewm(span=30, min_periods=20),
}


def returns(rng, n, p, factors=3):
    common = (
        rng.normal(size=(n, factors)) * 0.7 ** np.arange(factors) @ rng.normal(size=(factors, p))
    )
    return pd.DataFrame(common + 0.5 * rng.normal(size=(n, p)), pd.bdate_range("2020", periods=n))


def market(rng, n=200, p=9):
    data = punched(rng, returns(rng, n, p), 0.03)
    data.iloc[:70, 0] = data.iloc[120:, 1] = data.iloc[90:105, 2] = data.iloc[[60, 61, 130]] = (
        np.nan
    )
    return data


@pytest.mark.parametrize("missing", ["impute", "listwise", "pairwise"])
@pytest.mark.parametrize("max_gap", [0, 5])
def test_who_takes_part_follows_from_each_windows_rows(rng, missing, max_gap):
    data = market(rng)
    window = data.rolling(50, min_periods=12)
    result = window.pca.fit(1, missing=missing, max_gap=max_gap)
    found, fitted = result.mean.notna(), result.eigenvalues.PC1.notna()
    assert fitted[60:].mean() > 0.8
    for label, rows in zip(data.index, window, strict=True):
        counts, recent = rows.count(), rows.dropna(how="all").tail(max_gap + 1).notna().any()
        if fitted[label]:
            want = (counts >= max(12, min(20, counts.max() / 2))) & recent
            assert found.loc[label].equals(want)
            assert result.n_variables[label] == want.sum()


def test_a_full_window_needs_three_quarters_of_its_open_rows(rng):
    data = returns(rng, 120, 5)
    data.iloc[:50, 0] = data.iloc[60:64] = np.nan
    counts = data.rolling(40).pca.fit(2).n_variables
    # Of 36 open rows, the late series has 27 on row 80.
    assert counts.tolist() == [0] * 39 + [4] * 41 + [5] * 40


@pytest.mark.parametrize("kind", ["expanding", "ewm"])
@pytest.mark.parametrize("missing", [None, "listwise"])
def test_a_delisting_freezes_nothing(rng, kind, missing):
    data = returns(rng, 200, 6)
    data.iloc[80:, 0] = np.nan
    found, want = (WINDOWS[kind](d).pca.fit(2, missing=missing) for d in (data, data.iloc[:, 1:]))
    close(found.eigenvalues[85:], want.eigenvalues[85:])
    close_up_to_sign(found.scores[85:], want.scores[85:])


@pytest.mark.parametrize("kind", WINDOWS)
@pytest.mark.parametrize(("p", "lag"), [(9, 0), (9, 1), (9, 4), (60, 1)])
def test_cutting_the_data_short_changes_no_row(rng, kind, p, lag):
    data, weights = (
        market(rng, p=p),
        pd.Series(rng.random(200), pd.bdate_range("2020", periods=200)),
    )
    options = {"lag": lag, "standardize": lag == 1, "weights": weights if lag else None}
    whole = WINDOWS[kind](data).pca.fit(2, **options)
    for end in (62, 92, 97, 106, 126, 128):
        part = WINDOWS[kind](data[:end]).pca.fit(2, **options)
        for name in ("eigenvalues", "scores", "mean", "n_variables", "standardized_scores"):
            close(getattr(part, name), getattr(whole, name)[:end])
        close(part.residuals(), whole.residuals()[:end])


def test_a_gap_gets_its_conditional_mean_and_keeps_its_variance(rng):
    data = returns(rng, 60, 8)
    data.iloc[50, 3] = np.nan
    past, row = data[10:50], data.iloc[50].to_numpy()
    values, vectors = np.linalg.eigh(past.corr())
    noise = values[:-4].mean()
    model = vectors[:, -4:] * (values[-4:] - noise) @ vectors[:, -4:].T + noise * np.eye(8)
    model *= np.outer(past.std(), past.std())
    has = ~np.isnan(row)
    slopes = np.linalg.solve(model[has][:, has], model[has, 3])
    filled = data.fillna(past.mean()[3] + slopes @ (row - past.mean())[has])
    matrix = filled[11:51].cov().to_numpy(copy=True)
    matrix[3, 3] += (model[3, 3] - slopes @ model[has, 3]) / 40
    result, day = data.rolling(40).pca.fit(2), data.index[50]
    close(result.eigenvalues.loc[day], np.linalg.eigvalsh(matrix)[:-3:-1])
    close(
        result.scores.loc[day], (filled.loc[day] - filled[11:51].mean()) @ result.loadings.loc[day]
    )
    assert result.residuals().loc[day].isna().tolist() == (~has).tolist()
    assert "0.21% of the values filled" in repr(result)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("kind", ["count", "expanding"])
@pytest.mark.parametrize("smooth", [False, True])
def test_filling_beats_listwise_and_pairwise(rng, late, kind, smooth):
    full = returns(rng, 300, 12)
    if smooth:
        full = (
            0.02 * full
            + rng.normal(size=(300, 3)).cumsum(0)
            * [1, 0.3, 0.1]
            @ np.vander(np.linspace(-1, 1, 12), 3, True).T
        )
    gappy = full.copy() if late else punched(rng, full, 0.03)
    gappy.iloc[: 150 * late, 3] = np.nan
    window = gappy.rolling(60, min_periods=30) if kind == "count" else gappy.expanding(30)
    ends = range(181, 208, 2) if late else range(70, 300, 5)

    def error(missing):
        vectors = window.pca.fit(3, missing=missing).loadings.to_numpy().reshape(300, 12, 3)
        truths = (
            by_svd(full[end - 59 if kind == "count" else 0 : end + 1], 3).vectors for end in ends
        )
        return np.median(
            [
                subspace_angles(np.nan_to_num(vectors[end]), truth).max()
                for end, truth in zip(ends, truths, strict=True)
                if not np.isnan(vectors[end]).all()
            ]
        )

    assert error("impute") < min(error("listwise"), error("pairwise"))


@pytest.mark.parametrize("kind", WINDOWS)
def test_members_agree_with_each_other(rng, kind, tmp_path):
    data = market(rng)
    result = WINDOWS[kind](data).pca.fit(2, lag=1, standardize=True)
    close(result.residuals(), data - result.reconstruct())
    close(result.standardized_scores, result.scores / result.eigenvalues.shift() ** 0.5)
    day, before = data.index[150], data.index[149]
    rebuilt = result.loadings.loc[before] @ result.scores.loc[day] * result.scale.loc[before]
    close(result.reconstruct().loc[day], rebuilt + result.mean.loc[before])
    parts = result.reconstruct("PC1") + result.reconstruct([2]) - result.mean.shift()
    close(parts, result.reconstruct())
    taking_part = result.mean.shift().notna()
    assert result.residuals().notna().equals(taking_part & data.notna())
    close(result[day].loadings, result.loadings.loc[day])
    result.save(tmp_path / "result")
    loaded = pca_accessor.load(tmp_path / "result")
    close(loaded.reconstruct(), result.reconstruct())
    assert repr(loaded) == repr(result)


def test_drift_compares_the_variables_that_windows_share(rng):
    result = market(rng).rolling(40).pca.fit(2)
    changes = np.flatnonzero(result.n_variables.diff().fillna(0))[1:]
    assert len(changes) > 2
    for at in changes:
        pair = pd.concat(
            [result.loadings.loc[day] for day in result.drift.index[at - 1 : at + 1]], axis=1
        ).dropna()
        close(
            result.drift.iloc[at],
            np.degrees(subspace_angles(pair.iloc[:, :2], pair.iloc[:, 2:]).max()),
        )


def test_a_row_with_too_few_values_has_no_scores(rng):
    data = returns(rng, 80, 9)
    data.iloc[60, 2:] = data.iloc[70, 3:] = np.nan
    scores = data.rolling(40).pca.fit(3).scores
    assert np.flatnonzero(scores.PC1[39:].isna()).tolist() == [21]


def test_panels_steps_xarray_and_extreme_units_fill_alike(rng):
    data, other = market(rng), market(rng)
    want = data.rolling(40).pca.fit(2, lag=1)
    panel = pd.concat([other.assign(firm="a"), data.assign(firm="b")]).sort_index(kind="stable")
    close(
        panel.groupby("firm").rolling(40).pca.fit(2, lag=1).scores[panel.firm == "b"], want.scores
    )
    close(data.rolling(40, step=7).pca.fit(2, lag=1).residuals(), want.residuals()[::7])
    array = xr.DataArray(data, dims=["time", "stock"]).rolling(time=40).pca.fit(2, lag=1)
    close(array.residuals(), want.residuals())
    close(array.mean, want.mean)
    huge, plain = ((data * unit).rolling(40).pca.fit(2, standardize=True) for unit in (1e200, 1))
    close(huge.scores, plain.scores)


@pytest.mark.parametrize("kind", ["count", "time", "expanding", "ewm"])
@pytest.mark.parametrize("variant", ["plain", "gaps", "weights", "offset", "spike"])
def test_wide_windows_equal_a_direct_solve(rng, monkeypatch, kind, variant):
    data, options = returns(rng, 260, 70), {}
    if variant == "gaps":
        data, options = market(rng, 260, 70), {"standardize": True}
    elif variant == "weights":
        options = {
            "weights": pd.Series(rng.random(260) * (rng.random(260) > 0.1), data.index),
            "ddof": 0,
        }
    elif variant == "offset":
        data += 1e7
    elif variant == "spike":
        data.iloc[100, 5] = 1e9
    window, left = WINDOWS[kind](data), []
    together = WindowFitter.fit_overlapping
    monkeypatch.setattr(
        WindowFitter, "fit_overlapping", lambda *a: left.append(together(*a)) or left[-1]
    )
    found = window.pca.fit(2, **options)
    if kind != "ewm":
        assert sum(map(len, left)) < 200
    monkeypatch.setattr(WindowFitter, "fit_overlapping", lambda self, members: members)
    want = window.pca.fit(2, **options)
    close(found.eigenvalues, want.eigenvalues)
    close(found.loadings, want.loadings, atol=1e-8)


@pytest.mark.parametrize("size", [12, 25, 1000])
def test_a_factor_that_arrives_all_at_once_is_found(rng, size):
    data = returns(rng, 300, 100, factors=4)
    data.iloc[:, 90:] = 0.0
    data.iloc[200, 90:] = size
    values = data.rolling(120).pca.fit(3).eigenvalues
    for end in (199, 200, 201, 230, 299):
        close(values.iloc[end], by_svd(data[end - 119 : end + 1], 3).values)


def test_a_field_with_gaps_never_forms_its_covariance_matrix(rng):
    data = table(rng, 24, 1200)
    data.iloc[22, 7] = np.nan
    result = data.rolling(20).pca.fit(2)
    close(result.eigenvalues.iloc[21], by_svd(data[2:22], 2).values)
    close(result.eigenvalues.iloc[23], by_svd(data[4:].drop(columns="x7"), 2).values, rtol=0.02)


def test_bad_input_names_its_cause(rng):
    data = punched(rng, returns(rng, 100, 4), 0.6)
    with pytest.raises(ValueError, match="No series has enough values.*min_periods=80"):
        data.rolling(90, min_periods=80).pca.fit(1)
    with pytest.raises(ValueError, match="max_gap=-1"):
        data.rolling(9).pca.fit(1, max_gap=-1)
    with pytest.raises(TypeError, match="max_gap= is for windows"):
        data.pca.fit(1, max_gap=2)


def test_a_halted_series_with_gaps_sits_out_as_constant(rng):
    data = returns(rng, 300, 6)
    data.iloc[60:200, 0] = 0.0
    data.iloc[66:200:20, 0] = np.nan
    found, want = (d.rolling(30).pca.fit(2, standardize=True) for d in (data, data.iloc[:, 1:]))
    close(found.eigenvalues[90:200], want.eigenvalues[90:200])


def test_a_series_returns_to_ewm_at_its_new_level(rng):
    full = returns(rng, 600, 6)
    full.iloc[300:, 0] += 20
    absent = full.copy()
    absent.iloc[100:500, 0] = np.nan
    found, want = (d.ewm(span=30).pca.fit(2).eigenvalues.PC1[500:] for d in (absent, full))
    close(found, want, rtol=0.25)


@pytest.mark.parametrize("missing", [None, "listwise"])
def test_all_components_are_those_of_each_windows_own_series(rng, missing):
    data = returns(rng, 120, 12)
    data.iloc[:90, 4:] = np.nan
    found, want = (d.rolling(10).pca.fit(missing=missing) for d in (data, data[:80]))
    close(found.eigenvalues.iloc[:80, :4], want.eigenvalues)
