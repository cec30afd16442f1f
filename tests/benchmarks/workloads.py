"""The workloads, each with its peer and the ratio that it has to reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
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
    result = data.rolling(250).pca.fit(3)
    return result.eigenvalues, result.loadings, result.scores


def eofs(name, make, required=None, goal=None):
    def ours(data):
        return fit(10, data, variable_weights="coslat").compute()

    return Workload(name, make, ours, "xeofs", [peers.xeofs_scores], required, goal)


TALL = partial(table, 1_000_000, 50)
BOTH = ("auto", "arpack")

WORKLOADS = [
    against_sklearn("200 x 6, all", partial(table, 200, 6), None, 2, 3),
    against_sklearn("1,000,000 x 50, k=5", TALL, 5, 2, 3),
    against_sklearn("the same, a block per column", partial(by_column, 1_000_000, 50), 5, 2, 3),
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
        5,
        8,
    ),
    Workload(
        "the same, 1% of rows with gaps",
        partial(with_gappy_rows, 1_000_000, 50),
        partial(fit, 5),
        "dropna + PCA + reindex",
        [lambda data: sklearn(5, data.dropna()).reindex(data.index)],
        3,
        5,
    ),
    against_sklearn("2,000,000 x 10, k=3", partial(table, 2_000_000, 10), 3, 1.4, 2),
    against_sklearn("100,000 x 500, k=10", partial(table, 100_000, 500), 10, 1.1, 2),
    against_sklearn("5,000 x 2,000, k=10", partial(table, 5000, 2000), 10, 2, 4, BOTH),
    against_sklearn("500 x 50,000, k=10", partial(table, 500, 50_000), 10, 3, 6, BOTH),
    pairwise("200,000 x 50, 5% gaps, pairwise, row-major", row_major, 12, 20),
    pairwise("the same gaps, column-major", pd.DataFrame.copy, 12, 20),
    eofs("500 x 200 x 250 field, masked, k=10", partial(field, "float64"), 8, 12),
    eofs("the same field, float32", partial(field, "float32"), 8, 12),
    grouped(1_000_000, 10, 2000, 10, 20),
    grouped(1_000_000, 10, 4),
    grouped(600_000, 5, 100_000),
    Workload(
        "CPC, 50 variables, 10 groups of 500",
        partial(sharing_components, 50, 10, 500),
        lambda data: data.groupby("g").pca.fit_common().scores,
        "Flury-Gautschi in numpy",
        [peers.flury_gautschi],
        50,
        150,
    ),
    Workload(
        "5,000 x 10, window 250, k=3",
        partial(table, 5000, 10),
        rolling,
        "rolling().cov() + eigh",
        [peers.rolling_eigh],
        1.5,
        3,
    ),
    Workload(
        "the same windows",
        partial(table, 5000, 10),
        rolling,
        "loop of scikit-learn fits",
        [peers.rolling_loop],
        25,
        50,
    ),
    Workload(
        "2,000,000 x 50 in dask chunks, k=5",
        partial(chunked, 2_000_000, 50),
        lambda data: fit(5, data).compute(),
        "dask-ml",
        [peers.dask_ml_scores],
        8,
        20,
    ),
    eofs("500 x 200 x 250 field in dask chunks", partial(field, "float32", chunks={"time": 100})),
]


def flat(n, p):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, p)))


def in_units(n, p, decades):
    return table(n, p) * 10 ** np.random.default_rng(1).uniform(0, decades, p)


def slowly_decaying(n, p):
    basis = np.linalg.qr(np.random.default_rng(1).normal(size=(p, p)))[0]
    return (flat(n, p) / np.sqrt(np.arange(1, p + 1))) @ basis


def converted(n, p, convert):
    return convert(table(n, p))


def exact(name, make, k):
    """Compare with the fastest solver that is not randomized."""
    return against_sklearn(name, make, k, solvers=("covariance_eigh", "arpack" if k else "full"))


#: Shapes and types that nothing was tuned to.
SURVEY = [
    against_sklearn("20 x 3, all", partial(table, 20, 3), None),
    against_sklearn("3,000 x 30, k=2", partial(table, 3000, 30), 2),
    against_sklearn("50,000 x 20, all", partial(table, 50_000, 20), None),
    against_sklearn("1,000,000 x 50, all", TALL, None),
    against_sklearn("10,000,000 x 50, k=5", partial(table, 10_000_000, 50), 5),
    *(
        against_sklearn(f"700,000 x 40, {name}, k=4", partial(converted, 700_000, 40, convert), 4)
        for name, convert in {
            "row-major": row_major,
            "float32": lambda d: d.astype("float32"),
            "integers": lambda d: (100 * d).astype("int64"),
            "nullable": lambda d: d.astype("Float64"),
        }.items()
    ),
    against_sklearn("30,000 x 200, k=8", partial(table, 30_000, 200), 8),
    exact("20,000 x 1,200, k=6", partial(table, 20_000, 1200), 6),
    exact("800 x 800, k=5", partial(table, 800, 800), 5),
    exact("3,000 x 1,500, k=60", partial(table, 3000, 1500), 60),
    exact("4,000 x 1,500, flat spectrum, k=10", partial(flat, 4000, 1500), 10),
    exact("3,000 x 1,500, a block per column, k=10", partial(by_column, 3000, 1500), 10),
    against_sklearn("1,000 x 1,000, all", partial(table, 1000, 1000), None),
    against_sklearn(
        "1,200 x 600, units over 2 decades, all", partial(in_units, 1200, 600, 2), None
    ),
    against_sklearn("600 x 600, units over 6 decades, all", partial(in_units, 600, 600, 6), None),
    exact("1,500 x 1,000, slow decay, k=30", partial(slowly_decaying, 1500, 1000), 30),
    against_sklearn("8,000 x 150, all", partial(table, 8000, 150), None),
    against_sklearn(
        "5,000 x 2,000, 90% of the variance",
        partial(table, 5000, 2000),
        0.9,
        solvers=("covariance_eigh",),
    ),
    grouped(200_000, 50, 3),
    Workload(
        "100,000 x 3, window 250, k=3",
        partial(table, 100_000, 3),
        rolling,
        "rolling().cov() + eigh",
        [peers.rolling_eigh],
    ),
    against_sklearn("3,000 x 1,000, all", partial(table, 3000, 1000), None),
    against_sklearn("300 x 20,000, all", partial(table, 300, 20_000), None),
    against_sklearn("60 x 400, k=3", partial(table, 60, 400), 3, solvers=("full", "arpack")),
    against_sklearn(
        "100 x 20,000, a block per column, k=5",
        partial(by_column, 100, 20_000),
        5,
        solvers=("full", "arpack"),
    ),
    against_sklearn("2,000 x 30,000, k=10", partial(table, 2000, 30_000), 10, solvers=("arpack",)),
]
