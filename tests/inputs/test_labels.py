"""Labels that mean the same are matched, and others draw an error that gives the cause."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from xarray.groupers import BinGrouper, SeasonGrouper, UniqueGrouper

import pca_accessor.dask  # noqa: F401
from tests.support import close

MONTHS = pd.date_range("2000-01-01", periods=240, freq="MS")


def spectrum(values, weights=None):
    return np.linalg.eigvalsh(np.cov(np.asarray(values, float).T, aweights=weights))[::-1]


def correlations(other, scores):
    return np.corrcoef(other, np.asarray(scores).T)[0, 1:]


@pytest.fixture
def df(rng):
    return pd.DataFrame(rng.normal(size=(240, 3)) * [3, 2, 1], MONTHS, [*"abc"])


@pytest.fixture
def field(df):
    return xr.DataArray(df.to_numpy(), {"time": MONTHS, "lat": [0.1, 0.3, 0.7]}, name="t")


@pytest.fixture
def levels(df):
    frame = df.set_axis(pd.MultiIndex.from_tuples([("px", "a"), ("px", "b"), ("vol", "a")]), axis=1)
    return frame.reset_index(drop=True)


@pytest.mark.parametrize("at", [0, 2, 3])
@pytest.mark.parametrize("name", ["w", ("w", "")])
def test_weights_named_by_a_first_level(levels, rng, at, name):
    frame, w = levels.copy(), rng.uniform(1, 2, 240)
    frame.insert(at, ("w", ""), w)
    result = frame.pca.fit(weights=name)
    assert result.loadings.index.equals(levels.columns)
    close(result.eigenvalues, spectrum(levels, w))
    close(
        dd.from_pandas(frame, npartitions=2).pca.fit(weights=name).eigenvalues, spectrum(levels, w)
    )
    groups = frame.groupby(frame.index // 120).pca.fit(weights=name)
    close(groups.eigenvalues.loc[1], spectrum(levels[120:], w[120:]))
    windows = frame.rolling(30).pca.fit(3, weights=name)
    close(windows.eigenvalues.iloc[-1], spectrum(levels[-30:], w[-30:]))


def test_weights_named_by_a_level_of_several_columns(levels):
    with pytest.raises(ValueError, match="'px' matches several"):
        levels.abs().pca.fit(weights="px")


@pytest.mark.filterwarnings("ignore:dropping on a non-lexsorted")  # From pandas' own rolling.
@pytest.mark.parametrize("at", [0, 2, 3])
def test_keys_named_by_a_first_level(levels, at):
    frame = levels.copy()
    frame.insert(at, ("k", ""), np.arange(240) // 120)
    close(frame.groupby("k").pca.fit().eigenvalues.loc[1], spectrum(levels[120:]))
    for window in (frame.rolling(30, on="k"), frame.groupby("k").rolling(30)):
        close(window.pca.fit(3).eigenvalues.iloc[-1], spectrum(levels[-30:]))


def keyed(rng, n, shuffle, index):
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*"abc"])
    frame["k"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n) * 3 // n * 31, "D")
    frame = frame.sample(frac=1, random_state=rng) if shuffle else frame
    return frame.set_axis({"range": pd.RangeIndex(n), "shuffled": rng.permutation(n)}[index])


@pytest.mark.parametrize("freq", [None, "MS"])
@pytest.mark.parametrize("index", ["range", "shuffled"])
def test_a_reused_grouper_keeps_the_order_of_each_input(rng, freq, index):
    grouper = pd.Grouper(key="k", sort=True, freq=freq)
    for n, shuffle in [(60, True), (120, False), (120, True), (120, False), (60, True)]:
        frame = keyed(rng, n, shuffle, index)
        result = frame.groupby(grouper).pca.fit(2)
        assert result.scores.index.equals(frame.index)
        close(result.scores, frame.groupby("k").pca.fit(2).scores)
        close(result.transform(frame.groupby(grouper)), result.scores)


@pytest.mark.parametrize("freq", [None, "MS"])
def test_a_grouper_reused_before_the_fit(rng, freq):
    grouper = pd.Grouper(key="k", sort=True, freq=freq)
    frames = [keyed(rng, n, True, "shuffled") for n in (60, 60, 120)]
    for frame, grouped in [(frame, frame.groupby(grouper)) for frame in frames]:
        scores = grouped.pca.fit(2).scores
        close(scores.loc[frame.index], frame.groupby("k").pca.fit(2).scores)


@pytest.mark.parametrize("freq", [None, "MS"])
def test_windows_within_a_grouper(rng, freq):
    frame = keyed(rng, 60, True, "shuffled")
    scores = frame.groupby(pd.Grouper(key="k", sort=True, freq=freq)).rolling(8).pca.fit(1).scores
    # Without a frequency, pandas keeps no trace of the order.
    assert freq is None or scores.index.equals(frame.index)
    for _, rows in frame.groupby("k"):
        last = rows[[*"abc"]].tail(8)
        score = (last - last.mean()).iloc[-1] @ np.linalg.eigh(last.cov())[1][:, -1]
        close(abs(scores.PC1[last.index[-1]]), abs(score))


def unindexed(array):
    return array.swap_dims(time="step")


@pytest.mark.parametrize("ours", [unindexed, xr.DataArray.copy])
@pytest.mark.parametrize("theirs", [unindexed, xr.DataArray.copy, xr.DataArray.to_series])
def test_correlate_matches_dates_without_an_index(field, rng, ours, theirs):
    fitted = ours(field[:24])
    result = fitted.pca.fit(2, dim=fitted.dims[0])
    other = xr.DataArray(rng.normal(size=24), {"time": MONTHS[6:30]}, name="y")
    found = result.correlate(theirs(other))
    close(np.ravel(found), correlations(other[:18], result.scores[6:]))


def test_weights_match_dates_without_an_index(field, rng):
    w = xr.DataArray(rng.uniform(1, 2, 240), {"time": MONTHS})
    result = unindexed(field).pca.fit(dim="step", weights=unindexed(w[::-1]))
    close(result.eigenvalues, spectrum(field, w))


@pytest.mark.parametrize("kind", ["frame", "dask", "xarray"])
def test_correlate_refuses_stamps_that_meet_by_chance(df, field, rng, kind):
    middles = MONTHS + pd.to_timedelta(MONTHS.days_in_month / 2, "D")
    other = pd.Series(rng.normal(size=240), MONTHS + pd.Timedelta(days=14), name="y")
    data = df.set_axis(middles)
    data = {
        "frame": data,
        "dask": dd.from_pandas(data, npartitions=2),
        "xarray": field.assign_coords(time=middles),
    }[kind]
    with pytest.raises(ValueError, match=r"only 15 of 2\d\d .*-16 12:00:00.*-15 00:00:00"):
        data.pca.fit(2).correlate(other)


@pytest.mark.parametrize("rows", [slice(10, 30), slice(None, None, 12), slice(200, None)])
def test_correlate_takes_a_shorter_or_sparser_series(df, rng, rows):
    result = df[:220].pca.fit(2)
    other = pd.Series(rng.normal(size=240), MONTHS)[rows]
    shared = other[: MONTHS[219]]
    close(np.ravel(result.correlate(other)), correlations(shared, result.scores.loc[shared.index]))


def test_bins_keep_their_interval_labels(field):
    field = field.assign_coords(z=("time", np.linspace(0.01, 2, 240)), k=("time", [0, 1] * 120))
    grouped = field.groupby_bins("z", [0, 1, 2])
    result, low = grouped.pca.fit(), field[field.z <= 1]
    close(result.eigenvalues.sel(z_bins=0.5), spectrum(low))
    for each in (result.loadings, result.n_obs, grouped.pca.fit_common().eigenvalues):
        pd.testing.assert_index_equal(each.indexes["z_bins"], grouped.mean().indexes["z_bins"])
    both = field.groupby(z=BinGrouper([0, 1, 2]), k=UniqueGrouper()).pca.fit()
    close(both.eigenvalues.sel(z_bins=0.5, k=0), spectrum(low[::2]))


def test_text_columns_may_share_a_name(df):
    frame = pd.concat([df.assign(note="x"), df.assign(note="y").note], axis=1)
    result = frame.pca.fit()
    assert dict(result.excluded) == {"note": "text"}
    close(result.eigenvalues, spectrum(df))
    close(result.transform(frame), result.scores)
    close(frame.rolling(30).pca.fit(3).eigenvalues.iloc[-1], spectrum(df[-30:]))
    close(frame.groupby(frame.index.year).pca.fit().eigenvalues.iloc[0], spectrum(df[:12]))
    with pytest.raises(ValueError, match="'a' is a duplicate"):
        pd.concat([df, df.a], axis=1).pca.fit()


def encoded(values, kind):
    return pa.RunEndEncodedArray.from_arrays([100, 200, 240], pa.array(values, kind))


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["x", None] * 120, pa.string_view()),
        pa.array([b"x"] * 240, pa.binary_view()),
        pa.array([[1.0, 2.0]] * 240, pa.list_view(pa.float64())),
        encoded(["x", None, "z"], pa.string()),
    ],
    ids=lambda column: str(column.type),
)
def test_arrow_views_of_text_are_left_out(df, column):
    frame = df.assign(extra=pd.arrays.ArrowExtensionArray(column))
    result = frame.pca.fit()
    assert dict(result.excluded) == {"extra": "text"}
    close(result.eigenvalues, spectrum(df))
    close(result.transform(frame), result.scores)
    close(frame.rolling(30).pca.fit(3).eigenvalues.iloc[-1], spectrum(df[-30:]))
    close(frame.groupby(frame.index.year).pca.fit().eigenvalues.iloc[0], spectrum(df[:12]))


@pytest.mark.parametrize("kind", [pa.float64(), pa.int32()])
def test_run_end_encoded_numbers_are_decoded(df, kind):
    column = encoded([1, 5, None], kind)
    frame = df.assign(extra=pd.arrays.ArrowExtensionArray(column))
    result = frame.pca.fit()
    close(result.eigenvalues, spectrum(df[:200].assign(extra=np.repeat([1, 5], 100))))
    close(result.transform(frame), result.scores)
    w = pd.arrays.ArrowExtensionArray(encoded([1, 5, 2], kind))
    expected = spectrum(df, np.repeat([1, 5, 2], [100, 100, 40]))
    close(df.assign(w=w).pca.fit(weights="w").eigenvalues, expected)


@pytest.mark.parametrize(
    "labels",
    [
        [0.1, 3 * 0.1, 7 * 0.1],
        np.float32([0.1, 0.3, 0.7]),
        np.float32([0.1, 0.3, 0.7]).astype(float),
    ],
    ids=["products", "float32", "widened"],
)
@pytest.mark.parametrize("swap", [False, True])
def test_float_labels_that_differ_by_rounding_match(field, labels, swap):
    fitted, new = (field, field.assign_coords(lat=labels))[:: -1 if swap else 1]
    result, new = fitted.pca.fit(2), new[:, ::-1]
    scores = (field - field.mean("time")).to_numpy() @ result.loadings.transpose("lat", ...).values
    close(result.transform(new), scores)
    close(result.transform(new.chunk(time=100)), scores)
    close(result.diagnose(new).mahalanobis, result.observations.mahalanobis)
    close(fitted.to_pandas().pca.fit(2).transform(new.to_pandas()), scores)
    w, expected = new.lat.copy(data=[9.0, 4, 1]), spectrum(field * [1, 2, 3])
    close(fitted.pca.fit(variable_weights=w).eigenvalues, expected)
    close(fitted.to_pandas().pca.fit(variable_weights=w.to_series()).eigenvalues, expected)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ([0.1, 0.3, 0.7], [0.1, 0.3001, 0.7]),
        ([1e-12, 3e-12, 7e-12], [1e-12, 4e-12, 7e-12]),
        ([1e-9, 1e-8, 1e3], [2e-9, 1e-8, 1e3]),
        ([0, 5_000_000, 9_000_000], [0.0, 5_000_001.0, 9_000_000.0]),
    ],
)
def test_float_labels_that_truly_differ_do_not_match(field, ours, theirs):
    with pytest.raises(ValueError, match="no entry for"):
        field.assign_coords(lat=ours).pca.fit(2).transform(field.assign_coords(lat=theirs))


def test_labels_of_another_type_are_named_as_such(df, field):
    numbers, texts = [400, 402, 404], ["400", "402", "404"]
    frame, new = df.set_axis(numbers, axis=1), df.set_axis(texts, axis=1)
    for call in (
        lambda: frame.pca.fit(2).transform(new),
        lambda: frame.pca.fit(2).transform(dd.from_pandas(new, npartitions=2)),
        lambda: frame.pca.fit(2).diagnose(new),
        lambda: frame.pca.fit(2, variable_weights=new.var()),
        lambda: (
            field.assign_coords(lat=numbers).pca.fit().transform(field.assign_coords(lat=texts))
        ),
    ):
        with pytest.raises(ValueError, match="type int, and these of type str"):
            call()


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("swap", [False, True])
@pytest.mark.parametrize("dtype", [object, "date32[pyarrow]"])
def test_dates_match_timestamps(df, rng, zone, swap, dtype):
    ours, theirs = (MONTHS.tz_localize(zone), pd.Index(MONTHS.date, dtype))[:: -1 if swap else 1]
    frame, w = df.set_axis(ours), pd.Series(rng.uniform(1, 2, 240), theirs)
    result = frame.pca.fit()
    close(np.ravel(result.correlate(w[::-1])), correlations(w, result.scores))
    close(frame.pca.fit(weights=w[::-1]).eigenvalues, spectrum(df, w))
    windows = frame.rolling(30).pca.fit(3, weights=w[::-1])
    close(windows.eigenvalues.iloc[-1], spectrum(df[-30:], w.iloc[-30:]))


def test_dates_match_a_time_coordinate_or_level(df, field, rng):
    w = pd.Series(rng.uniform(1, 2, 240), MONTHS.date)
    close(field.pca.fit(weights=w[::-1]).eigenvalues, spectrum(df, w))
    frame, given = (pd.concat({"x": each}) for each in (df, w[::-1]))
    close(frame.pca.fit(weights=given).eigenvalues, spectrum(df, w))


@pytest.mark.parametrize(
    "times",
    [MONTHS, xr.date_range("2000", periods=240, freq="MS", calendar="noleap", use_cftime=True)],
    ids=["numpy", "cftime"],
)
def test_the_only_dated_dimension_is_time(field, times):
    data = field.assign_coords(time=times).rename(time="valid_time").T
    close(data.pca.fit().eigenvalues, spectrum(field))
    close(data.to_dataset().chunk(valid_time=100).pca.fit().eigenvalues, spectrum(field))
    close(
        data.groupby("valid_time.month").pca.fit().eigenvalues.sel(month=1), spectrum(field[::12])
    )
    with pytest.raises(ValueError, match="dim="):
        data.expand_dims(start=MONTHS[:2]).pca.fit()


def test_two_keys_keep_the_order_of_seasons(field):
    field = field.assign_coords(era=("time", np.repeat(["old", "new"], 120)))
    seasons = ["DJF", "MAM", "JJA", "SON"]
    grouped = field.groupby(time=SeasonGrouper(seasons), era=UniqueGrouper())
    result = grouped.pca.fit()
    for each in (result.eigenvalues, result.loadings, result.n_obs, grouped.pca.fit_common().n_obs):
        assert each.dims[:2] == ("season", "era")
        assert list(each.season) == seasons
        assert list(each.era) == list(grouped.mean().era)
    spring = field[:120].sel(time=field.time[:120].dt.season == "MAM")
    close(result.eigenvalues.sel(season="MAM", era="old"), spectrum(spring))
    close(result.transform(grouped), result.scores)


@pytest.mark.parametrize("name", ["lon", "longitude"])
@pytest.mark.parametrize("swap", [False, True])
def test_the_other_longitude_convention_is_named_with_its_remedy(field, name, swap):
    pair = [field.rename(lat=name).assign_coords({name: [10, 170.1, x]}) for x in (350.1, -9.9)]
    fitted, new = pair[:: -1 if swap else 1]
    result = fitted.pca.fit(2)
    with pytest.raises(ValueError, match="-180 to 180") as caught:
        result.transform(new)
    remedy = str(caught.value).partition("in xarray with ")[2].removesuffix(".")
    close(result.transform(eval(remedy, {"new": new})), result.scores)
    with pytest.raises(ValueError, match="-180 to 180"):
        fitted.pca.fit(variable_weights=xr.ones_like(new[name]))
