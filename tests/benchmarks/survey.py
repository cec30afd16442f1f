"""Shapes and types beyond the workloads, including those that suit the peers best."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from tests.benchmarks import peers
from tests.benchmarks.workloads import (
    TALL,
    Workload,
    against_sklearn,
    by_column,
    fit,
    grouped,
    rolling,
    row_major,
    table,
    with_gaps,
)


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


def narrow_windows(n, p):
    name, make = f"{n:,} x {p}, window 250, all", partial(table, n, p)
    return Workload(name, make, rolling, "rolling().cov() + eigh", [peers.rolling_eigh])


def narrow_pairs(n, p):
    name, ours = f"{n:,} x {p}, 5% gaps, pairwise, k=2", partial(fit, 2, missing="pairwise")
    rivals = [partial(peers.pairwise_eigh, 2)]
    return Workload(name, partial(with_gaps, n, p), ours, "df.cov() + eigh + scores", rivals)


def cube(*shape):
    values = np.ascontiguousarray(table(shape[0], shape[1] * shape[2])).reshape(shape)
    coords = {dim: np.arange(n) for dim, n in zip(["time", "y", "x"], shape, strict=True)}
    return xr.DataArray(values, coords)


def as_series(n, p):
    return by_column(n, p).rename_axis("time").to_xarray()


def on_xarray(name, make, solver="covariance_eigh"):
    rivals = [partial(peers.sklearn_on_xarray, 3, solver)]
    return Workload(f"{name}, k=3", make, partial(fit, 3), "scikit-learn", rivals)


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
    against_sklearn("600 x 600, units over 4 decades, all", partial(in_units, 600, 600, 4), None),
    against_sklearn("600 x 600, units over 8 decades, all", partial(in_units, 600, 600, 8), None),
    exact("1,500 x 1,000, slow decay, k=30", partial(slowly_decaying, 1500, 1000), 30),
    exact("3,000 x 500, k=100", partial(table, 3000, 500), 100),
    against_sklearn("8,000 x 150, all", partial(table, 8000, 150), None),
    against_sklearn(
        "5,000 x 2,000, 90% of the variance",
        partial(table, 5000, 2000),
        0.9,
        solvers=("covariance_eigh",),
    ),
    grouped(200_000, 50, 3),
    narrow_windows(100_000, 2),
    narrow_windows(100_000, 3),
    narrow_pairs(1000, 3),
    narrow_pairs(20_000, 8),
    on_xarray("200 x 2 x 3 field", partial(cube, 200, 2, 3)),
    on_xarray("10,000 x 10 x 10 field", partial(cube, 10_000, 10, 10)),
    on_xarray("the same with a reversed axis", lambda: cube(10_000, 10, 10)[:, ::-1]),
    on_xarray("Dataset of 50 series of 1,000", partial(as_series, 1000, 50)),
    on_xarray("Dataset of 1,000 series of 200", partial(as_series, 200, 1000), "arpack"),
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
