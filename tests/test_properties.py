"""Generated tables, on both sides of each change of route, against an SVD and each other."""

from dataclasses import dataclass, replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be limited.
import threadpoolctl
import xarray as xr
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import pca_accessor.dask  # noqa: F401
from tests.support import all_nan, by_svd, close, close_up_to_sign, pairwise_matrix, table

pytestmark = pytest.mark.filterwarnings("ignore:.* rows have gaps and were left out:UserWarning")

#: Rows, variables and components. Each line straddles one threshold.
SMALL = [
    *[(2, 1, 1), (2, 3, 1), (3, 2, 2), (12, 4, None), (40, 7, 3)],
    *[(20, 64, None), (20, 65, None), (70, 70, 3), (70, 71, 3)],  # The rows' Gram matrix.
    *[(150, 63, 7), (150, 64, 7), (150, 64, 8), (63, 150, 7), (64, 150, 7)],  # Part of a spectrum.
    *[(150, 64, 2), (150, 65, 2)],  # A fragmented frame.
    *[(1000, 5, 2), (1008, 5, 2)],  # Short rows are joined.
    *[(8191, 3, 2), (8192, 3, 2)],  # The origin comes from a sample.
]
LARGE = [
    *[(300, 249, 10), (300, 250, 10), (300, 250, 11), (250, 300, 10)],  # Lanczos.
    *[(300, 256, 2), (300, 257, 2)],  # So many blocks are read by column.
    *[(376, 376, 1), (377, 377, 1), (520, 500, 1), (500, 520, 1)],  # Iterating over the data.
    *[(16_384, 32, 3), (16_385, 32, 3), (32, 16_384, 3), (32, 16_385, 3)],  # Two blocks.
    *[(32_768, 32, 3), (32_769, 32, 3), (64, 16_385, 3)],  # More blocks, and threads.
]
IN_MEMORY = ["frame", "columns", "array", "transposed", "dataset"]
CHUNKED = ["dask rows", "dask columns", "dask tiles", "dask frame"]


def generated(count, **strategies):
    """Run a test on `count` examples, the same ones each time."""
    return lambda test: settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=[HealthCheck.too_slow],
    )(given(**strategies)(test))


def one_of(*choices):
    return st.sampled_from(choices)


@pytest.fixture(autouse=True)
def _one_thread():
    """Keep to one thread: on a busy machine, more make small problems many times slower."""
    with dask.config.set(scheduler="synchronous"), threadpoolctl.threadpool_limits(1):
        yield


@dataclass(frozen=True)
class Case:
    """What a table holds, and how it is fitted."""

    seed: int
    gaps: bool
    weights: str | None
    offset: float
    dtype: str
    standardize: bool
    ddof: int

    @property
    def options(self):
        return {"standardize": self.standardize, "ddof": self.ddof, "missing": "listwise"}

    def make(self, n, p):
        """Return values, in steps that any offset leaves exact, and row weights."""
        rng = np.random.default_rng(self.seed)
        values = np.round(table(rng, n, p).to_numpy() * 4096)
        values += np.arange(n)[:, None] % 2 * (np.ptp(values, axis=0) == 0)
        values += min(self.offset, 1e6) if self.dtype in ("float32", "int32") else self.offset
        values = values.astype(self.dtype)
        # Spoilt rows are few and apart.
        spoilt = rng.permutation(np.arange(0, n, 3))[: min(n // 6, 4 + n // 30)]
        if self.gaps and values.dtype.kind == "f":
            values[spoilt[::2], rng.integers(p, size=len(spoilt[::2]))] = np.nan
        if self.weights is None:
            return values, None
        weights = rng.uniform(0.5, 2, n)
        zeros = {"no zeros": [], "zeros": spoilt[1::2], "zero on a gap": spoilt[:2]}
        weights[zeros.get(self.weights, spoilt)] = 0
        return values, weights


# Hypothesis starts from the first choices, so these are the hardest.
cases = st.builds(
    Case,
    seed=st.integers(0, 999),
    gaps=one_of(True, False),
    weights=one_of("zeros on all gaps", None, "zeros", "zero on a gap", "no zeros"),
    offset=one_of(1e10, 0.0, 1e6),
    dtype=one_of("float64", "float32", "int64", "int32", ">f8"),
    standardize=st.booleans(),
    ddof=one_of(1, 0),
)
small_shapes = one_of((30, 90, 3), *SMALL)


def held(values, weights, container):
    """Return the values in a container, and the weights in the form that it takes."""
    n, p = values.shape
    if container in ("frame", "columns", "dask frame"):
        values = values.astype(values.dtype.newbyteorder("="))
        data = pd.DataFrame(values)
        if container == "columns":
            data = pd.DataFrame({i: values[:, i].copy() for i in range(p)}, copy=False)
        if container != "dask frame":
            return data, None if weights is None else pd.Series(weights)
        data = data.add_prefix("x")
        data = data if weights is None else data.assign(w=weights)
        return dd.from_pandas(data, npartitions=3), None if weights is None else "w"
    data = xr.DataArray(values, dims=["time", "x"])
    if container == "transposed":
        data = xr.DataArray(values.T.copy(), dims=["x", "time"])
    elif container == "dataset":
        cut = (p + 1) // 2
        rest = {"b": (["y", "time"], values[:, cut:].T)} if cut < p else {}
        data = xr.Dataset({"a": data[:, :cut]} | rest)
    elif container in CHUNKED:
        rows, columns = {"time": n // 3 + 1}, {"x": p // 3 + 1}
        data = data.chunk(
            {"dask rows": rows, "dask columns": columns}.get(container, rows | columns)
        )
    return data, None if weights is None else xr.DataArray(weights, dims="time")


def fitted(values, weights, count, case, container="frame", **options):
    data, weights = held(values, weights, container)
    return data.pca.fit(count, weights=weights, **case.options | options)


def plain(member):
    """Return a member of a result as an array, with the components last."""
    if isinstance(member, xr.Dataset):
        return np.concatenate([plain(each) for each in member.values()])
    if isinstance(member, xr.DataArray):
        return member.transpose(..., "component", missing_dims="ignore").to_numpy()
    return np.asarray(member.compute() if isinstance(member, dd.DataFrame) else member)


def distinct(values):
    """Mark the components whose directions are well determined, of all in a spectrum."""
    steps = -np.diff(np.r_[np.inf, values, 0])
    return np.minimum(steps[:-1], steps[1:]) > 1e-3 * values[0]


def score_tolerance(values, case, eigenvalues):
    """Allow for the directions, and for the rounding of a mean that is far from zero."""
    unit = np.nanstd(values.astype(float), axis=0).min() if case.standardize else 1
    rounding = np.spacing(float(np.nanmax(np.abs(values)))) * np.sqrt(values.shape[1]) / unit
    return 1e-7 * np.sqrt(eigenvalues[0]) + 4 * rounding


def assert_is_the_svd(result, values, weights, count, case):
    want = by_svd(values, None, case.standardize, case.ddof, weights)
    used = ~np.isnan(values).any(axis=1) & (True if weights is None else weights > 0)
    assert result.n_obs == used.sum()
    close(plain(result.eigenvalues), want.values[:count], atol=0)
    close(plain(result.explained_variance_ratio), want.ratio[:count], atol=0)
    sure = np.flatnonzero(distinct(want.values)[:count])
    loadings = plain(result.loadings)
    close(loadings.T @ loadings, np.eye(loadings.shape[1]))
    close_up_to_sign(loadings[:, sure], want.vectors[:, sure], atol=1e-7)
    atol = score_tolerance(values, case, want.values)
    close(plain(result.scores), want.analysed @ loadings, atol=atol)


def assert_alike(found, want, values, case, rows=np.s_[:], columns=np.s_[:]):
    """Assert the same fit, signs included, of rows and columns in another order."""
    eigenvalues = plain(want.eigenvalues)
    assert found.n_obs == want.n_obs
    close(plain(found.eigenvalues), eigenvalues, atol=0)
    # The sign of (1, -1) is decided by the order of the columns.
    tied = np.abs(plain(want.loadings).sum(axis=0)) < 1e-4
    sure = distinct(eigenvalues) & ~(tied & isinstance(columns, np.ndarray))
    if not sure.any():
        return
    close(plain(found.loadings)[:, sure], plain(want.loadings)[columns][:, sure], atol=1e-7)
    atol = score_tolerance(values, case, eigenvalues)
    close(plain(found.scores)[:, sure], plain(want.scores)[rows][:, sure], atol=atol)


@pytest.mark.parametrize("shape", SMALL, ids=str)
@generated(12, case=cases, container=one_of(*IN_MEMORY, *CHUNKED))
def test_a_small_table_equals_the_svd(shape, case, container):
    n, p, count = shape
    values, weights = case.make(n, p)
    assert_is_the_svd(fitted(values, weights, count, case, container), values, weights, count, case)


@pytest.mark.parametrize("shape", LARGE, ids=str)
@generated(4, case=cases, container=one_of(*IN_MEMORY, *CHUNKED))
def test_a_large_table_equals_the_svd(shape, case, container):
    n, p, count = shape
    if p > 1000 and container in ("columns", "dask frame"):
        container = "dataset"  # pandas takes too long over so many columns.
    values, weights = case.make(n, p)
    with threadpoolctl.threadpool_limits(2 if n * p > 2**20 else 1):
        result = fitted(values, weights, count, case, container)
    assert_is_the_svd(result, values, weights, count, case)


@generated(
    30,
    case=cases,
    shape=one_of((40, 5), (30, 9), (8192, 3)),
    container=one_of(*IN_MEMORY, *CHUNKED),
)
def test_pairwise_gaps_equal_a_matrix_made_pair_by_pair(case, shape, container):
    values, weights = case.make(*shape)
    result = fitted(values, weights, 2, case, container, missing="pairwise")
    centred = values - np.nanmax(values, axis=0)
    matrix = pairwise_matrix(centred, case.standardize, case.ddof, weights)
    eigenvalues, loadings = plain(result.eigenvalues), plain(result.loadings)
    close(eigenvalues, np.linalg.eigvalsh(matrix)[:-3:-1], atol=0)
    close(matrix @ loadings / eigenvalues, loadings)


@generated(30, case=cases, shape=small_shapes)
def test_the_order_of_rows_does_not_matter(case, shape):
    values, weights = case.make(*shape[:2])
    data, weights = held(values, weights, "frame")
    order = np.random.default_rng(case.seed).permutation(len(data))
    # The weights stay as they were, to be matched by label.
    found, want = (
        each.pca.fit(shape[2], weights=weights, **case.options) for each in (data.iloc[order], data)
    )
    assert list(found.scores.index) == list(order)
    assert_alike(found, want, values, case, rows=order)


@generated(30, case=cases, shape=small_shapes)
def test_the_order_of_columns_does_not_matter(case, shape):
    values, weights = case.make(*shape[:2])
    order = np.random.default_rng(case.seed).permutation(shape[1])
    found, want = (fitted(each, weights, shape[2], case) for each in (values[:, order], values))
    assert_alike(found, want, values, case, columns=order)


@generated(30, case=cases, shape=small_shapes, size=one_of(10**12, 10**8, 10**4))
def test_a_shift_moves_only_the_mean(case, shape, size):
    case = replace(case, dtype="float64", offset=0.0)
    values, weights = case.make(*shape[:2])
    shift = np.random.default_rng(case.seed).integers(-size, size, shape[1])
    found, want = (fitted(each, weights, shape[2], case) for each in (values + shift, values))
    assert_alike(found, want, values + shift, case)
    close(found.mean, want.mean + shift, rtol=1e-14, atol=1e-9)


@pytest.mark.parametrize("container", [*IN_MEMORY[1:], *CHUNKED])
@generated(5, case=cases, shape=small_shapes)
def test_every_container_gives_the_frames_answer(container, case, shape):
    values, weights = case.make(*shape[:2])
    found, want = (fitted(values, weights, shape[2], case, each) for each in (container, "frame"))
    assert_alike(found, want, values, case)


#: Groups, rows in each, and variables.
GROUPS = [
    *[(3, 12, 4), (319, 12, 2), (320, 12, 2)],  # Many tiny matrices are solved together.
    *[(3, 20, 64), (3, 20, 65), (3, 40, 80), (3, 40, 81)],  # Stacked, or one by one.
    *[(2, 100, 200), (2, 100, 201), (2, 260, 500), (2, 260, 501)],  # One by one, on threads.
]


@pytest.mark.parametrize("shape", GROUPS, ids=str)
@generated(
    4,
    case=cases,
    container=one_of("frame", "columns", "array", "dask rows"),
    mixed=one_of(True, False),
)
def test_a_group_equals_its_own_fit(shape, case, container, mixed):
    groups, size, p = shape
    values, weights = case.make(groups * size, p)
    keys = np.arange(len(values)) % groups if mixed else np.arange(len(values)) // size
    data, labelled = held(values, weights, container)
    by = keys if isinstance(data, pd.DataFrame) else xr.DataArray(keys, dims="time", name="key")
    result = data.groupby(by).pca.fit(2, weights=labelled, **case.options)
    for key in (0, groups - 1):
        rows = keys == key
        own = values[rows], None if weights is None else weights[rows], 2, case
        assert_is_the_svd(result[key], *own)
        close(plain(result.eigenvalues)[key], fitted(*own).eigenvalues, atol=0)
        close(
            plain(result.scores)[rows],
            plain(result[key].scores),
            atol=score_tolerance(values, case, plain(result[key].eigenvalues)),
        )


#: Rows, variables and the length of a window.
WINDOWS = [
    *[(60, 4, 12), (300, 2, 12), (400, 2, 12)],  # Many tiny matrices are solved together.
    *[(40, 64, 20), (40, 65, 20), (60, 80, 40), (60, 81, 40)],  # Stacked, or one by one.
]


@pytest.mark.parametrize("shape", WINDOWS, ids=str)
@generated(
    6,
    case=cases,
    container=one_of("frame", "columns", "array"),
    kind=one_of("rolling", "centred", "expanding"),
)
def test_a_window_equals_the_fit_of_its_slice(shape, case, container, kind):
    n, p, length = shape
    values, weights = case.make(n, p)
    data, labelled = held(values, weights, container)
    least = length // 2
    span, ahead = (n, 0) if kind == "expanding" else (length, (least - 1) * (kind == "centred"))
    if container == "array":
        window = data.rolling(time=span, min_periods=least, center=kind == "centred")
    elif kind == "expanding":
        window = data.expanding(least)
    else:
        window = data.rolling(span, min_periods=least, center=kind == "centred")
    result = window.pca.fit(2, weights=labelled, **case.options)
    eigenvalues, scores = plain(result.eigenvalues), plain(result.scores)
    loadings = (
        result.loadings.transpose("time", "x", ...) if container == "array" else result.loadings
    )
    loadings = np.reshape(loadings.to_numpy(), (n, p, 2))
    if not ahead:
        all_nan(eigenvalues[: least - 1])
    for row in np.linspace(length - 1, n - length // 2, 5, dtype=int):
        rows = slice(max(row + ahead + 1 - span, 0), row + ahead + 1)
        own = None if weights is None else weights[rows]
        want = by_svd(values[rows], None, case.standardize, case.ddof, own)
        close(eigenvalues[row], want.values[:2], atol=0)
        close(eigenvalues[row], fitted(values[rows], own, 2, case).eigenvalues, atol=0)
        sure = np.flatnonzero(distinct(want.values)[:2])
        close_up_to_sign(loadings[row][:, sure], want.vectors[:, sure], atol=1e-7)
        if np.isnan(values[row]).any():
            all_nan(scores[row])
        else:
            atol = score_tolerance(values[rows], case, want.values)
            close(scores[row], want.analysed[row - rows.start] @ loadings[row], atol=atol)
