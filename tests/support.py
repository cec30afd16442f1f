"""Reference data, and independent answers in plain numpy."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pca_accessor import datasets

ROOT = Path(__file__).parents[1]
#: Data sets whose licences keep them out of this repository, and other programs' results.
REFERENCE = Path(os.environ.get("PCA_REFERENCE", ROOT.parent / "shared" / "reference"))
#: Other programs' results on the data sets that come with the package.
EXPECTED = ROOT / "tests" / "expected"

A = pd.DataFrame({"a": [2.0, -2, 0, 0], "b": [0.0, 0, 1, -1]})
B = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [1.0, 3, 2, 4]})


def reference_path(name):
    if not REFERENCE.is_dir():
        pytest.skip("The reference data is absent. Set PCA_REFERENCE to its folder.")
    return REFERENCE / name


def reference_table(name, **options):
    if name in datasets.__all__:
        return getattr(datasets, name)()
    return pd.read_csv(reference_path(f"data/{name}.csv"), **{"index_col": 0} | options)


def yields():
    return reference_table("us_treasury_yields", parse_dates=True)


def sst():
    return xr.load_dataset(reference_path("data/sst_ndjfm_anom.nc"))


def expected(case):
    def as_pandas(entry):
        if not isinstance(entry.get("data"), list):
            return entry
        if "columns" in entry:
            return pd.DataFrame(entry["data"], entry["index"], entry["columns"], float)
        return pd.Series(entry["data"], entry["index"], float)

    bundled = case.split("_")[0] in datasets.__all__
    path = EXPECTED / f"{case}.json" if bundled else reference_path(f"expected/{case}.json")
    return json.loads(path.read_text(encoding="utf-8"), object_hook=as_pandas)["values"]


def close(actual, desired, rtol=1e-9, atol=1e-10):
    """Assert equal numbers, with gaps in the same places, and at least one number."""
    actual, desired = (np.asarray(each, dtype=float) for each in (actual, desired))
    assert desired.ndim == 0 or actual.shape == desired.shape
    np.testing.assert_allclose(actual, desired, rtol, atol)
    assert not np.isnan(actual).all(), "There are no numbers to compare. Is all_nan meant?"


def all_nan(actual):
    """Assert that there are values, and that each one is a gap."""
    actual = np.asarray(actual, dtype=float)
    assert actual.size
    assert np.isnan(actual).all()


def close_up_to_sign(actual, desired, **tolerances):
    actual, desired = (np.asarray(each, dtype=float) for each in (actual, desired))
    close(actual * np.sign(np.nansum(actual * desired, axis=0)), desired, **tolerances)


def table(rng, n, p, decay=0.7, noise=0.05):
    """Return a frame with a decaying spectrum, noise and means that are not zero."""
    rank = min(p, 30)
    factors = rng.normal(size=(n, rank)) * decay ** np.arange(rank)
    basis = np.linalg.qr(rng.normal(size=(p, rank)))[0] * np.sqrt(p)
    values = factors @ basis.T + noise * rng.normal(size=(n, p)) + 5 * rng.normal(size=p)
    return pd.DataFrame(values, columns=[f"x{i}" for i in range(p)])


def with_spectrum(rng, n, p, values):
    """Return centred data whose covariance has these eigenvalues."""
    left = rng.normal(size=(n, len(values)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    right = np.linalg.qr(rng.normal(size=(p, len(values))))[0]
    return pd.DataFrame(left * np.sqrt(np.multiply(values, n - 1)) @ right.T)


def punched(rng, frame, share):
    return frame.mask(rng.random(frame.shape) < share)


def by_svd(data, k=None, standardize=False, ddof=1, weights=None, variable_weights=1.0):
    """PCA of the complete rows, straight from the definition."""
    values = np.asarray(data, dtype=float)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
    used = ~np.isnan(values).any(axis=1) & (weights > 0)
    w = weights[used] / weights[used].sum()
    divisor = 1 - ddof * (w @ w)
    centred = values - w @ values[used]
    centred -= w @ centred[used]
    scale = np.sqrt(w @ centred[used] ** 2 / divisor) if standardize else 1.0
    analysed = centred / scale * np.sqrt(np.asarray(variable_weights, float))
    root = analysed[used] * np.sqrt(w / divisor)[:, None]
    _, singular, vectors = np.linalg.svd(root, full_matrices=False)
    k = k or min(values.shape[1], used.sum() - 1)
    vectors = vectors[:k].T * np.where(vectors[:k].sum(axis=1) < 0, -1, 1)
    return SimpleNamespace(
        values=singular[:k] ** 2,
        ratio=singular[:k] ** 2 / (singular @ singular),
        vectors=vectors,
        scores=analysed @ vectors,
        analysed=analysed,
    )


def pairwise_matrix(data, standardize=False, ddof=1, weights=None):
    values = np.asarray(data, dtype=float)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
    matrix = np.empty((values.shape[1],) * 2)
    for i, j in np.ndindex(matrix.shape):
        both = ~np.isnan(values[:, [i, j]]).any(axis=1) & (weights > 0)
        pair = np.cov(values[both][:, [i, j]].T, ddof=ddof, aweights=weights[both])
        matrix[i, j] = pair[0, 1] / (np.sqrt(pair[0, 0] * pair[1, 1]) if standardize else 1)
    return matrix


def field(rng, steps=30, lat=(60.0, 30, 0, -30), lon=(0.0, 90, 180, 270, 315)):
    values = table(rng, steps, len(lat) * len(lon)).to_numpy(copy=True)
    return xr.DataArray(
        values.reshape(steps, len(lat), len(lon)),
        {"time": pd.date_range("2000", periods=steps, freq="MS"), "lat": [*lat], "lon": [*lon]},
        name="t2m",
        attrs={"units": "K", "long_name": "temperature"},
    )


def flat(array):
    """Return a field's values with its first dimension as rows."""
    return np.asarray(array).reshape(len(array), -1)
