import numpy as np
import pandas as pd
import pytest
from pandas.api.indexers import FixedForwardWindowIndexer
from pandas.testing import assert_frame_equal, assert_index_equal

from tests.support import A, all_nan, by_svd, close, close_up_to_sign, field, punched, table

WINDOWS = {
    "count": lambda d: d.rolling(12),
    "short": lambda d: d.rolling(4),
    "min_periods": lambda d: d.rolling(25, min_periods=6),
    "centred": lambda d: d.rolling(12, min_periods=8, center=True),
    "left": lambda d: d.rolling(12, min_periods=8, closed="left"),
    "both": lambda d: d.rolling(12, closed="both"),
    "time": lambda d: d.rolling("40D"),
    "time, centred": lambda d: d.rolling("40D", center=True, closed="neither"),
    "forward": lambda d: d.rolling(FixedForwardWindowIndexer(window_size=9), min_periods=5),
    "expanding": lambda d: d.expanding(7),
}


@pytest.fixture
def series(rng):
    days = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1, 6, 90).cumsum(), "D")
    data = table(rng, 90, 4, noise=0.5).set_axis(days)
    data.iloc[[20, 21, 50, 77], [1, 3]] = np.nan
    return data


@pytest.mark.parametrize("kind", WINDOWS)
@pytest.mark.parametrize("standardize", [False, True])
def test_every_window_equals_a_fit_of_its_slice(series, kind, standardize):
    window = WINDOWS[kind](series)
    result = window.pca.fit(2, standardize=standardize, missing="listwise")
    values, loadings, scores = result.eigenvalues, result.loadings, result.scores
    assert_index_equal(values.index, series.index)
    needed = max(window.window if window.min_periods is None else window.min_periods, 3)
    for label, rows in zip(series.index, window, strict=True):
        if kind == "short" and result.n_variables[label] == 2:
            # Two series miss half of such a window, and then wait until they blank none.
            assert series[:label].tail(5).x1.hasnans
            rows = rows[["x0", "x2"]]
        if len(rows.dropna()) < needed:
            assert values.loc[label].isna().all()
            continue
        want = by_svd(rows, 2, standardize)
        close(values.loc[label], want.values)
        own = loadings.loc[label].dropna()
        close_up_to_sign(own, want.vectors)
        if series.loc[label, own.index].hasnans:
            all_nan(scores.loc[label])
            continue
        scale = rows.dropna().std() if standardize else 1
        centred = (series.loc[label] - rows.dropna().mean()) / scale
        close(scores.loc[label], centred[own.index] @ own)
    last = values.last_valid_index()
    close(result[last].loadings, loadings.loc[last])
    assert result[last].n_obs == result.n_obs[last]


@pytest.mark.parametrize("p", [2, 3, 4, 8])
@pytest.mark.parametrize("kind", ["plain", "gaps", "collinear", "spike"])
def test_long_series_of_few_variables(rng, p, kind):
    data = table(rng, 6000, p, noise=0.5) + 1e4
    if kind == "gaps":
        data = punched(rng, data, 0.02)
    elif kind == "collinear":
        data["x1"] = data.x0 + 1e-5 * data.x1
    elif kind == "spike":
        data.iloc[100, 0] = 1e12
    result = data.rolling(40, min_periods=20).pca.fit(p, missing="listwise")
    loadings = result.loadings.to_numpy().reshape(-1, p, p)
    for end in [140, *rng.integers(140, 6000, 20), 5999]:
        want = by_svd(data.iloc[end - 39 : end + 1])
        close(result.eigenvalues.iloc[end], want.values, 1e-8, 0)
        close_up_to_sign(loadings[end], want.vectors, atol=1e-7)
        if data.iloc[end].hasnans:
            all_nan(result.scores.iloc[end])
        else:
            close_up_to_sign(result.scores.iloc[[end]], want.scores[-1:], atol=1e-7)
    assert (np.einsum("wij,wij->wj", loadings[40:], loadings[39:-1]) > -1e-9).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"span": 10},
        {"alpha": 0.9},
        {"halflife": 7, "adjust": False},
        {"com": 5, "ignore_na": True},
        {"com": 5, "ignore_na": True, "adjust": False},
        {"halflife": "20D", "times": True},
    ],
)
def test_ewm_has_pandas_weights(series, settings):
    series[series.isna().any(axis=1)] = np.nan
    settings = settings | ({"times": series.index} if "times" in settings else {})
    result = series.ewm(min_periods=6, **settings).pca.fit(2)
    # The mean of an indicator column is its row's weight.
    unit = pd.DataFrame(np.eye(90), series.index).where(series.x0.notna(), axis=0)
    weights = unit.ewm(**settings).mean()
    for end in (5, 21, 22, 60, 89):
        want = by_svd(series, 2, weights=weights.iloc[end])
        close(result.eigenvalues.iloc[end], want.values)
    assert result.eigenvalues[:5].isna().all(axis=None)
    assert result.n_obs.iloc[-1] == 86
    close_up_to_sign(result[series.index[-1]].scores, want.scores, atol=1e-8)


@pytest.mark.parametrize("kind", ["count", "time", "expanding", "ewm"])
@pytest.mark.parametrize("missing", ["listwise", "pairwise", "impute"])
def test_later_rows_never_change_earlier_output(rng, series, kind, missing):
    window = WINDOWS.get(kind, lambda d: d.ewm(span=9))
    series.iloc[:30, 2] = np.nan
    other = series.copy()
    other.iloc[60:] = punched(rng, table(rng, 30, 4) * 100, 0.05).to_numpy()
    results = [window(d).pca.fit(1, lag=1, missing=missing) for d in (series, other, series[:60])]
    results += [each.orient({"PC1": "x2"}) for each in results]
    for i, result in enumerate(results):
        first = results[i // 3 * 3]
        close(result.loadings[:240], first.loadings[:240])
        close(result.scores[:60], first.scores[:60])
        close(result.drift[:60], first.drift[:60], atol=1e-7)


def test_the_smallest_example():
    values = A.rolling(3).pca.fit(2).eigenvalues
    close(values, [[np.nan] * 2] * 2 + [[4, 1 / 3], [4 / 3, 1]])


@pytest.mark.parametrize("disturb", ["spike", "shift"])
def test_a_spike_or_shift_leaves_no_trace(rng, disturb):
    data = table(rng, 200, 3)
    data.iloc[slice(70, 71) if disturb == "spike" else slice(71), 1] += 1e12
    values = data.rolling(30).pca.fit(3).eigenvalues
    for end in range(100, 200):
        close(values.iloc[end], by_svd(data[end - 29 : end + 1]).values)
    for end in range(71, 99):
        close(
            values.iloc[end], by_svd(data[end - 29 : end + 1][["x1", "x0", "x2"]]).values, rtol=1e-5
        )


def test_a_late_series_waits_for_enough_rows(rng):
    data = table(rng, 80, 3)
    data.iloc[:30, 2] = data.iloc[35, 2] = np.nan
    result = data.rolling(10).pca.fit(2, missing="listwise")
    entered = result.loadings.PC1.unstack().x2.notna()
    assert entered.idxmax() == 45
    for end in range(9, 80):
        rows = data[end - 9 : end + 1]
        close(
            result.eigenvalues.iloc[end],
            by_svd(rows if end >= 45 else rows[["x0", "x1"]], 2).values,
        )
    assert result.scores[9:].notna().all(axis=None)
    assert result[40].loadings.loc["x2"].isna().all()
    close(result[40].residuals()[["x0", "x1"]], 0)


def test_a_series_that_is_constant_for_a_while(rng):
    data = table(rng, 60, 3)
    data.iloc[10:45, 1] = 0.25
    data.iloc[33, 1] = np.nan
    result = data.rolling(10, min_periods=5).pca.fit(2, standardize=True)
    for end in range(4, 60):
        want = data[max(end - 9, 0) : end + 1].pca.fit(2, standardize=True)
        close(result.eigenvalues.iloc[end], want.eigenvalues)
    assert result.loadings.loc[(30, "x1")].isna().all()


def test_pairwise_gaps(series):
    weights = pd.Series(np.linspace(1, 3, 90), series.index)
    options = {"missing": "pairwise", "weights": weights, "standardize": True, "ddof": 0}
    result = series[:60].rolling(20, min_periods=15).pca.fit(2, **options)
    for end in range(19, 60, 2):
        want = series[end - 19 : end + 1].pca.fit(2, **options)
        close(result.eigenvalues.iloc[end], want.eigenvalues)
        if series.iloc[end].hasnans:
            all_nan([result.scores.iloc[end], want.scores.iloc[-1]])
        else:
            close(abs(result.scores.iloc[end]), abs(want.scores.iloc[-1]), atol=1e-7)


def test_lag_residuals_and_drift(series):
    from scipy.linalg import subspace_angles

    result = series.rolling(15, min_periods=8).pca.fit(2, lag=3)
    for end in (15, 40, 89):
        model, row = result[series.index[end - 3]], series[end : end + 1]
        close(result.scores[end : end + 1], model.transform(row))
        close(result.residuals()[end : end + 1], model.residuals(row))
        pair = (result.loadings.loc[series.index[i]] for i in (end - 1, end))
        close(result.drift.iloc[end], np.degrees(subspace_angles(*pair).max()))
    assert result.scores[:10].isna().all(axis=None)
    assert list(result.rename(["level", "slope"]).loadings) == ["level", "slope"]


def test_signs_follow_the_window_before(rng):
    vectors = pd.DataFrame(rng.normal(size=(3000, 3))).rolling(8).pca.fit(3).loadings.dropna()
    vectors = vectors.to_numpy().reshape(-1, 3, 3)
    assert (vectors[0].sum(axis=0) > 0).all()
    assert ((vectors[1:] * vectors[:-1]).sum(axis=1) > 0).all()


@pytest.mark.parametrize("lag", [0, 1, 4])
def test_step_selects_rows_as_in_pandas(series, lag):
    stepped = series.rolling(12, min_periods=5, step=4).pca.fit(2, lag=lag)
    every = series.rolling(12, min_periods=5).pca.fit(2, lag=lag)
    assert_frame_equal(stepped.eigenvalues, every.eigenvalues[::4])
    assert_frame_equal(abs(stepped.scores), abs(every.scores[::4]))
    assert_frame_equal(stepped.residuals(), every.residuals()[::4])
    assert len(stepped[series.index[40]].scores) == 12


def test_on_and_column_selection(series):
    data = series.rename_axis("day").reset_index().assign(n=np.arange(90))
    want = series[["x0", "x2"]].rolling("40D").pca.fit(1).scores
    close(data.rolling("40D", on="day")[["x0", "x2"]].pca.fit(1).scores, want)
    assert "n" not in data.rolling(9, on="n").pca.fit(1).residuals()


@pytest.mark.parametrize("kind", ["count", "time", "expanding", "ewm"])
def test_panels(rng, series, kind):
    window = WINDOWS.get(kind, lambda d: d.ewm(span=9, adjust=False))
    panel = pd.concat([series.assign(firm=2), (series[10:] ** 2).assign(firm=1)]).sort_index(
        kind="stable"
    )
    panel.iloc[30, -1] = np.nan if kind == "count" else panel.iloc[30, -1]
    result = window(panel.groupby("firm")).pca.fit(2, lag=1)
    assert_index_equal(result.scores.index, panel.index)
    for firm, rows in panel.groupby("firm"):
        want, own = (
            window(rows.drop(columns="firm")).pca.fit(2, lag=1),
            (panel.firm == firm).to_numpy(),
        )
        close(result.scores[own], want.scores, atol=1e-8)
        close(result.drift[own], want.drift, atol=1e-6)
        close(result[firm, rows.index[-1]].eigenvalues, want.eigenvalues.iloc[-1])


def test_long_series_and_long_windows(rng):
    data = table(rng, 120_000, 3).cumsum()
    for window, start in (
        (data.rolling(100_000), 20_000),
        (data.expanding(), 0),
        (data.rolling(5), 119_995),
    ):
        close(window.pca.fit(2).eigenvalues.iloc[-1], by_svd(data[start:], 2).values, rtol=1e-8)


@pytest.mark.parametrize("cells", [5, 40])
@pytest.mark.parametrize("center", [False, True])
def test_xarray_rolling(rng, cells, center):
    data = field(rng, lon=np.arange(cells))
    data[:, 0, 0] = np.nan
    result = data.rolling(time=8, center=center, min_periods=6).pca.fit(2)
    frame = pd.DataFrame(data.values.reshape(30, -1))
    close(result.scores, frame.rolling(8, center=center, min_periods=6).pca.fit(2).scores)
    close(result.eigenvalues[15 - 3 * center], by_svd(frame.iloc[8:16, 1:], 2).values)
    assert result.loadings.dims == ("time", "component", "lat", "lon")
    assert result.residuals().attrs == data.attrs
    assert (
        result.n_obs == data[:, 1, 1].rolling(time=8, center=center, min_periods=1).count()
    ).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.rolling(9, win_type="triang").pca.fit(1), "win_type"),
        (lambda d: d.ewm(halflife="5D", times=d.index[::-1]).pca.fit(1), "never fall"),
        (lambda d: d.rolling(9).pca.fit(0.9), "Give a count"),
        (lambda d: d.rolling(9).pca.fit(5), "from 1 to 4"),
        (lambda d: d.rolling(9).pca.fit(1, lag=-1), "lag=-1"),
        (lambda d: d.rolling(2).pca.fit(2), "No window can be fitted"),
        (lambda d: d[:0].rolling(2).pca.fit(1), "No window can be fitted"),
        (lambda d: d.rolling(9).pca.fit(1)[d.index[0]], "too few usable rows"),
        (lambda d: d.rolling(9)["x0"].pca.fit(1), "several columns"),
        (lambda d: d.to_xarray().chunk().rolling(index=9).pca.fit(1), "dask chunks"),
    ],
)
def test_what_is_not_supported_raises(series, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(series)


@pytest.mark.parametrize("small", [0, 1e-7])
def test_long_nearly_singular_windows_keep_their_digits(rng, small):
    data = table(rng, 6000, 2).cumsum()
    data["spread"] = data.x0 - data.x1 + small * data.x0.std() * rng.normal(size=6000)
    values = data.rolling(2500).pca.fit(3).eigenvalues
    for end in range(2499, 6000, 350):
        want = by_svd(data[end - 2499 : end + 1]).values
        close(values.iloc[end], want if small else [*want[:2], 0], rtol=1e-7, atol=0)


def test_a_panel_with_an_unused_category(series):
    key = pd.Categorical(["x", "y"] * 45, ["z", "y", "x"])
    fits = (series.groupby(key, observed=flag).rolling(5).pca.fit(1) for flag in (False, True))
    close(*(fit.scores for fit in fits))
