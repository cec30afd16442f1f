"""Every route to a spectrum against an SVD."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import xarray as xr

from pca_accessor.matrix.threads import single_threaded_blas
from pca_accessor.solvers import choose
from pca_accessor.solvers.eigh import leading_eigh
from pca_accessor.solvers.jacobi import jacobi_eigh
from tests.support import (
    by_svd,
    close,
    close_up_to_sign,
    pairwise_matrix,
    punched,
    table,
    with_spectrum,
)

SHAPES = {
    "small": (120, 52, "solve_covariance"),
    "tall": (30_000, 12, "solve_covariance"),
    "wide": (40, 6000, "solve_gram"),
    "both large, tall": (1000, 700, "solve_iteratively"),
    "both large, wide": (700, 1000, "solve_iteratively"),
}


@pytest.fixture
def routes(monkeypatch):
    taken = []
    for name in ("solve_covariance", "solve_gram", "solve_iteratively"):
        route = getattr(choose, name)

        def spy(*args, name=name, route=route):
            taken.append(name)
            return route(*args)

        monkeypatch.setattr(choose, name, spy)
    return taken


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("variant", ["plain", "everything", "offset", "columns", "row-major"])
def test_routes_equal_an_svd(rng, routes, shape, variant):
    n, p, route = SHAPES[shape]
    data, options = table(rng, n, p), {}
    if variant == "everything":
        data.iloc[rng.integers(n, size=5), rng.integers(p, size=2)] = np.nan
        options = {
            "standardize": True,
            "ddof": 0,
            "weights": pd.Series(rng.random(n) * (rng.random(n) > 0.1)),
            "variable_weights": pd.Series(rng.random(p), data.columns),
        }
    elif variant == "offset":
        data += 1e9
    elif variant == "columns":
        data = pd.concat([data[name].astype("float32") for name in data], axis=1)
    elif variant == "row-major":
        data = pd.DataFrame(np.ascontiguousarray(data), copy=False)
    result, want = data.pca.fit(4, **options), by_svd(data, 4, **options)
    assert routes == [route]
    close(result.eigenvalues, want.values)
    close(result.explained_variance_ratio, want.ratio)
    close(result.loadings, want.vectors, atol=1e-6)
    close(result.scores, want.scores, atol=1e-5)
    close(result.transform(data), result.scores)
    assert result.rank == min(p, result.n_obs - 1)


@pytest.mark.parametrize("shape", [(700, 400), (400, 700)])
def test_flat_spectra_are_exact(rng, shape):
    data = pd.DataFrame(rng.normal(size=shape))
    result, want = data.pca.fit(3), by_svd(data, 3)
    close(result.eigenvalues, want.values)
    close(result.loadings, want.vectors, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e40])
@pytest.mark.parametrize("rotated", [False, True])
def test_no_copy_of_a_repeated_eigenvalue_is_missed(rng, scale, rotated):
    values = scale * np.r_[9, [5] * 7, 4, 4, np.linspace(1, 0, 390)]
    basis = np.linalg.qr(rng.normal(size=(400, 400)))[0] if rotated else np.eye(400)
    matrix = basis * values @ basis.T
    for count in (3, 8, 9, 16):
        (found,), (vectors,) = leading_eigh(matrix[None], count)
        close(found, values[:count], atol=0)
        close(matrix @ vectors / found, vectors)
        close(vectors.T @ vectors, np.eye(count))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_very_many_tiny_matrices(rng, size):
    spectra = [
        [4, 3, 2, 1],
        [1, 1, 1, 1],
        [2, 2, 1, 1],
        [1, 0, 0, 0],
        [1, 1e-9, -1e-9, -2],
        [0] * 4,
    ]
    values = np.tile(np.array(spectra)[:, :size], (500, 1))
    unit = 10 ** rng.uniform(-270, 270, (3000, 1))
    basis = np.linalg.qr(rng.normal(size=(3000, size, size)))[0]
    basis[::7] = np.eye(size)[::-1]
    matrices = basis * values[:, None] @ basis.swapaxes(1, 2)
    found, vectors = jacobi_eigh(matrices * unit[:, None])
    close(found / unit, values, 0, 1e-14)
    close(matrices @ vectors, vectors * values[:, None], 0, 1e-14)
    close(vectors.swapaxes(1, 2) @ vectors - np.eye(size), 0, 0, 1e-14)


@pytest.mark.parametrize("shape", [(301, 300), (300, 300), (300, 310), (100, 2000)])
@pytest.mark.parametrize("spread", [0, 2.5])
def test_all_components_of_nearly_square_and_wide_tables(rng, shape, spread):
    data = table(rng, *shape) * 10 ** np.linspace(spread, -spread, shape[1])
    result, want = data.pca.fit(), by_svd(data)
    sure = want.values > 1e-12 * want.values[0]
    close(result.eigenvalues[sure], want.values[sure], rtol=1e-8, atol=0)
    close(result.eigenvalues, want.values, rtol=1e-5, atol=0)
    close(result.loadings.T @ result.loadings, np.eye(len(sure)), atol=1e-9)
    close_up_to_sign(result.loadings, want.vectors, atol=1e-6)


@pytest.mark.parametrize("shape", [(200, 10), (20_000, 10), (11, 400), (600, 400), (400, 600)])
@pytest.mark.parametrize("missing", ["listwise", "pairwise"])
def test_small_eigenvalues_keep_their_digits(rng, shape, missing):
    values = 10.0 ** -np.arange(0, 19, 2)
    data = with_spectrum(rng, *shape, values)
    result = data.pca.fit(10, missing=missing)
    close(result.eigenvalues[:7], values[:7], rtol=1e-8, atol=0)
    close(result.eigenvalues, values, rtol=1e-5, atol=0)
    close_up_to_sign(result.loadings, by_svd(data, 10).vectors, atol=1e-6)
    close(result.standardized_scores.std(), 1, rtol=1e-5)
    assert result.rank == 10


@pytest.mark.parametrize("shape", [(300, 30), (30, 300), (500, 400)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_rank_is_judged_against_rounding(rng, shape, offset):
    data = with_spectrum(rng, *shape, [900, 400, 100]) + offset
    result = data.pca.fit(6)
    assert result.rank == 3
    assert (result.eigenvalues[3:] == 0).all()
    close(result.loadings.T @ result.loadings, np.eye(6))


@pytest.mark.parametrize("shape", [(20_000, 12), (30, 5000), (700, 400), (400, 700)])
def test_empty_constant_and_weightless_variables(rng, shape):
    data = table(rng, *shape)
    data["x1"], data["x2"] = np.nan, 0.1
    weights = pd.Series(1.0, data.columns).mask(data.columns == "x3", 0)
    result = data.pca.fit(3, standardize=True, variable_weights=weights)
    want = by_svd(data.drop(columns=["x1", "x2", "x3"]), 3, standardize=True)
    close(result.scores, want.scores, atol=1e-5)
    assert result.excluded.to_dict() == {"x1": "no values", "x2": "constant"}
    close(result.variables.correlations.loc["x3"], result.scores.corrwith(data.x3), atol=1e-6)


def test_a_variable_that_is_absent_from_whole_blocks_still_costs_rows(rng):
    data = table(rng, 60_000, 5)
    data.iloc[:20_000, 1] = data.iloc[-5000:, 2] = np.nan
    close(data.pca.fit().scores, by_svd(data).scores)


def test_an_unrepresentative_sample_of_rows_does_no_harm(rng):
    data = table(rng, 60_000, 4) + 1e9
    weights = pd.Series(0.0, data.index).mask(data.index.isin(range(1, 200)), 1.0)
    close(data.pca.fit(weights=weights).eigenvalues, by_svd(data[1:200]).values)


@pytest.mark.parametrize("standardize", [False, True])
def test_pairwise_over_many_blocks(rng, standardize):
    data = punched(rng, table(rng, 40_000, 6, noise=0.5), 0.1) + 1e6
    weights = pd.Series(rng.random(len(data)))
    result = data.pca.fit(missing="pairwise", standardize=standardize, weights=weights)
    matrix = pairwise_matrix(data, standardize, weights=weights)
    close(result.eigenvalues, np.linalg.eigvalsh(matrix)[::-1])


def test_pairwise_ignores_a_spike_that_a_pair_never_sees(rng):
    data = table(rng, 100, 2, noise=1)
    data.iloc[0] = 1e12, np.nan
    values = data.pca.fit(missing="pairwise", standardize=True).eigenvalues
    close(values.iloc[0] - 1, abs(data[1:].corr().iloc[0, 1]))


@pytest.mark.parametrize("n", [420, 128 * 77])
def test_pairwise_origins_resist_weekly_spikes(rng, n):
    data, day = table(rng, n, 2), np.arange(n)
    spiked = (day % 7 == 0) & (day % 21 != 0)
    data[spiked] = 1e7, np.nan
    values = data.pca.fit(missing="pairwise", standardize=True).eigenvalues
    close(values.iloc[0] - 1, abs(data[~spiked].corr().iloc[0, 1]))


@pytest.mark.parametrize("share", [0.1, 0.99])
def test_pairwise_origins_resist_a_spike_in_a_long_or_sparse_variable(rng, share):
    data = table(rng, 3000, 2) + 1e6
    data.iloc[rng.random(3000) < share, 0] = np.nan
    data.iloc[0] = 1e14, np.nan
    values = data.pca.fit(missing="pairwise", standardize=True).eigenvalues
    close(values.iloc[0] - 1, abs((data[1:] - 1e6).corr().iloc[0, 1]))


@pytest.mark.parametrize("shape", [(300, 20), (20, 300), (600, 400)])
@pytest.mark.parametrize("count", [3, 8, 12])
def test_a_fraction_keeps_the_fewest_components(rng, shape, count):
    data = table(rng, *shape)
    want = by_svd(data)
    share = want.ratio[:count].sum()
    close(data.pca.fit(share).eigenvalues, want.values[:count])
    close(data.pca.fit(share + 1e-7).eigenvalues, want.values[: count + 1])


def traced(call):
    """Return the outcome of `call`, the bytes that it keeps, and those that it only borrows."""
    with threadpoolctl.threadpool_limits(2):
        tracemalloc.start()
        outcome = call()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return outcome, kept, peak - kept


@pytest.mark.parametrize("shape", [(400_000, 20), (200, 40_000)])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_fit_does_not_copy_its_input(rng, shape, dtype):
    data = xr.DataArray(rng.normal(size=shape).astype(dtype), dims=["time", "x"])
    result, kept, borrowed = traced(lambda: data.pca.fit(2))
    assert borrowed < data.nbytes / 4
    assert kept < result.scores.nbytes + data.nbytes / 4


@pytest.mark.parametrize("shape", [(40_000, 100), (100, 40_000)])
def test_a_reconstruction_is_made_in_place(rng, shape):
    data = xr.DataArray(rng.normal(size=shape), dims=["time", "x"])
    result = data.pca.fit(2)
    rebuilt, _, borrowed = traced(result.reconstruct)
    assert borrowed < data.nbytes / 4
    close(rebuilt, result.scores.values @ result.loadings.values + data.values.mean(axis=0))


def test_work_beyond_memory_is_refused_at_once():
    data = xr.DataArray(np.broadcast_to(1.0, (3, 2_000_000)), dims=["time", "cell"])
    with pytest.raises(MemoryError, match=r"2,000,000 x 2,000,000.* GB.*listwise"):
        data.pca.fit(1, missing="pairwise")


def threads():
    return {i["num_threads"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    """Raise BLAS's limit: where it starts at one, a limit left behind would not show."""
    import_module("scipy.linalg")  # It brings a BLAS of its own.
    with threadpoolctl.threadpool_limits(3):
        if threads() != {3}:
            pytest.skip("The number of threads of this BLAS cannot be set.")
        # While this thread controls OpenBLAS, threadpoolctl ignores the limits of all others.
        threadpoolctl.OpenBLASController.clear_controlling_thread()
        yield


@pytest.mark.usefixtures("three_threads")
def test_thread_limits_are_respected_and_restored(rng):
    table(rng, 200_000, 10).pca.fit()
    assert threads() == {3}
    with threadpoolctl.threadpool_limits(1), single_threaded_blas as allowed:
        assert allowed == 1
    with single_threaded_blas as outer:
        with single_threaded_blas as inner:
            assert inner == outer == 3
        assert threads() == {1}
    assert threads() == {3}


@pytest.mark.usefixtures("three_threads")
def test_overlapping_fits_leave_the_thread_limit_as_found(rng):
    data, before = table(rng, 200_000, 8), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: data.pca.fit(k).eigenvalues.iloc[0], [1, 2, 3, 4] * 3))
        assert threadpoolctl.threadpool_info() == before
    close(found, by_svd(data).values[0])


@pytest.mark.parametrize("shape", [(500, 300), (20_000, 5), (5000, 50), (150_000, 5), (40, 9000)])
@pytest.mark.parametrize("mean", [1013, 9000, 1e9])
@pytest.mark.parametrize("grouped", [False, True])
def test_edits_are_told_from_rounding_at_any_offset(rng, shape, mean, grouped):
    for count in (2, 5, None):
        values = rng.normal(mean, 1, shape)
        values[:: shape[0] // 4, 1] = np.nan if count == 5 else mean
        data = pd.DataFrame(values, copy=False)
        result = (data.groupby(data.index % 2) if grouped else data).pca.fit(count)
        result = result[1] if grouped else result
        result.residuals()
        values[1, 2] += 0.01
        with pytest.raises(ValueError, match="changed in place"):
            result.residuals()
