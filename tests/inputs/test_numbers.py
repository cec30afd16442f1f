"""Gaps that must not spread, and numbers that strain float64."""

from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import product

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import pca_accessor.dask  # noqa: F401
from tests.support import by_svd, close, close_up_to_sign, pairwise_matrix, table

each = pytest.mark.parametrize


def noise(rng, n, p):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")


def as_array(frame):
    return xr.DataArray(frame, dims=("time", "variable"))


def as_dataset(frame):
    columns = {name: c.array if c.dtype == "Int64" else c.to_numpy() for name, c in frame.items()}
    return xr.Dataset({name: ("time", c) for name, c in columns.items()}, {"time": frame.index})


def in_partitions(frame):
    return dd.from_pandas(frame, npartitions=3)


HOSTS = {
    "frame": lambda frame: frame,
    "array": as_array,
    "dataset": as_dataset,
    "dask array": lambda frame: as_array(frame).chunk(time=len(frame) // 3),
    "dask frame": in_partitions,
}


def weighted(host, frame, weights):
    """Return the data, and its weights in the form that it takes them."""
    if weights is None:
        return HOSTS[host](frame), None
    if "frame" in host:
        return HOSTS[host](frame.assign(w=weights)), "w"
    return HOSTS[host](frame), xr.DataArray(weights, {"time": frame.index.to_numpy()})


def spectrum(route, frame, k=None, weights=None, **options):
    """Return the eigenvalues of all rows, fitted as a table, as one group or as one window."""
    host, _, shape = route.partition(", ")
    data, weights = weighted(host, frame, weights)
    n = len(frame)
    if shape in ("groups", "ml", "stepwise"):
        if host == "frame":
            data = pd.concat([data.assign(g="a"), data.assign(g="b")], ignore_index=True)
        else:
            data = data.assign_coords(g=("time", ["a"] * n))
        data = data.groupby("g")
        if shape != "groups":
            fit = partial(data.pca.fit_common, method=shape)
            return np.asarray(fit(k, weights=weights, **options).eigenvalues)[-1]
    elif shape == "rolling":
        data = data.rolling(n if host == "frame" else {"time": n}, min_periods=n // 5)
    elif shape == "expanding":
        data = data.expanding(n // 5)
    elif shape == "ewm":
        data = data.ewm(alpha=1e-15, min_periods=n // 5)
    found = np.asarray(data.pca.fit(k, weights=weights, **options).eigenvalues)
    return found[-1] if shape else found


GROUPS = ["frame, groups", "array, groups", "dataset, groups", "dask array, groups"]
WINDOWS = ["frame, rolling", "frame, expanding", "frame, ewm", "array, rolling"]
COMMON = ["frame, ml", "frame, stepwise"]
ROUTES = [*HOSTS, *GROUPS, *WINDOWS]


def largest(matrix):
    return np.linalg.eigvalsh(matrix)[::-1]


# One gap among many variables


@pytest.fixture(params=[200, 5], ids=["wide", "tall"])
def gappy(request, rng):
    frame = noise(rng, 120, request.param)
    frame.iloc[70, 3] = np.nan
    return frame


def without_row_70(n=120):
    return np.where(np.arange(n) == 70, 0.0, 1.0)


@each("standardize", [False, True])
@each("kind", ["rolling", "expanding", "ewm", "xarray", "panel"])
def test_one_gap_costs_moving_windows_one_row(gappy, kind, standardize):
    window = {
        "rolling": gappy.rolling(60, min_periods=30),
        "expanding": gappy.expanding(30),
        "ewm": gappy.ewm(alpha=0.02, min_periods=30),
        "xarray": as_array(gappy).rolling(time=60, min_periods=30),
        "panel": gappy.assign(g="a").groupby("g").rolling(60, min_periods=30),
    }[kind]
    result = window.pca.fit(2, standardize=standardize, missing="listwise")
    scores = np.asarray(result.scores)
    loadings = result.loadings.transpose(..., "component") if kind == "xarray" else result.loadings
    loadings = np.asarray(loadings).reshape(120, -1, 2)
    assert np.isnan(scores).any(axis=1).nonzero()[0].tolist() == [*range(29), 70]
    assert np.isfinite(loadings[29:]).all()
    assert np.isfinite(np.asarray(result.drift)[30:]).all()
    assert np.isfinite(np.asarray(result.residuals())[71:]).all()
    for row in (71, 119):
        rows = gappy.iloc[0 if kind in ("expanding", "ewm") else row - 59 : row + 1]
        weights = 0.98 ** np.arange(row, -1, -1) if kind == "ewm" else None
        right = by_svd(rows, 2, standardize, weights=weights)
        close(np.asarray(result.eigenvalues)[row], right.values)
        close_up_to_sign(loadings[row], right.vectors, atol=1e-8)
        close(np.abs(scores[row]), np.abs(right.scores[-1]), atol=1e-8)
    close_up_to_sign(result[119].scores, right.scores, atol=1e-8)


@each(
    ("host", "missing"),
    [*product(HOSTS, ["listwise", "pairwise"]), ("frame", "impute"), ("array", "impute")],
)
def test_a_gap_in_a_row_of_weight_zero_changes_nothing(gappy, host, missing):
    data, weights = weighted(host, gappy, without_row_70())
    result, right = data.pca.fit(2, weights=weights, missing=missing), by_svd(gappy, 2)
    close(result.eigenvalues, right.values)
    close_up_to_sign(np.delete(np.asarray(result.scores), 70, 0), np.delete(right.scores, 70, 0))
    if missing == "listwise":
        close_up_to_sign(result.scores, right.scores)
        close_up_to_sign(result.transform(HOSTS[host](gappy)), right.scores)


@each("route", [*GROUPS, *WINDOWS, "frame, stepwise"])
def test_a_gap_of_weight_zero_in_groups_and_windows(gappy, route):
    close(spectrum(route, gappy, 2, without_row_70()), by_svd(gappy, 2).values)


@each("method", ["fit", "stepwise"])
def test_a_gap_of_weight_zero_leaves_the_scores_of_groups(gappy, method):
    def fit(frame, **options):
        groups = frame.groupby(frame.index % 2)
        if method == "fit":
            return groups.pca.fit(2, **options)
        return groups.pca.fit_common(2, method=method, **options)

    result, right = fit(gappy, weights=pd.Series(without_row_70())), fit(gappy.dropna())
    close(result.scores, right.scores.reindex(gappy.index), atol=1e-8)
    close(result.transform(gappy.groupby(gappy.index % 2)), result.scores)


def test_a_gap_of_weight_zero_leaves_the_diagnostics(gappy):
    result, right = gappy.pca.fit(2, weights=pd.Series(without_row_70())), gappy.dropna().pca.fit(2)
    for name in ("cos2", "contributions", "mahalanobis", "t2_contributions"):
        close(getattr(result.observations, name).drop(70), getattr(right.observations, name))
    for name in ("correlations", "cos2", "communalities"):
        close(getattr(result.variables, name), getattr(right.variables, name))
    close(result.residuals().drop(70), right.residuals())
    close(result.correlate(gappy), right.variables.correlations)
    close(result.rotate().standardized_scores.drop(70), right.rotate().standardized_scores)


@each("shape", [(1500, 3000), (3000, 1500)])
def test_a_gap_of_weight_zero_in_a_large_table(rng, shape):
    frame = table(rng, *shape)
    frame -= frame.mean()
    frame.iloc[70, 3] = np.nan
    result = frame.pca.fit(2, weights=pd.Series(without_row_70(len(frame))))
    right = frame.dropna().pca.fit(2)
    close(result.eigenvalues, right.eigenvalues)
    close(result.scores, right.scores.reindex(frame.index), atol=1e-4)


# Pairs whose shared rows lie far from a variable's mean


def with_far_rows(rng, offset):
    frame = table(rng, 400, 3, noise=0.5)
    frame.iloc[:300, 0] += offset
    frame.iloc[:300, 1:] = np.nan
    return frame


@each("offset", [1e6, 1e7, -1e9])
@each("route", ROUTES)
def test_pairwise_correlations_far_from_the_mean(rng, route, offset):
    frame = with_far_rows(rng, offset)
    found = spectrum(route, frame, missing="pairwise", standardize=True)
    close(found, largest(frame.corr()), rtol=0, atol=1e-8)


@each("route", ["frame", "dask frame", "frame, groups", "frame, rolling"])
def test_weighted_pairwise_correlations_far_from_the_mean(rng, route):
    frame, weights = with_far_rows(rng, 1e7).iloc[:, ::-1], rng.uniform(0.5, 2, 400)
    if "rolling" not in route:  # In a window, series that have ended sit out.
        frame = frame[::-1].reset_index(drop=True)
    found = spectrum(route, frame, None, weights, missing="pairwise", standardize=True)
    close(found, largest(pairwise_matrix(frame, True, weights=weights)), rtol=0, atol=1e-8)


# Whole numbers that float64 cannot tell apart

EXACT_TYPES = {
    "int64": np.array,
    "uint64": partial(np.array, dtype=np.uint64),
    "nullable with a gap": lambda values: pd.array([None, *values[1:]], "Int64"),
    "sparse": pd.arrays.SparseArray,
    "Decimal": lambda values: np.array([*map(Decimal, values)]),
    "Fraction": lambda values: np.array([*map(Fraction, values)]),
    "Arrow decimal": partial(pd.array, dtype=pd.ArrowDtype(pa.decimal128(25, 2))),
    "longdouble": lambda values: np.array(values).astype(np.longdouble),
}


@each("route", [*(r for r in ROUTES if "array" not in r), "frame, ml", "transform", "diagnose"])
@each("kind", EXACT_TYPES)
def test_large_exact_numbers_are_never_rounded_to_a_constant(rng, kind, route):
    if kind == "longdouble" and np.finfo(np.longdouble).nmant < 60:
        pytest.skip("longdouble is float64 here.")
    plain = noise(rng, 50, 3)
    frame = plain.assign(x0=EXACT_TYPES[kind]([2**60 + int(i) for i in rng.permutation(50)]))
    use = getattr(plain.pca.fit(2), route, partial(spectrum, route))
    with (
        dask.config.set({"dataframe.convert-string": False}),
        pytest.raises(ValueError, match="x0.*[Ss]ubtract"),
    ):
        np.asarray(use(frame))


@each("chunks", [None, 20])
@each("kind", ["int64", "Decimal", "longdouble"])
def test_large_exact_numbers_in_an_array(rng, kind, chunks):
    values = EXACT_TYPES[kind]([2**60 + int(i) for i in rng.permutation(150)]).reshape(50, 3)
    array = xr.DataArray(values, dims=("time", "x"))
    with pytest.raises(ValueError, match="[Ss]ubtract"):
        (array.chunk(time=chunks) if chunks else array).pca.fit()


@each("kind", EXACT_TYPES)
def test_exact_numbers_of_ordinary_size_fit(rng, kind):
    frame = noise(rng, 50, 3).assign(x0=EXACT_TYPES[kind](rng.integers(1, 99, 50).tolist()))
    close(frame.pca.fit().eigenvalues, by_svd(frame.astype(float)).values)


# Weights of any size


@each("missing", ["listwise", "pairwise"])
@each(("value", "later"), [(1e37, 155), (1e60, 350), (-1e22, 146)])
@each("panel", [False, True])
def test_ewm_remembers_a_huge_value(rng, panel, value, later, missing):
    frame = noise(rng, 21 + later, 3)
    frame.iloc[20, 0] = value
    window = (frame.assign(g="a").groupby("g") if panel else frame).ewm(alpha=0.5, min_periods=9)
    found = window.pca.fit(1, missing=missing).eigenvalues
    close(found.iloc[-1], largest(frame.ewm(alpha=0.5).cov().iloc[-3:])[:1])


def test_ewm_remembers_a_huge_weight(rng):
    frame, weights = noise(rng, 176, 3), np.ones(176)
    weights[20] = 2.0**155
    found = frame.ewm(alpha=0.5, min_periods=9).pca.fit(weights=pd.Series(weights)).eigenvalues
    close(found.iloc[-1], by_svd(frame, weights=weights * 0.5 ** np.arange(175, -1, -1)).values)


@each("scale", [1e-170, 1e-300, 1e170])
@each("route", [*ROUTES, *COMMON])
def test_the_scale_of_all_weights_never_matters(rng, route, scale):
    frame, weights = table(rng, 40, 3), rng.uniform(0.5, 2, 40)
    close(spectrum(route, frame, 2, weights * scale), by_svd(frame, 2, weights=weights).values)


@pytest.fixture(params=[1e-170, 1e170])
def uneven(request, rng):
    """Weights for 80 rows: as drawn, and with the second half on another scale."""
    weights = rng.uniform(0.5, 2, 80)
    return weights, weights * np.repeat([1, request.param], 40)


@each(
    ("host", "p", "missing"),
    [
        *product(["frame", "array", "dask array"], [3, 70], ["listwise", "pairwise"]),
        ("frame", 3, "impute"),
    ],
)
def test_the_scale_of_one_groups_weights_never_matters(rng, uneven, host, p, missing):
    frame, key = table(rng, 80, p), np.repeat(["a", "b"], 40)
    data, weights = weighted(host, frame, uneven[1])
    data = data.assign(g=key) if host == "frame" else data.assign_coords(g=("time", key))
    result = data.groupby("g").pca.fit(2, weights=weights, missing=missing)
    for i, name in enumerate("ab"):
        right = by_svd(frame[key == name], 2, weights=uneven[0][key == name])
        close(np.asarray(result.eigenvalues)[i], right.values)
        close(result[name].eigenvalues, right.values)
        close_up_to_sign(np.asarray(result.scores)[key == name], right.scores)
        close(np.asarray(result[name].observations.contributions).sum(axis=0), 1)


@each("method", ["ml", "stepwise"])
def test_the_scale_of_one_groups_weights_in_common_components(rng, uneven, method):
    groups = table(rng, 80, 3).groupby(np.repeat(["a", "b"], 40))
    right, found = (groups.pca.fit_common(method=method, weights=pd.Series(w)) for w in uneven)
    close(found.eigenvalues, right.eigenvalues)
    right, found = (groups.pca.hierarchy(weights=pd.Series(w)) for w in uneven)
    close(found.statistic, right.statistic, atol=1e-8)


@each("p", [3, 60])
@each("kind", ["rolling", "panel", "ewm panel"])
def test_the_scale_of_one_windows_weights_never_matters(rng, uneven, kind, p):
    frame = table(rng, 80, p)
    groups = frame.assign(g=np.repeat(["a", "b"], 40)).groupby("g")
    window = {
        "rolling": frame.rolling(40),
        "panel": groups.expanding(10),
        "ewm panel": groups.ewm(alpha=1e-15, min_periods=10),
    }[kind]
    found = window.pca.fit(2, weights=pd.Series(uneven[1])).eigenvalues
    for rows in (slice(0, 40), slice(40, 80)):
        close(found.iloc[rows.stop - 1], by_svd(frame[rows], 2, weights=uneven[0][rows]).values)


@each("route", ["frame, groups", "frame, rolling"])
def test_weights_that_span_three_hundred_powers_of_ten(rng, route):
    frame, weights = table(rng, 80, 3), rng.uniform(0.5, 2, 80)
    data = frame.assign(w=weights * np.repeat([1, 1e-300], 40))
    data = data.rolling(40) if "rolling" in route else data.groupby(np.repeat([0, 1], 40))
    right = by_svd(frame[40:], weights=weights[40:])
    close(data.pca.fit(weights="w").eigenvalues.iloc[-1], right.values)


@each(("first", "later"), [(1e-170, 1), (0, 1e-170), (0, 1e170)])
@each("host", HOSTS)
def test_the_first_rows_do_not_set_the_scale_of_the_weights(rng, host, first, later):
    frame, weights = table(rng, 80, 3), rng.uniform(0.5, 2, 80)
    found = spectrum(host, frame, 2, weights * np.repeat([first, later], 40))
    close(found, by_svd(frame[40:], 2, weights=weights[40:]).values)


# A first direction that an iteration's start could miss


def hidden_from(start, rng, n, values):
    """Return data with these eigenvalues, whose first direction is orthogonal to `start`."""
    directions = rng.normal(size=(start.shape[1], len(values)))
    directions[:, 0] -= np.linalg.pinv(start) @ (start @ directions[:, 0])
    left = rng.normal(size=(n, len(values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return pd.DataFrame(left * np.sqrt(values * (n - 1)) @ np.linalg.qr(directions)[0].T)


@each(
    ("route", "n", "p"),
    [(route, 4000, 1500) for route in ("frame", "dask array", "frame, groups")]
    + [("frame", 600, 300)],
)
def test_the_first_direction_is_found_wherever_it_points(rng, route, n, p):
    start = np.random.default_rng(0).random((8, p)) - 0.5
    values = np.array([10.5, 10, *0.5 ** np.arange(20)])
    close(spectrum(route, hidden_from(start, rng, n, values), 1), [10.5])
