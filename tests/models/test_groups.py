"""A separate fit for each group, and the hosts' grouping rules."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_index_equal

from tests.support import by_svd, close, close_up_to_sign, field, table

COLUMNS = ["x0", "x1", "x2"]
GROUPINGS = {
    "numeric key": lambda d: d.drop(columns="day").groupby("n"),
    "selection": lambda d: d.groupby("k")[COLUMNS],
    "two keys": lambda d: d.groupby(["k", "n"]),
    "level": lambda d: d.set_index("k", append=True).groupby(level="k")[COLUMNS],
    "unsorted": lambda d: d.groupby(["c", "n"], sort=False),
    "missing key kept": lambda d: d.groupby("k", dropna=False)[COLUMNS],
    "missing category kept": lambda d: d.groupby("c", dropna=False)[COLUMNS],
    "unobserved": lambda d: d.groupby("c", observed=False)[COLUMNS],
    "not as index": lambda d: d.groupby("n", as_index=False),
    "months": lambda d: d.groupby(pd.Grouper(key="day", freq="MS"))[COLUMNS],
    "months and key": lambda d: d.groupby([pd.Grouper(key="day", freq="MS"), "n"]),
    "sorting grouper": lambda d: d.groupby(pd.Grouper(key="n", sort=True)),
    "function": lambda d: d[COLUMNS].groupby(lambda row: row % 3),
}


@pytest.fixture
def keyed(rng):
    data = table(rng, 240, 3).set_axis(rng.permutation(240))
    data["k"] = rng.choice(np.array(["b", "a", None], dtype=object), 240)
    data["n"] = rng.choice([7, 3], 240)
    data["c"] = pd.Categorical(data.k, ["z", "b", "a"])
    data["day"] = pd.to_datetime(rng.choice(["2020-04-02", "2020-01-05", "2020-02-11"], 240))
    data.iloc[5, 0] = np.nan
    return data


@pytest.mark.parametrize("how", GROUPINGS)
def test_groups_are_pandas_own(keyed, how):
    grouped = GROUPINGS[how](keyed)
    result, common = grouped.pca.fit(2), grouped.pca.fit_common()
    assert list(common.loadings.index) == COLUMNS
    for scores in (result.scores, common.scores):
        assert_index_equal(scores.index.get_level_values(0), keyed.index)
    scores = result.scores.set_axis(keyed.index)
    numbers = grouped.ngroup().set_axis(grouped.ngroup().index.get_level_values(0))
    labels = result.n_obs.index[result.n_obs > 0]
    assert len(labels) == numbers.nunique() == len(common.n_obs)
    for label, (_, rows) in zip(labels, numbers.groupby(numbers), strict=True):
        want = by_svd(keyed.loc[rows.index, COLUMNS], 2)
        close_up_to_sign(scores.loc[rows.index], want.scores)
        close(result[label].eigenvalues, want.values)
    assert scores.loc[numbers.index[numbers.isna()]].isna().all(axis=None)
    close(result.transform(GROUPINGS[how](keyed)), result.scores)


def test_labels_belong_to_their_groups(keyed):
    result = keyed.groupby(["c", "n"], sort=False).pca.fit(1)
    for (c, n), value in result.eigenvalues.PC1.items():
        close(value, by_svd(keyed.loc[(keyed.c == c) & (keyed.n == n), COLUMNS]).values[0])
    assert result.loadings.index.names == ["c", "n", None]


@pytest.mark.parametrize("shape", [(90, 4, 3), (90, 200, 3), (150_000, 4, 2), (4000, 4, 600)])
@pytest.mark.parametrize("standardize", [False, True])
def test_each_group_equals_its_own_fit_with_pooled_signs(rng, shape, standardize):
    n, p, count = shape
    data, key = table(rng, n, p, decay=0.95), rng.integers(count, size=n)
    result = data.groupby(key).pca.fit(2, standardize=standardize)
    pooled = by_svd(data - data.groupby(key).transform("mean"), 2, standardize).vectors
    for label in list(result)[:20]:
        own = result[label]
        close_up_to_sign(own.scores, by_svd(data[key == label], 2, standardize).scores)
        assert ((own.loadings * pooled).sum() > 0).all()
        close(own.residuals() + own.reconstruct(), data[key == label])
        assert own.rank == min(p, own.n_obs - 1)


def test_very_many_groups(rng):
    data = table(rng, 210_000, 2)
    key = rng.permutation(210_000) // 3
    result = data.groupby(key).pca.fit(1)
    close(result.eigenvalues.PC1, result.scores.PC1.groupby(key).var(), rtol=1e-7)
    close(result.eigenvalues.loc[69_999], by_svd(data[key == 69_999], 1).values)


def test_small_constant_and_gappy_groups(rng):
    data = table(rng, 33, 3).assign(
        g=["full"] * 10 + ["hole"] * 10 + ["flat"] * 10 + ["two"] * 2 + ["one"]
    )
    data.loc[data.g == "hole", "x1"] = np.nan
    data.loc[data.g == "flat", COLUMNS] = 1.0
    result = data.groupby("g").pca.fit(2)
    assert list(result.excluded_groups.index) == ["flat", "one", "two"]
    assert result.scores[20:].isna().all(axis=None)
    assert result.loadings.loc[("hole", "x1")].isna().all()
    close_up_to_sign(result.scores[10:20], by_svd(data.loc[10:19, ["x0", "x2"]]).scores)
    assert data.groupby("g").pca.fit().eigenvalues.count(axis=1).tolist() == [0, 3, 2, 0, 1]
    with pytest.raises(ValueError, match="'two' was not fitted"):
        result["two"]
    with pytest.raises(KeyError, match="'other' is not one of the groups"):
        result["other"]
    with pytest.raises(ValueError, match="No group can be fitted"):
        data.groupby(data.index).pca.fit(1)


def test_angles_are_principal_angles(penguins):
    from scipy.linalg import subspace_angles

    result = penguins.groupby("species").pca.fit(2, standardize=True)
    angles = result.angles()
    want = subspace_angles(result["Adelie"].loadings, result["Gentoo"].loadings).max()
    close(angles.loc["Adelie", "Gentoo"], np.degrees(want))
    close(angles, angles.T)
    close(np.diag(angles), 0)


def test_a_fraction_is_reached_in_every_group(penguins):
    result = penguins.groupby("species").pca.fit(0.8, standardize=True)
    cumulative = result.explained_variance_ratio.cumsum(axis=1).min()
    assert cumulative.iloc[-2] < 0.8 <= cumulative.iloc[-1]


@pytest.mark.parametrize("method", ["fit", "fit_common"])
def test_transform_needs_known_groups(keyed, method):
    result = getattr(keyed.groupby("k")[COLUMNS].pca, method)(2)
    part = keyed[keyed.k == "b"]
    close(result.transform(part.iloc[:, ::-1].groupby("k")), result.scores.loc[part.index])
    with pytest.raises(ValueError, match="group 'new' was not in the fitted data"):
        result.transform(part.assign(k="new").groupby("k"))
    with pytest.raises(TypeError, match="groupby"):
        result.transform(part)


def test_weights_may_lie_outside_the_selection(keyed):
    result = keyed.groupby("k")[COLUMNS].pca.fit(weights="n")
    own = keyed[keyed.k == "a"]
    close(result.eigenvalues.loc["a"], by_svd(own[COLUMNS], weights=own.n).values)


def test_xarray_groups(rng, keyed):
    frame = keyed.dropna(subset="k").drop(columns=["c", "day"]).rename_axis("row")
    data = frame.to_xarray()
    for keys in ("n", ["k", "n"]):
        for method in ("fit", "fit_common"):
            want = getattr(frame.groupby(keys).pca, method)(2)
            result = getattr(data.groupby(keys).pca, method)(2)
            close(result.scores, want.scores)
            ordered = result.eigenvalues.transpose(*np.atleast_1d(keys), "component")
            close(ordered.values.reshape(-1, 2), want.eigenvalues)
            close(result.transform(data.groupby(keys)), want.scores)
    close(data.groupby("n").pca.hierarchy(), frame.groupby("n").pca.hierarchy())
    assert data.groupby("n").pca.fit_common().covariances.dims == (
        "n",
        "variable",
        "other_variable",
    )


def test_xarray_fields_by_season(rng):
    data = field(rng, 48)
    result = data.groupby("time.season").pca.fit(2, variable_weights="coslat")
    assert result.loadings.dims == ("season", "component", "lat", "lon")
    winter = data.sel(time=data.time.dt.season == "DJF").pca.fit(2, variable_weights="coslat")
    xr.testing.assert_allclose(abs(result["DJF"].scores), abs(winter.scores))
    assert data.resample(time="2YS").pca.fit(1).n_obs.values.tolist() == [24, 24]
    assert data.resample(time="2YS").pca.fit(1).n_obs.dims == ("time",)
    with pytest.raises(ValueError, match="groups lie along 'lat'"):
        data.groupby("lat").pca.fit(1)


def test_transform_matches_keys_by_name(rng):
    data = table(rng, 40, 3).assign(g=[1, 2] * 20, h=[1, 1, 2, 2] * 10)
    result = data.groupby(["g", "h"]).pca.fit(1)
    close(result.transform(data.groupby(["h", "g"])), result.scores)


@pytest.mark.parametrize("on", [None, "day"])
def test_resample_is_a_grouper(rng, on):
    days = pd.date_range("2020", periods=90, name="day")
    data = table(rng, 90, 3).set_axis(days).sample(frac=1, random_state=0)
    data = data.reset_index() if on else data
    found, grouped = data.resample("MS", on=on), data.groupby(pd.Grouper(key=on, freq="MS"))
    pd.testing.assert_frame_equal(found.pca.fit(2).scores, grouped.pca.fit(2).scores)
    pd.testing.assert_frame_equal(found.pca.hierarchy(), grouped.pca.hierarchy())
    assert found.pca.fit(2).scores.index.equals(data.index)
    assert found[["x0", "x1"]].pca.fit().loadings.shape == (6, 2)


@pytest.mark.parametrize("order", [("model", "time"), ("time", "model")])
def test_groups_along_a_dimension(rng, order):
    data = xr.concat([field(rng) for _ in "abc"], pd.Index([*"cab"], name="model"))
    grouped = data.transpose(*order, ...).groupby("model")
    result, want = grouped.pca.fit(2, dim="time"), data.sel(model="a").pca.fit(2)
    close(result.eigenvalues.sel(model="a"), want.eigenvalues)
    close(abs(result.scores.sel(model="a")), abs(want.scores))
    close(abs(result.loadings.sel(model="a")), abs(want.loadings))
    close(result.transform(grouped).transpose(*result.scores.dims), result.scores)
    xr.testing.assert_allclose(result["a"].reconstruct(), want.reconstruct())
