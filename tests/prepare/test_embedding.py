"""Lags: singular spectrum analysis, extended EOFs and dynamic PCA."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pca_accessor
from tests.matrix.test_memory import traced
from tests.support import by_svd, close, field, flat, table


def lagged(data, lags):
    wide = pd.concat({h: data.shift(h) for h in range(lags)}, axis=1).swaplevel(axis=1)
    return wide[[(name, h) for name in data for h in range(lags)]]


@pytest.mark.parametrize("shape", [(60, 1), (80, 4), (30, 40), (9000, 20)])
@pytest.mark.parametrize(
    "variant", ["plain", "gaps", "weights", "standardize", "variables", "offset"]
)
def test_the_fit_is_that_of_the_lagged_table(rng, shape, variant):
    data, options = table(rng, *shape) + 1e8 * (variant == "offset"), {}
    if variant == "gaps":
        data.iloc[15, 0] = np.nan
    elif variant == "weights":
        options["weights"] = pd.Series(rng.random(len(data)) * (data.index != 9))
    elif variant == "standardize":
        options["standardize"] = True
    factors = pd.Series(1 + rng.random(shape[1]) * (variant == "variables"), data.columns)
    result = data.pca.fit(3, embed=4, variable_weights=factors, **options)
    want = by_svd(lagged(data, 4), 3, variable_weights=factors.repeat(4), **options)
    close(result.eigenvalues, want.values)
    close(result.loadings, want.vectors, atol=1e-7)
    close(result.scores, want.scores, atol=1e-6)
    close(result.transform(data), want.scores, atol=1e-6)
    assert result.loadings.index.tolist() == lagged(data, 4).columns.tolist()
    parts = (result.scores @ result.loadings.T) * result.scale / factors.repeat(
        4
    ).to_numpy() ** 0.5 + result.mean
    later = [parts.xs(h, axis=1, level="lag").shift(-h) for h in range(4)]
    close(result.reconstruct(), pd.concat(later).groupby(level=0).mean())
    close(result.residuals(), data - result.reconstruct(), atol=1e-7)


def test_a_series_splits_into_its_trend_and_its_cycle(tmp_path):
    steps = np.arange(240)
    trend, cycle = 0.2 * steps, np.sin(2 * np.pi * steps / 12)
    series = pd.Series(trend + cycle, pd.date_range("2000", periods=240, freq="MS"), name="co2")
    result = series.pca.fit(3, embed=48)
    pd.testing.assert_series_equal(result.reconstruct(), series)
    close(result.reconstruct(components=["PC1"])[48:-48], trend[48:-48], atol=0.02)
    close(result.reconstruct([2, 3])[48:-48] - series.mean(), cycle[48:-48], atol=0.05)
    assert result.scores.PC1.isna().tolist() == (steps < 47).tolist()
    result.save(tmp_path / "ssa")
    loaded = pca_accessor.load(tmp_path / "ssa")
    pd.testing.assert_series_equal(loaded.reconstruct(), result.reconstruct())
    pd.testing.assert_frame_equal(loaded.loadings, result.loadings)
    close(loaded.transform(series), result.scores)


@pytest.mark.parametrize("chunks", [None, {"time": 7}, {"lat": 2}])
@pytest.mark.parametrize("cells", [2, 20])
def test_fields(rng, chunks, cells, tmp_path):
    data = field(rng, lon=np.arange(cells))
    data[:, 0, 0] = np.nan
    result = (data.chunk(chunks) if chunks else data).pca.fit(2, embed=3, variable_weights="coslat")
    weights = np.cos(np.deg2rad(data.lat.values)).repeat(3 * cells)[3:]
    want = by_svd(lagged(pd.DataFrame(flat(data)[:, 1:]), 3), 2, variable_weights=weights)
    close(result.scores, want.scores, atol=1e-8)
    assert result.loadings.dims == ("component", "lat", "lon", "lag")
    close(flat(result.loadings)[:, 3:].T, want.vectors)
    rebuilt = pickle.loads(pickle.dumps(result)).reconstruct()
    xr.testing.assert_identical(rebuilt.notnull().compute(), data.notnull())
    close(result.residuals() + rebuilt, data)
    result.save(tmp_path / "result")
    close(pca_accessor.load(tmp_path / "result").reconstruct(), rebuilt)


@pytest.mark.parametrize("container", ["frame", "dataset"])
def test_every_member_equals_that_of_the_lagged_table(rng, container, tmp_path):
    data = table(rng, 120, 3, noise=0.5).assign(empty=np.nan, note="x")
    given = data if container == "frame" else data.to_xarray()
    result, want = given.pca.fit(2, embed=3), lagged(data.iloc[:, :4], 3).pca.fit(2)
    assert result.excluded.to_dict() == {"empty": "no values", "note": "text"}
    assert result.rank == want.rank
    close(result.observations.mahalanobis, want.observations.mahalanobis)
    close(result.observations.outliers().spe_limit, want.observations.outliers().spe_limit)
    close(result.diagnose(given).outliers().spe, want.observations.outliers().spe)
    parts = result.diagnose(given).t2_contributions
    close(parts["x0"], want.observations.t2_contributions["x0"])
    close(result.rotate().transform(given), want.rotate().standardized_scores)
    options = {"method": "bootstrap", "rng": 0, "n_resamples": 30}
    close(
        result.inference.eigenvalue_intervals(**options),
        want.inference.eigenvalue_intervals(**options),
    )
    close(result.inverse_transform(result.scores).x0, result.reconstruct().x0)
    result.to_excel(tmp_path / "book.xlsx")
    result.plot.loadings().figure.draw_without_rendering()


def test_the_lagged_table_is_never_built(rng):
    data = xr.DataArray(rng.normal(size=(200, 10_000)), dims=["time", "x"])
    result, _, borrowed = traced(lambda: data.pca.fit(2, embed=12))
    assert borrowed < 3 * data.nbytes
    assert traced(result.reconstruct)[2] < data.nbytes


def test_times_must_be_in_order_and_even(rng):
    data = table(rng, 60, 2).set_axis(pd.bdate_range("2020-12-01", periods=60))
    assert data.drop(pd.to_datetime(["2020-12-24", "2020-12-25"])).pca.fit(2, embed=5).n_obs == 54
    daily = data.set_axis(pd.date_range("2020", periods=60))
    for rows, message in (
        (data[::-1], "in order"),
        (data.reset_index()[::-1], "in order"),
        (data.iloc[[0, *range(60)]], "in order"),
        (data.drop(data.index[20:30]), "even steps.*2020-12-28"),
        (daily.drop(daily.index[9]), "even steps.* 2 times"),
        (daily.drop(daily.index[9]).to_xarray(), "even steps"),
    ):
        with pytest.raises(ValueError, match=message):
            rows.pca.fit(2, embed=5)
    result = data.pca.fit(2, embed=5)
    with pytest.raises(ValueError, match="in order"):
        result.transform(data[::-1])
    with pytest.raises(ValueError, match="in order"):
        result.inverse_transform(result.scores[::-1])
    with pytest.raises(ValueError, match="7 times the fitted"):
        result.transform(data[::5])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.x0.pca.fit(), "embed=12"),
        (lambda d: d.pca.fit(embed=0), "embed=0"),
        (lambda d: d.pca.fit(embed=20), "fewer than two of the 20 rows"),
        (lambda d: d.pca.fit(1, embed=2, missing="impute"), "interpolate"),
    ],
)
def test_bad_options_name_their_cause(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(table(rng, 20, 2))


@pytest.mark.parametrize("chunked", [False, True])
def test_lags_stay_within_their_groups(rng, chunked, tmp_path):
    data = xr.concat([field(rng) for _ in "ab"], pd.Index([*"ab"], name="model"))
    grouped = (data.chunk(time=12) if chunked else data).groupby("model")
    result, want = grouped.pca.fit(2, dim="time", embed=3), data.sel(model="b").pca.fit(2, embed=3)
    close(abs(result.scores.sel(model="b")), abs(want.scores))
    close(abs(result.loadings.sel(model="b")), abs(want.loadings))
    close(result["b"].residuals(), want.residuals())
    result.save(tmp_path / "result")
    close(pca_accessor.load(tmp_path / "result").transform(grouped), result.scores)
    with pytest.raises(ValueError, match="in order"):
        data.pca.fit(2, dim=["model", "time"], embed=3)


def test_interleaved_groups_and_their_windows(rng, tmp_path):
    data = table(rng, 120, 3).assign(firm=np.tile([1, 2], 60))
    own = data[data.firm == 2].drop(columns="firm")
    want = lagged(own, 3)
    close(data.groupby("firm").pca.fit(2, embed=3).eigenvalues.loc[2], by_svd(want, 2).values)
    result = data.groupby("firm").rolling(20).pca.fit(2, embed=3, lag=1)
    plain = want.rolling(20).pca.fit(2, lag=1)
    close(result.eigenvalues.loc[own.index[21:]], plain.eigenvalues[21:])
    close(result.residuals().loc[own.index[22:]], plain.residuals().xs(0, axis=1, level=1)[22:])
    close(result[2, 119].residuals(), plain[119].residuals())
    result.save(tmp_path / "result")
    close(pca_accessor.load(tmp_path / "result").reconstruct(), result.reconstruct())
