"""How the same jobs are done without this library."""

import itertools
import math
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.decomposition import PCA


def xeofs_scores(field):
    from xeofs.single import EOF

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return EOF(n_modes=10, use_coslat=True).fit(field, dim="time").scores().compute()


def dask_ml_scores(array):
    from dask_ml.decomposition import PCA

    return PCA(5).fit_transform(array.data).compute()


def rolling_eigh(data, window=250):
    p = data.shape[1]
    matrices = data.rolling(window).cov().to_numpy().reshape(-1, p, p)[window - 1 :]
    values, vectors = np.linalg.eigh(matrices)
    return pd.DataFrame(values[:, :-4:-1], data.index[window - 1 :]), vectors[:, :, :-4:-1]


def rolling_loop(data, window=250):
    values = data.to_numpy()
    ends = range(window, len(data) + 1)
    return [PCA(3).fit(values[end - window : end]).components_ for end in ends]


def flury_gautschi(data):
    """Sweep over all pairs of vectors until no rotation exceeds 1e-8."""
    grouped = data.groupby("g")
    dof = grouped.size().to_numpy() - 1.0
    matrices = np.array([np.cov(rows.drop(columns="g").T) for _, rows in grouped])
    basis = np.linalg.eigh(np.tensordot(dof, matrices, 1))[1]
    inner = basis.T @ matrices @ basis
    largest = 1.0
    while largest > 1e-8:
        largest = 0.0
        for j, h in itertools.combinations(range(len(basis)), 2):
            a, b, c = inner[:, j, j], inner[:, h, h], inner[:, j, h]
            weights = dof * (a - b) / (a * b)
            angle = math.atan2(2 * weights @ c, weights @ (a - b)) / 2
            cos, sin, pair = math.cos(angle), math.sin(angle), [j, h]
            turn = np.array([[cos, -sin], [sin, cos]])
            basis[:, pair] = basis[:, pair] @ turn
            inner[:, :, pair] = inner[:, :, pair] @ turn
            inner[:, pair] = turn.T @ inner[:, pair]
            largest = max(largest, abs(angle))
    return basis


def sklearn_on_xarray(k, solver, data):
    array = data.to_dataarray() if isinstance(data, xr.Dataset) else data
    values = array.transpose("time", ...).values.reshape(data.sizes["time"], -1)
    scores = PCA(k, svd_solver=solver).fit_transform(values)
    return xr.DataArray(scores, {"time": data.time, "mode": np.arange(k)})


def pairwise_eigh(k, data):
    vectors = np.linalg.eigh(data.cov())[1][:, : -k - 1 : -1]
    return (data - data.mean()) @ pd.DataFrame(vectors, data.columns)


def arpack_loop(data, window=252):
    values = data.to_numpy()
    ends = range(window, len(data) + 1)
    return [PCA(5, svd_solver="arpack").fit(values[end - window : end]).components_ for end in ends]


def pairwise_loop(data, window=252):
    windows = (data[end - window : end] for end in range(window, len(data) + 1))
    return [np.linalg.eigh(rows.dropna(axis=1, thresh=189).cov())[1][:, -5:] for rows in windows]


def extended_eofs(field):
    from xeofs.single import ExtendedEOF

    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return ExtendedEOF(5, tau=1, embedding=12).fit(field, dim="time").scores()


def famd_scores(data):
    from prince import FAMD

    return FAMD(n_components=5).fit_transform(data)
