"""Fit an 8 GB zarr store on two small workers, and again while one of them is ended."""

import logging
import tempfile
import threading
import time

import dask.array as da
import numpy as np
import psutil
import xarray as xr
from distributed import Client, LocalCluster

import pca_accessor  # noqa: F401

ROWS, VARIABLES, CHUNK = 20_000_000, 50, 200_000


def generate(path):
    """Write the store, and return the true leading eigenvalues."""
    rng = np.random.default_rng(0)
    deviations = 0.8 ** np.arange(VARIABLES) + 0.05
    mixing = deviations[:, None] * np.linalg.qr(rng.normal(size=(VARIABLES,) * 2))[0]
    noise = da.random.default_rng(0).standard_normal((ROWS, VARIABLES), chunks=(CHUNK, -1))
    values = noise.map_blocks(lambda block: block @ mixing + 100, dtype=float)
    data = xr.Dataset({"events": (("time", "x"), values)})
    data.to_zarr(path, consolidated=False, encoding={"events": {"compressors": None}})
    return deviations[:5] ** 2


def timed_fit(path):
    start = time.perf_counter()
    result = xr.open_zarr(path, consolidated=False).pca.fit(5)
    return result, time.perf_counter() - start


def main():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1.5GB",
        "silence_logs": logging.CRITICAL,
    }
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**settings, **local) as cluster,
        Client(cluster),
    ):
        truth = generate(path := f"{folder}/events.zarr")
        first, seconds = timed_fit(path)
        error = np.abs(first.eigenvalues / truth - 1).max().item()
        print(f"8 GB in {seconds:.1f} s, within {error:.1e} of the population")
        worker = psutil.Process(next(iter(cluster.workers.values())).pid)
        threading.Timer(seconds / 3, worker.kill).start()
        second, seconds = timed_fit(path)
        same = second.loadings.equals(first.loadings) and second.eigenvalues.equals(
            first.eigenvalues
        )
        print(
            f"Worker ended midway: {not worker.is_running()}. {seconds:.1f} s, same answer: {same}"
        )
    return not (same and error < 0.01)
