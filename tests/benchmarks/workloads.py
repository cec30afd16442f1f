"""The workloads, each with its peer and the ratio that it has to reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from sklearn.covariance import MinCovDet
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import pca_accessor  # noqa: F401
from tests.benchmarks import peers


@dataclass
class Workload:
    name: str
    make: Callable
    ours: Callable
    peer_name: str
    #: The fastest of these counts.
    peers: list[Callable]
    required: float | None = None
    goal: float | None = None


def table(n, p, seed=0):
    """Return a decaying spectrum, plus noise, about means that are not zero."""
    rng, rank = np.random.default_rng(seed), min(p, 30)
    signal = (rng.normal(size=(n, rank)) * 0.8 ** np.arange(rank)) @ rng.normal(size=(rank, p))
    signal += 0.1 * rng.normal(size=(n, p)) + 10 * rng.normal(size=p)
    return pd.DataFrame(signal, columns=[f"x{i}" for i in range(p)])


def by_column(n, p):
    data = table(n, p)
    return pd.concat([data[name].copy() for name in data], axis=1)


def with_gappy_rows(n, p):
    rng, values = np.random.default_rng(1), table(n, p).to_numpy(copy=True)
    values[rng.choice(n, n // 100), rng.integers(p, size=n // 100)] = np.nan
    return pd.DataFrame(values)


def with_gaps(n, p):
    values = table(n, p).to_numpy()
    return pd.DataFrame(np.where(np.random.default_rng(1).random((n, p)) < 0.05, np.nan, values))


def field(dtype, steps=500, chunks=None):
    values = np.ascontiguousarray(table(steps, 50_000), dtype).reshape(steps, 200, 250)
    values[:, np.random.default_rng(1).random((200, 250)) < 0.3] = np.nan
    days = pd.date_range("1980", periods=steps, freq="MS")
    coords = {"time": days, "lat": np.linspace(-80, 80, 200), "lon": np.arange(250.0)}
    data = xr.DataArray(values, coords, name="sst")
    return data.chunk(chunks) if chunks else data


def in_groups(n, p, count):
    return table(n, p).assign(g=np.random.default_rng(1).permutation(n) % count)


def sharing_components(p, count, size):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(p, p)))[0]
    scales = 0.93 ** np.arange(p) * rng.lognormal(0, 0.3, (count, 1, p))
    values = (rng.normal(size=(count, size, p)) * scales).reshape(-1, p) @ basis.T + 5
    return pd.DataFrame(values).assign(g=np.repeat(np.arange(count), size))


def chunked(n, p):
    return xr.DataArray(np.ascontiguousarray(table(n, p)), dims=["time", "x"]).chunk(time=n // 20)


def fit(k, data, **options):
    return data.pca.fit(k, **options).scores


def sklearn(k, data, solver="auto"):
    return pd.DataFrame(PCA(k, svd_solver=solver).fit_transform(data), data.index, copy=False)


def against_sklearn(name, make, k, required=None, goal=None, solvers=("auto",)):
    rivals = [partial(sklearn, k, solver=solver) for solver in solvers]
    return Workload(name, make, partial(fit, k), "scikit-learn", rivals, required, goal)


def grouped(n, p, count, required=None, goal=None):
    return Workload(
        f"{n:,} x {p} in {count:,} groups, k=3",
        partial(in_groups, n, p, count),
        lambda data: fit(3, data.groupby("g")),
        "groupby.apply + scikit-learn",
        [
            lambda data: data.groupby("g", group_keys=False)[data.columns[:-1]].apply(
                partial(sklearn, 3)
            )
        ],
        required,
        goal,
    )


def row_major(data):
    return pd.DataFrame(np.ascontiguousarray(data), copy=False)


def pairwise(name, arrange, required, goal):
    ours = partial(fit, 5, missing="pairwise", standardize=True)
    return Workload(
        name,
        lambda: arrange(with_gaps(200_000, 50)),
        ours,
        "df.corr() alone",
        [pd.DataFrame.corr],
        required,
        goal,
    )


def rolling(data):
    result = data.rolling(250).pca.fit(min(3, data.shape[1]))
    return result.eigenvalues, result.loadings, result.scores


def eofs(name, make, required=None, goal=None):
    def ours(data):
        return fit(10, data, variable_weights="coslat").compute()

    return Workload(name, make, ours, "xeofs", [peers.xeofs_scores], required, goal)


def returns(n, p, turnover=False):
    """Return eight factors and noise; with `turnover`, gaps and series that start and end."""
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(n, 8)) * 0.8 ** np.arange(8)) @ rng.normal(size=(8, p))
    values += rng.normal(size=(n, p))
    if turnover:
        values[rng.random((n, p)) < 0.005] = np.nan
        for j, edge in enumerate(rng.integers(n, size=p // 5)):
            values[slice(edge) if j % 2 else slice(edge, None), j] = np.nan
    return pd.DataFrame(values)


def wide_windows(data):
    result = data.rolling(252).pca.fit(5)
    return result.eigenvalues, result.loadings, result.scores


def serial(n, p):
    return table(n, p).ewm(alpha=0.5).mean().set_axis(pd.date_range("2000", periods=n, freq="s"))


def small_field(lats=50):
    values = np.ascontiguousarray(table(500, 100 * lats)).reshape(500, lats, 100)
    coords = {
        "time": pd.date_range("1980", periods=500, freq="MS"),
        "lat": np.linspace(0, 49, lats),
        "lon": np.arange(100.0),
    }
    return xr.DataArray(values, coords, name="sst")


def contaminated(n, p):
    data = table(n, p)
    data.iloc[: n // 20] += 3
    return data


def mixed(n, dtype):
    data = table(n, 20)
    return data.assign(
        **{name: pd.qcut(data[name], 5, [*"abcde"]).astype(dtype) for name in data.columns[10:]}
    )


def mixed_data(name, dtype):
    make, ours = partial(mixed, 200_000, dtype), partial(fit, 5, categorical=True)
    return Workload(name, make, ours, "prince", [peers.famd_scores], 30, 80)


def sparse_columns(n, p):
    """Return counts whose columns are popular in a few topics each."""
    rng = np.random.default_rng(0)
    rows = rng.integers(n, size=n * p // 50)
    columns = (rows % 40 * (p // 40) + rng.exponential(p / 10, len(rows)).astype(int)) % p
    values = rng.poisson(2, len(rows)) + 1.0
    return pd.DataFrame.sparse.from_spmatrix(sparse.csc_array((values, (rows, columns)), (n, p)))


TALL = partial(table, 1_000_000, 50)
BOTH = ("auto", "arpack")

WORKLOADS = [
    against_sklearn("200 x 6, all", partial(table, 200, 6), None, None, 5),
    against_sklearn("1,000,000 x 50, k=5", TALL, 5, None, 3),
    against_sklearn("the same, a block per column", partial(by_column, 1_000_000, 50), 5, None, 3),
    Workload(
        "the same, standardized",
        TALL,
        partial(fit, 5, standardize=True),
        "StandardScaler + PCA",
        [
            lambda data: pd.DataFrame(
                PCA(5).fit_transform(StandardScaler().fit_transform(data)), data.index
            )
        ],
        None,
        8,
    ),
    Workload(
        "the same, 1% of rows with gaps",
        partial(with_gappy_rows, 1_000_000, 50),
        partial(fit, 5),
        "dropna + PCA + reindex",
        [lambda data: sklearn(5, data.dropna()).reindex(data.index)],
        None,
        5,
    ),
    against_sklearn("2,000,000 x 10, k=3", partial(table, 2_000_000, 10), 3, None, 4),
    against_sklearn("100,000 x 500, k=10", partial(table, 100_000, 500), 10, None, 2),
    against_sklearn("5,000 x 2,000, k=10", partial(table, 5000, 2000), 10, None, 4, BOTH),
    against_sklearn("500 x 50,000, k=10", partial(table, 500, 50_000), 10, None, 10, BOTH),
    pairwise("200,000 x 50, 5% gaps, pairwise, row-major", row_major, None, 50),
    pairwise("the same gaps, column-major", pd.DataFrame.copy, None, 50),
    eofs("500 x 200 x 250 field, masked, k=10", partial(field, "float64"), None, 25),
    eofs("the same field, float32", partial(field, "float32"), None, 25),
    grouped(1_000_000, 10, 2000, None, 40),
    grouped(1_000_000, 10, 4),
    grouped(600_000, 5, 100_000),
    Workload(
        "CPC, 50 variables, 10 groups of 500",
        partial(sharing_components, 50, 10, 500),
        lambda data: data.groupby("g").pca.fit_common().scores,
        "Flury-Gautschi in numpy",
        [peers.flury_gautschi],
        None,
        300,
    ),
    Workload(
        "5,000 x 10, window 250, k=3",
        partial(table, 5000, 10),
        rolling,
        "rolling().cov() + eigh",
        [peers.rolling_eigh],
        None,
        3,
    ),
    Workload(
        "the same windows",
        partial(table, 5000, 10),
        rolling,
        "loop of scikit-learn fits",
        [peers.rolling_loop],
        None,
        50,
    ),
    Workload(
        "1,500 x 300, window 252, k=5",
        partial(returns, 1500, 300),
        wide_windows,
        "loop of arpack fits",
        [peers.arpack_loop],
        2,
        5,
    ),
    Workload(
        "the same with gaps and turnover",
        partial(returns, 1500, 300, True),
        wide_windows,
        "loop of cov() + eigh",
        [peers.pairwise_loop],
        20,
        40,
    ),
    Workload(
        "500 x 5,000 field, embed=12, k=5",
        small_field,
        partial(fit, 5, embed=12),
        "xeofs",
        [peers.extended_eofs],
        8,
        30,
    ),
    Workload(
        "20,000 x 20, robust",
        partial(contaminated, 20_000, 20),
        partial(fit, None, robust=True),
        "MinCovDet",
        [lambda data: MinCovDet(random_state=0).fit(data)],
        25,
        60,
    ),
    mixed_data("200,000 x 10 numbers and 10 categoricals, k=5", "category"),
    mixed_data("the same as text", "str"),
    against_sklearn(
        "100,000 x 3,000 sparse, 2% filled, k=20",
        partial(sparse_columns, 100_000, 3000),
        20,
        1.3,
        3,
        ("arpack",),
    ),
    Workload(
        "2,000,000 x 50 in dask chunks, k=5",
        partial(chunked, 2_000_000, 50),
        lambda data: fit(5, data).compute(),
        "dask-ml",
        [peers.dask_ml_scores],
        None,
        40,
    ),
    eofs("500 x 200 x 250 field in dask chunks", partial(field, "float32", chunks={"time": 100})),
]
