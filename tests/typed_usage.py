"""The types that mypy infers for users. CI checks this file; nothing runs it."""

from typing import assert_type

import pandas as pd
import xarray as xr

from pca_accessor import CommonPCAResult, PCAResult, fit, fit_common


def check(df: pd.DataFrame, ds: xr.Dataset, da: xr.DataArray) -> None:
    assert_type(fit(df, 2, standardize=True), PCAResult[pd.DataFrame])
    assert_type(fit(df).scores, pd.DataFrame)
    assert_type(fit(df).keep(1).eigenvalues, "pd.Series[float]")
    assert_type(fit(df).transform(df), pd.DataFrame)
    assert_type(fit(ds, variable_weights=["coslat", "balance"]).loadings, xr.Dataset)
    assert_type(fit(ds).scores, xr.DataArray)
    assert_type(fit(ds).mean, xr.Dataset)
    assert_type(fit(ds).variables.patterns, xr.Dataset)
    assert_type(fit(da).loadings, xr.DataArray)
    assert_type(fit(da).reconstruct(), xr.DataArray)
    assert_type(fit(df.groupby("key"))["a"].loadings, pd.DataFrame)
    assert_type(fit(df.rolling(9), 2, lag=1).drift, "pd.Series[float]")
    assert_type(fit_common(ds.groupby("key"), n_common=2), CommonPCAResult[xr.Dataset])
