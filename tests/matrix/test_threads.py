"""BLAS's thread limits."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
import threadpoolctl

from pca_accessor.matrix.threads import single_threaded_blas
from tests.support import (
    by_svd,
    close,
    table,
)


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
