"""Every route to a spectrum against an SVD."""

import numpy as np
import pandas as pd
import pytest

from pca_accessor.solvers import choose
from tests.support import (
    by_svd,
    close,
    table,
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


@pytest.mark.parametrize("shape", [(300, 20), (20, 300), (600, 400)])
@pytest.mark.parametrize("count", [3, 8, 12])
def test_a_fraction_keeps_the_fewest_components(rng, shape, count):
    data = table(rng, *shape)
    want = by_svd(data)
    share = want.ratio[:count].sum()
    close(data.pca.fit(share).eigenvalues, want.values[:count])
    close(data.pca.fit(share + 1e-7).eigenvalues, want.values[: count + 1])
