"""Every combination of options, in every container, against an independent answer."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.support import by_svd, close, pairwise_matrix, table

CONTAINERS = {
    "frame": lambda data: data,
    "dataset": lambda data: data.to_xarray(),
    "array": lambda data: xr.DataArray(data, dims=["time", "name"]),
    "dask": lambda data: data.to_xarray().chunk(time=13),
}


def independent(rows, missing, standardize, ddof, weights, variable_weights):
    weights = None if weights is None else weights[rows.index]
    factors = np.ones(4) if variable_weights is None else variable_weights.to_numpy()
    if missing == "pairwise":
        matrix = pairwise_matrix(rows, standardize, ddof, weights)
        return np.linalg.eigvalsh(matrix * np.sqrt(np.outer(factors, factors)))[:1:-1]
    filled = rows if missing == "listwise" else rows.fillna(rows.mean())
    for _ in range(150 if missing == "impute" else 0):
        fit = by_svd(filled, None, standardize, ddof, weights, factors)
        w = np.ones(len(rows)) if weights is None else weights.to_numpy()
        n = w.sum() ** 2 / (w @ w)
        noise = min(n * fit.values[2:].sum() / (2 * (n - 3)), fit.values[2])
        estimate = fit.scores[:, :2] * (1 - noise / fit.values[:2]) @ fit.vectors[:, :2].T
        unit = np.ptp(filled.to_numpy(), axis=0) / np.ptp(fit.analysed, axis=0)
        filled = filled.where(rows.notna(), filled + (estimate - fit.analysed) * unit)
    return by_svd(filled, 2, standardize, ddof, weights, factors).values


@pytest.mark.parametrize("missing", ["listwise", "pairwise", "impute"])
@pytest.mark.parametrize(
    ("standardize", "weighted", "ddof"), [*itertools.product([False, True], [False, True], [0, 1])]
)
def test_options_combine(missing, standardize, weighted, ddof):
    rng = np.random.default_rng([standardize, weighted, ddof])
    data = table(rng, 40, 4, noise=0.3).rename_axis("time")
    data.iloc[[3, 25], 0] = data.iloc[[11, 30], 2] = np.nan
    options = {
        "missing": missing,
        "standardize": standardize,
        "ddof": ddof,
        "weights": pd.Series(rng.uniform(0.2, 1, 40), data.index) if weighted else None,
        "variable_weights": pd.Series([1, 2, 0.5, 3], data.columns) if weighted else None,
    }
    late = np.arange(40) >= 18
    whole, part, window = (independent(rows, **options) for rows in (data, data[late], data[2:]))
    for name, wrap in CONTAINERS.items():
        given, is_frame = wrap(data), name == "frame"
        groups = given.groupby(late if is_frame else xr.DataArray(late, dims="time", name="late"))
        windows = given.rolling(38, 34) if is_frame else given.rolling(time=38, min_periods=34)
        for host, want in ((given, whole), (groups, part), (windows, window)):
            if name == "dask" and (missing == "impute" or host is windows):
                with pytest.raises(ValueError, match="cannot run in dask chunks"):
                    host.pca.fit(2, **options)
            elif host is not windows or missing != "impute":  # Windows fill from the past.
                found = np.atleast_2d(host.pca.fit(2, **options).eigenvalues)[-1]
                close(found, want, rtol=1e-7)
