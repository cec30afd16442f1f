"""What a fit allocates."""

import tracemalloc

import numpy as np
import pytest
import threadpoolctl
import xarray as xr

from tests.support import (
    close,
)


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
