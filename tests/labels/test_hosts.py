"""What `labels/hosts.py` relies on. If one of these fails, pandas or xarray has changed."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pca_accessor.labels import hosts


@pytest.fixture
def frame():
    days = pd.to_datetime(["2020-03-01", "2020-01-01", "2020-03-09", "2020-01-05"])
    return pd.DataFrame({"key": [2, 1, 2, np.nan], "a": 1.0, "n": 1, "day": days}, list("wxyz"))


def test_groups_give_codes_labels_and_the_selection(frame):
    _, columns, codes, labels = hosts.pandas_groups(frame.groupby("key"))
    assert columns.tolist() == [1, 2, 3]
    assert codes.tolist() == [1, 0, 1, -1]
    assert (labels.name, labels.tolist()) == ("key", [1, 2])
    assert hosts.pandas_groups(frame.groupby("key")[["n"]])[1].tolist() == [2]


def test_a_lone_grouper_is_unsorted_again(frame):
    restored, _, codes, labels = hosts.pandas_groups(
        frame.groupby(pd.Grouper(key="day", freq="MS"))
    )
    assert restored.index.equals(frame.index)
    assert labels[codes].month.tolist() == [3, 1, 3, 1]


def test_window_bounds_are_pandas_own(frame):
    window = frame.sort_values("day").rolling("10D", on="day", closed="left")[["a"]]
    found = hosts.pandas_windows(window)
    assert (found.stops - found.starts).tolist() == window.sum().a.fillna(0).tolist()
    assert (list(found.frame.columns[found.columns]), found.min_periods) == (["a"], 1)


def test_panels_and_decay(frame):
    found = hosts.pandas_windows(frame.groupby("key").rolling(2))
    assert (found.order.tolist(), found.starts.tolist(), found.keys) == (
        [1, 0, 2],
        [0, 1, 1],
        [1, 2],
    )
    found = hosts.pandas_windows(frame.ewm(halflife="2D", times=frame.day.sort_values()))
    assert (found.com, found.times[1]) == (1, 2)


def test_xarray_groups_and_windows():
    data = xr.DataArray(np.zeros(3), dims="t", coords={"key": ("t", [5, np.nan, 4])})
    original, keys, codes, labels = hosts.xarray_groups(data.groupby("key"))
    assert original.identical(data)
    assert (keys, codes.values.tolist(), labels.tolist()) == (["key"], [1, -1, 0], [4, 5])
    window = data.rolling(t=2)
    assert isinstance(window, hosts.XARRAY_WINDOWS)
    assert (window.dim, window.window, window.center, window.min_periods) == (
        ["t"],
        [2],
        [False],
        2,
    )
