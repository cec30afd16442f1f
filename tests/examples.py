"""One small result of each kind. ``python -m tests.examples`` saves those not yet stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor import datasets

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


EXAMPLES = {
    "table": lambda: _air().pca.fit(2, standardize=True, weights="wind"),
    "imputed": lambda: _air().pca.fit(2, standardize=True, missing="impute"),
    "field": lambda: _field().to_dataset().pca.fit(2, variable_weights="coslat"),
    "rotated": lambda: _air().pca.fit(2, standardize=True).rotate("promax"),
    "grouped": lambda: _notes().pca.fit(2),
    "common": lambda: _notes().pca.fit_common(n_common=2),
    "stepwise": lambda: _field().groupby("time.year").pca.fit_common(2, method="stepwise"),
    "rolling": lambda: _field().rolling(time=9).pca.fit(2, lag=1),
    "ewm": lambda: _air().ewm(span=9).pca.fit(2),
    "panel": lambda: _notes().rolling(6).pca.fit(2),
}

if __name__ == "__main__":
    STORED.mkdir(parents=True, exist_ok=True)
    for name, make in EXAMPLES.items():
        if not (STORED / f"{name}.pca").exists():
            make().save(STORED / f"{name}.pca")
