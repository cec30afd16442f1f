import threading

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pca_accessor.dask
from tests.support import A, close, punched, table, with_spectrum


def as_array(frame):
    return xr.DataArray(frame.to_numpy(copy=True), dims=["time", "x"])


class Counted:
    """A chunked array that counts how often it is read in full."""

    def __init__(self, array, chunks):
        self.read, self.size, lock = 0, array.size, threading.Lock()

        def count(block):
            with lock:
                self.read += block.size
            return block

        lazy = da.from_array(array.values, chunks).map_blocks(count, meta=array.values[:0])
        self.array = array.copy(data=lazy)

    @property
    def passes(self):
        return self.read / self.size


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((60, 6), ((7, 0, 1, 10, 42), (6,))),
        ((60, 6), ((8, 10, 42), (2, 0, 1, 3))),
        ((30, 90), ((30,), (1, 0, 9, 80))),
        ((30, 90), ((8, 0, 10, 12), (50, 40))),
    ],
)
@pytest.mark.parametrize("case", ["plain", "weighted", "pairwise", "balance"])
def test_any_chunks_give_the_in_memory_answer(rng, shape, chunks, case):
    data = as_array(table(rng, *shape))
    data[8:18] = data[:, 2] = data[20, 0] = np.nan
    options = {
        "plain": {},
        "pairwise": {"missing": "pairwise", "standardize": True},
        "balance": {"variable_weights": "balance"},
        "weighted": {
            "standardize": True,
            "weights": xr.DataArray(rng.random(shape[0]), dims="time"),
            "variable_weights": xr.DataArray(np.arange(shape[1]), dims="x"),
        },
    }[case]
    lazy = data.copy(data=da.from_array(data.values, chunks))
    result, want = lazy.pca.fit(3, **options), data.pca.fit(3, **options)
    close(result.loadings, want.loadings)
    for member in (
        lambda r: r.scores,
        lambda r: r.standardized_scores,
        lambda r: r.reconstruct(),
        lambda r: r.residuals(),
        lambda r: r.observations.cos2,
        lambda r: r.observations.contributions,
        lambda r: r.observations.t2_contributions,
        lambda r: r.rotate().standardized_scores,
    ):
        assert member(result).chunks
        close(member(result), member(want))
    close(want.transform(lazy), want.scores)
    close(result.correlate(lazy), want.correlate(data))
    close(
        result.diagnose(lazy).outliers().astype(float),
        want.diagnose(data).outliers().astype(float),
        rtol=1e-7,
    )
    assert result.rank == want.rank


@pytest.mark.parametrize(
    ("make", "chunks", "options", "passes"),
    [
        (lambda rng: table(rng, 200, 6), (50, 3), {"standardize": True}, 1),
        (lambda rng: punched(rng, table(rng, 200, 6), 0.02), (50, 6), {}, 1),
        (lambda rng: punched(rng, table(rng, 200, 6), 0.02), (50, 6), {"missing": "pairwise"}, 1),
        (lambda rng: table(rng, 200, 6) * [1e8, 1, 1, 1, 1, 1] + 1e9, (50, 6), {}, 1),
        (lambda rng: with_spectrum(rng, 200, 3, [1, 1e-3, 1e-12]), (50, 3), {}, 2),
        (lambda rng: table(rng, 20, 200).assign(x5=np.nan), (20, 50), {"standardize": True}, 2),
        (lambda rng: table(rng, 20, 200), (5, 200), {}, 2),
    ],
)
def test_passes_are_few_and_results_stay_lazy(rng, make, chunks, options, passes):
    source = Counted(as_array(make(rng)), chunks)
    result = source.array.pca.fit(3, **options)
    repr(result), result._repr_html_(), result.summary(), result.scores
    result.transform(source.array), result.reconstruct(), result.residuals()
    result.observations.cos2, result.diagnose(source.array).cos2
    assert source.passes == passes


def test_wide_data_in_row_chunks_is_never_joined(rng, monkeypatch):
    monkeypatch.setattr("pca_accessor.matrix.chunked._SLAB_SIZE", 1000)
    monkeypatch.setattr(da.Array, "rechunk", None)
    data = as_array(table(rng, 120, 900))
    data[4] = data[:, 7] = np.nan
    lazy = data.copy(data=da.from_array(data.values, (20, 900)))
    close(lazy.pca.fit(2).scores, data.pca.fit(2).scores, atol=1e-5)


@pytest.mark.parametrize("p", [4, 200])
def test_groups(rng, p):
    data = as_array(table(rng, 90, p)).assign_coords(g=("time", np.sort(rng.integers(3, size=90))))
    data[5, 0] = np.nan
    source = Counted(data, ((20, 0, 70), (p,)))
    for method in ("fit", "fit_common") if p == 4 else ("fit",):
        source.read = 0
        result, want = (getattr(d.groupby("g").pca, method)(2) for d in (source.array, data))
        assert source.passes == 1
        assert result.scores.chunks
        close(result.scores, want.scores, atol=1e-7)
        close(result.transform(source.array.groupby("g")), want.scores, atol=1e-7)
    close(
        abs(source.array.groupby("g").pca.fit(2)[1].residuals()),
        abs(data.groupby("g").pca.fit(2)[1].residuals()),
    )


def test_dask_frames(rng, penguins, tmp_path):
    penguins["w"] = rng.random(344)
    lazy = dd.from_pandas(penguins, npartitions=5)
    lazy, penguins = (d.query("penguin < 70 or penguin > 150") for d in (lazy, penguins))
    result, want = (d.pca.fit(2, standardize=True, weights="w") for d in (lazy, penguins))
    assert result.excluded.equals(want.excluded)
    for member in (
        lambda r: r.scores,
        lambda r: r.reconstruct(),
        lambda r: r.residuals(),
        lambda r: r.inverse_transform(r.scores),
        lambda r: r.observations.mahalanobis,
        lambda r: r.observations.contributions,
        lambda r: r.observations.outliers(),
    ):
        found = member(result).compute()
        assert found.index.equals(penguins.index)
        close(found.astype(float), member(want).astype(float))
    close(want.transform(lazy).compute(), want.scores)
    close(result.transform(penguins), want.scores)
    close(result.correlate(penguins.w), want.correlate(penguins.w))
    assert result.diagnose(penguins).outliers().spe_limit.gt(0).all()
    result.save(tmp_path / "lazy")
    pd.testing.assert_frame_equal(pca_accessor.load(tmp_path / "lazy").scores, want.scores)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: A.to_xarray().chunk().pca.fit(1, missing="impute"), "cannot run in dask chunks"),
        (
            lambda: (
                A.to_xarray().chunk().pca.fit().inference.eigenvalue_intervals(method="bootstrap")
            ),
            "dask chunks",
        ),
        (lambda: dd.from_pandas(A, 2).groupby("a").pca.fit(), "cannot run in chunks"),
        (lambda: dd.from_pandas(A, 2).rolling(3).pca.fit(1), "cannot run in chunks"),
        (
            lambda: dd.from_pandas(A.assign(c="3,5"), 2).pca.fit(),
            "'c' holds numbers stored as text",
        ),
        (lambda: dd.from_pandas(A.replace(-1, np.inf), 2).pca.fit(), "'b', in row 3"),
        (lambda: dd.from_pandas(A, 2).pca.fit(weights="a"), "negative in row 1"),
    ],
)
def test_what_cannot_run_says_so(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_on_a_cluster_of_two_workers(rng):
    tall, wide = table(rng, 2000, 6), as_array(table(rng, 20, 300))
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        dask.config.set({"distributed.admin.system-monitor.gil.enabled": False}),
        LocalCluster(**settings) as cluster,
        Client(cluster),
    ):
        close(dd.from_pandas(tall, 7).pca.fit(2).scores.compute(), tall.pca.fit(2).scores)
        close(wide.chunk(time=7, x=100).pca.fit(2).residuals(), wide.pca.fit(2).residuals())
        with pytest.raises(ValueError, match="infinite"):
            wide.where(wide < wide.max(), np.inf).chunk(x=100).pca.fit(2)


@pytest.mark.parametrize("step", ["diff", "repartition", "set_index", "parquet", "slice", "scaled"])
def test_dask_frames_after_other_operations(rng, tmp_path, step):
    lazy = dd.from_pandas(table(rng, 24, 3), npartitions=4)
    lazy.to_parquet(tmp_path / "table")
    lazy = {
        "diff": lambda: lazy.diff(),
        "repartition": lambda: lazy.repartition(npartitions=7),
        "set_index": lambda: lazy.set_index("x0"),
        "parquet": lambda: dd.read_parquet(tmp_path / "table")[["x0", "x2"]],
        "slice": lambda: lazy.loc[8:],
        "scaled": lambda: (lazy - lazy.mean()) / lazy.std(),
    }[step]()
    loaded = lazy.compute()
    result, want = lazy.pca.fit(1), loaded.pca.fit(1)
    for scores in (result.scores, want.transform(lazy)):
        pd.testing.assert_frame_equal(scores.compute(), want.scores, check_column_type=False)
    close(result.diagnose(loaded).outliers().spe_limit, want.diagnose(loaded).outliers().spe_limit)
