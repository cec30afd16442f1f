"""One small result of each kind. ``python -m tests.examples`` saves those not yet stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor import datasets
from pca_accessor.io.archive import VERSION

STORED = Path(__file__).parent / "saved" / "version_1"


def _field():
    values = datasets.banknotes().iloc[:24, 1:].to_numpy().reshape(24, 2, 3)
    coords = {
        "time": pd.date_range("2000", periods=24, freq="MS", unit="ns"),
        "lat": [50.0, 10],
        "lon": [0, 5, 10],
    }
    return xr.DataArray(values, coords, name="t", attrs={"units": "K", "range": np.array([1, 2])})


def _notes():
    return datasets.banknotes().iloc[85:115].groupby("status")


def _air():
    return datasets.airquality()[:30]


def _gappy_field():
    field = _field().copy()
    field[3, 0, 1] = field[14, 1, 2] = np.nan
    return field


def _years():
    return _field().groupby("time.year")


def _two_keys():
    return _field().assign_coords(run=("time", ["a", "b"] * 12)).groupby(["time.year", "run"])


MAIN_EXAMPLES = {
    "table": lambda: _air().pca.fit(2, standardize=True, weights="wind"),
    "imputed": lambda: _air().pca.fit(2, standardize=True, missing="impute"),
    "field": lambda: _field().to_dataset().pca.fit(2, variable_weights="coslat"),
    "rotated": lambda: _air().pca.fit(2, standardize=True).rotate("promax"),
    "grouped": lambda: _notes().pca.fit(2),
    "common": lambda: _notes().pca.fit_common(n_common=2),
    "stepwise": lambda: _years().pca.fit_common(2, method="stepwise"),
    "rolling": lambda: _field().rolling(time=9).pca.fit(2, lag=1, missing="listwise"),
    "ewm": lambda: _air().ewm(span=9).pca.fit(2, missing="listwise"),
    "panel": lambda: _notes().rolling(6).pca.fit(2, missing="listwise"),
}
#: With each kind from the other library too, and options that change what a file holds.
#: Only pandas has ewm and panels, and "common" is the partial model.
EXAMPLES = MAIN_EXAMPLES | {
    "frame_full_common": lambda: _notes().pca.fit_common(2),
    "frame_stepwise": lambda: _notes().pca.fit_common(2, method="stepwise"),
    "frame_rolling": lambda: _air().rolling(9, min_periods=5).pca.fit(2, missing="listwise"),
    "frame_pairwise": lambda: _air().pca.fit(2, standardize=True, missing="pairwise"),
    "frame_stepped_imputed": lambda: (
        _air().rolling(15, min_periods=8, step=3).pca.fit(2, standardize=True, missing="impute")
    ),
    "xarray_table": lambda: _field().pca.fit(2, standardize=True),
    "xarray_imputed": lambda: _gappy_field().pca.fit(2, missing="impute"),
    "xarray_rotated": lambda: _field().pca.fit(2).rotate(),
    "xarray_grouped": lambda: _years().pca.fit(2),
    "xarray_two_keys": lambda: _two_keys().pca.fit(2),
    "xarray_full_common": lambda: _years().pca.fit_common(2),
    "xarray_partial_common": lambda: _years().pca.fit_common(n_common=2),
}

if __name__ == "__main__":
    folder = STORED.with_name(f"version_{VERSION}")
    folder.mkdir(exist_ok=True)
    for name, make in EXAMPLES.items():
        if not (folder / f"{name}.pca").exists():
            make().save(folder / f"{name}.pca")
