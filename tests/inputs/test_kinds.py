"""Matrices, mixed data, sparse columns, counted rows and uncentred fits."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse

import pca_accessor
import pca_accessor.dask
from pca_accessor import datasets
from tests.stats.test_sandwich import answers
from tests.support import (
    by_svd,
    close,
    close_up_to_sign,
    expected,
    field,
    punched,
    reference_table,
    table,
)


def reloaded(result, folder):
    result.to_excel(folder / "book.xlsx")
    result.save(folder / "fit")
    loaded = pca_accessor.load(folder / "fit")
    assert repr(loaded) == repr(result)
    return loaded


@pytest.mark.parametrize("form", ["whole", "lower", "shuffled", "unindexed", "xarray"])
def test_harman_matches_r(form, tmp_path):
    whole, want = reference_table("harman_body_correlations"), expected("harman_matrix")
    given = {
        "whole": whole,
        "lower": whole.where(np.tri(8, dtype=bool)),
        "shuffled": whole[::-1],
        "unindexed": whole.reset_index(),
        "xarray": xr.DataArray(whole, dims=("a", "b")),
    }[form]
    result = reloaded(given.pca.fit(2, n_obs=305), tmp_path)
    close(result.eigenvalues, want["eigenvalues"][:2])
    close(result.inference.kmo().overall, want["kmo"])
    close(result.inference.sphericity().statistic, want["sphericity"]["statistic"])
    assert "no rows" in result.inference.north().attrs["assumes"]
    assert result.rotate("oblimin").loadings_table().shape == (8, 3)
    for name in ("scores", "mean", "observations"):
        with pytest.raises(ValueError, match="only their matrix"):
            getattr(result, name)
    for call in (result.reconstruct, lambda: result.transform(given)):
        with pytest.raises(ValueError, match="only their matrix"):
            call()


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"ddof": 0}])
def test_matrices_by_group_agree_with_their_rows(banknotes, options, tmp_path):
    rows = banknotes[20:].groupby("status")
    given, n_obs = rows.cov(ddof=options.get("ddof", 1)).groupby(level=0), rows.size()[::-1]
    found = given.pca.hierarchy(n_obs=n_obs, **options)
    close(found, rows.pca.hierarchy(method="normal", **options), rtol=1e-6)
    for name, extra in [("fit", {}), ("fit_common", {}), ("fit_common", {"method": "stepwise"})]:
        result = reloaded(getattr(given.pca, name)(2, n_obs=n_obs, **options, **extra), tmp_path)
        want = getattr(rows.pca, name)(2, **options, **extra)
        close(result.loadings, want.loadings, atol=1e-7)
        close(result.n_obs, want.n_obs)
    assert given.pca.fit(2, n_obs=n_obs)["genuine"].rank == 6


def test_large_singular_and_indefinite_matrices(rng):
    data = table(rng, 50, 900)
    close(data.cov().pca.fit(3, n_obs=50).loadings, by_svd(data, 3).vectors)
    bad = pd.DataFrame([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
    with pytest.warns(UserWarning, match="negative eigenvalue"):
        close(bad.pca.fit(n_obs=40).eigenvalues, np.linalg.eigvalsh(bad)[::-1])


@pytest.mark.parametrize(
    ("values", "n_obs", "message"),
    [
        ([[1, 0.5], [0.4, 1]], 9, "not symmetric in 'a', 'b'"),
        ([[1, 1.2], [1.2, 1]], 9, "beyond 1"),
        ([[-1, 0], [0, 1]], 9, "negative variance for 'a'"),
        ([[1, None], [None, 1]], 9, "no entry"),
        ([[1, 0.5], [0.5, 1]], 2.5, "whole number"),
        ([[1, 0.5], [0.5, 1]], None, "n_obs="),
    ],
)
def test_a_bad_matrix_names_its_fault(values, n_obs, message):
    with pytest.raises(ValueError, match=message):
        pd.DataFrame(values, [*"ab"], [*"ab"], float).pca.fit(n_obs=n_obs)


@pytest.mark.parametrize("kind", ["str", "category", "object", "xarray"])
def test_mixed_data_matches_factominer(kind, tmp_path):
    data, want = datasets.penguins(), expected("penguins_mixed")
    data = data[want["association"].index]
    texts = dict.fromkeys(["species", "island", "sex"], "str" if kind == "xarray" else kind)
    given = data.astype(texts).assign(tag=[f"N{i}" for i in range(344)])
    given = given.to_xarray() if kind == "xarray" else given
    result = reloaded(given.pca.fit(categorical=True, ddof=0), tmp_path)
    assert (result.n_obs, result.n_components, result.excluded["tag"]) == (333, 9, "identifier")
    close(result.eigenvalues[:4], want["eigenvalues"])
    scores = pd.DataFrame(np.asarray(result.transform(given))).dropna()
    close_up_to_sign(scores.iloc[:8, :4], want["first_scores"])
    back = result.reconstruct()
    back = back.to_dataframe() if kind == "xarray" else back
    assert back.dropna().astype(str).species.equals(data.dropna().astype(str).species)
    close(back.dropna().body_mass_g, data.dropna().body_mass_g)
    with pytest.raises(ValueError, match="'sex' has the level 'unknown'"):
        result.transform(
            given.assign(sex=given.sex.where(False, "unknown") if kind == "xarray" else "unknown")
        )


def mixed(rng, n=300):
    data = table(rng, n, 4, noise=0.5)
    return data[["x0", "x1"]].assign(a=pd.qcut(data.x2, 3, [*"lmh"]), b=data.x3 > data.x3.median())


def test_levels_follow_their_definition_with_weights_gaps_and_groups(rng):
    data, weights = mixed(rng), pd.Series(rng.uniform(1, 3, 300))
    data = data.assign(b=data.b.astype(object).mask(data.index < 9))
    spread = pd.get_dummies(data, columns=["a", "b"], dtype=float)[9:]
    shares = np.average(spread, 0, weights[9:])
    want = by_svd(
        spread, 2, True, weights=weights[9:], variable_weights=np.r_[1, 1, 1 - shares[2:]]
    )
    result = data.pca.fit(2, categorical=True, weights=weights)
    close(result.scores[9:], want.scores)
    assert result.loadings.index.tolist()[1:3] == [("x1", ""), ("a", "l")]
    grouped = data.groupby(data.index % 2).pca.fit(2, categorical=True)
    close_up_to_sign(grouped[1].scores, data[1::2].pca.fit(2, categorical=True).scores)
    filled = data.pca.fit(2, categorical=True, missing="impute").reconstruct()
    assert filled.notna().all(axis=None)
    assert filled.a.dtype == data.a.dtype


def test_intervals_of_mixed_data_agree_with_the_bootstrap(rng):
    inference = mixed(rng, 1500).pca.fit(2, categorical=True).inference
    drawn = inference.eigenvalue_intervals(method="bootstrap", rng=0)
    close(inference.eigenvalue_intervals().eval("high - low"), drawn.eval("high - low"), rtol=0.15)


def sparse_frame(rng, n, p):
    values = sparse.random_array((n, p), density=0.03, rng=rng) * rng.uniform(1, 3, p)
    return pd.DataFrame.sparse.from_spmatrix(values)


@pytest.mark.parametrize("shape", [(500, 40), (900, 700), (150, 400)])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
def test_sparse_columns_give_the_dense_answer(rng, shape, options):
    data = sparse_frame(rng, *shape)
    data[0] = (
        pd.arrays.SparseArray(1e9 + rng.normal(size=shape[0]), fill_value=0.0)
        if "center" not in options
        else data[0]
    )
    data[1] = data[1] + 5
    data = data.assign(dense=rng.normal(size=shape[0]), name="a")
    dense, weights = (
        data.drop(columns="name").astype(pd.SparseDtype(float, 0)).sparse.to_dense(),
        rng.integers(0, 3, shape[0]),
    )
    for extra in ({}, {"weights": weights}, {"frequencies": weights}):
        result, want = (each.pca.fit(4, **options, **extra) for each in (data, dense))
        close(result.eigenvalues, want.eigenvalues)
        close(result.scores, want.scores, atol=1e-5)
    close(result.transform(data[:9]), want.scores[:9], atol=1e-5)
    close(result.residuals(), want.residuals(), atol=1e-5)
    groups = np.arange(shape[0]) % 2
    close(*(each.groupby(groups).pca.fit(2, **options).eigenvalues for each in (data, dense)), 1e-7)


def test_sparse_gaps_and_tied_eigenvalues(rng):
    dummies = pd.get_dummies(
        np.repeat(np.arange(300), [9] * 6 + [2] * 294), sparse=True, dtype=float
    )
    close(dummies.pca.fit(5).eigenvalues, by_svd(dummies.sparse.to_dense(), 5).values)
    part = sparse.random_array((300, 100), density=0.1, rng=rng) * 0.8 ** np.arange(100)
    copies = sparse.block_diag([part] * 6)
    found = pd.DataFrame.sparse.from_spmatrix(copies).pca.fit(6)
    close(found.eigenvalues, by_svd(copies.toarray(), 6).values)
    gappy = punched(rng, table(rng, 200, 5), 0.02)
    for fill in (0.0, np.nan):
        close(gappy.astype(pd.SparseDtype(float, fill)).pca.fit(2).scores, by_svd(gappy, 2).scores)


def test_sparse_columns_are_never_made_dense(rng):
    data = sparse_frame(rng, 60_000, 2000)
    data.iloc[:300, :300].pca.fit(2)
    tracemalloc.start()
    data.pca.fit(2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.memory_usage().sum()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"standardize": True, "missing": "pairwise"},
        {"robust": True},
        {"variable_weights": "pareto"},
    ],
)
def test_frequencies_equal_the_expanded_table(rng, options):
    data = punched(rng, table(rng, 120, 6, noise=0.4), 0.01).assign(n=rng.integers(0, 5, 120))
    expanded = data.loc[data.index.repeat(data.n)].drop(columns="n").reset_index(drop=True)
    result, want = data.pca.fit(2, frequencies="n", **options), expanded.pca.fit(2, **options)
    assert result.n_obs == want.n_obs
    close(answers(result), answers(want, serial=False), rtol=1e-6)
    close(*(each.diagnose(data).outliers().astype(float) for each in (result, want)))
    close(dd.from_pandas(data, 3).pca.fit(2, frequencies="n", **options).loadings, want.loadings)
    if not options:
        draws = {"method": "bootstrap", "n_resamples": 20, "rng": 0}
        close(*(each.inference.eigenvalue_intervals(**draws) for each in (result, want)))
        found = data.groupby(data.x0 > data.x0.mean()).pca.hierarchy(frequencies="n")
        close(found, expanded.groupby(expanded.x0 > data.x0.mean()).pca.hierarchy(), rtol=1e-6)


@pytest.mark.parametrize("k", [2, None])
def test_frequencies_of_wide_data(rng, k):
    data, counts = table(rng, 12, 90), rng.integers(1, 4, 12)
    want = data.loc[data.index.repeat(counts)].pca.fit(k)
    close(data.pca.fit(k, frequencies=counts).eigenvalues, want.eigenvalues)


def test_uncentred_fits_match_prcomp():
    data, want = reference_table("usarrests"), expected("usarrests_uncentred")
    data = data[want["loadings"].index]
    close_up_to_sign(data.pca.fit(center=False).loadings, want["loadings"])
    close(data.pca.fit(center=False, standardize=True).eigenvalues, want["scaled_eigenvalues"])


@pytest.mark.parametrize("shape", [(60, 5), (12, 90), (300, 400)])
@pytest.mark.parametrize("option", ["center", "pareto"])
def test_uncentred_and_pareto_fits_on_every_route(rng, shape, option):
    data, weights = table(rng, *shape), rng.uniform(1, 2, shape[0])
    data.iloc[3, 1] = np.nan
    options = {"center": False} if option == "center" else {"variable_weights": "pareto"}
    rows, w = data.dropna().to_numpy(), np.delete(weights, 3)
    if option == "center":
        want = np.linalg.svdvals(rows * np.sqrt(w)[:, None])[:3] ** 2 / (w.sum() - w @ w / w.sum())
    else:
        want = by_svd(
            rows, 3, weights=w, variable_weights=np.cov(rows.T, aweights=w).diagonal() ** -0.5
        ).values
    lazy = xr.DataArray(data.to_numpy(), dims=("time", "x")).chunk(time=25)
    for each in (data, lazy):
        close(each.pca.fit(3, weights=weights, **options).eigenvalues, want)
    close(
        data.groupby(0 * weights).pca.fit(3, weights=weights, **options).eigenvalues.iloc[0], want
    )
    window = data[4:].rolling(shape[0] - 6).pca.fit(2, **options)
    close(window.eigenvalues.iloc[-1], data[6:].pca.fit(2, **options).eigenvalues, rtol=1e-7)
    lagged = pd.concat({h: data[4:].shift(h) for h in range(2)}, axis=1)
    close(
        data[4:].pca.fit(2, embed=2, **options).eigenvalues,
        lagged.pca.fit(2, **options).eigenvalues,
    )
    close(data[4:].pca.fit(**options).reconstruct(), data[4:], atol=1e-7)


def test_expressions_stand_for_columns(rng):
    data = table(rng, 60, 3).assign(sd=rng.uniform(1, 2, 60))
    want = by_svd(data.drop(columns="sd"), 2, weights=data.sd**-2).values
    for each in (data, data.to_xarray(), dd.from_pandas(data, 2)):
        close(each.pca.fit(2, weights=1 / pd.col("sd") ** 2).eigenvalues, want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frequencies": [1, -1] * 15}, "frequencies are negative in row 1"),
        ({"frequencies": [1, 1.5] * 15}, "fractional"),
        ({"frequencies": [1] * 30, "weights": [1] * 30}, "cannot go together"),
        ({"n_obs": 30}, "square matrix"),
        ({"n_obs": 30, "robust": True}, "no rows"),
        ({"categorical": True, "embed": 2}, "shift"),
        ({"standardize": True, "variable_weights": "pareto"}, "only one"),
    ],
)
def test_what_cannot_be_says_why(rng, options, message):
    with pytest.raises(ValueError, match=message):
        table(rng, 30, 3).pca.fit(**options)


def test_wrong_guesses_get_our_name(rng):
    data, cube = table(rng, 30, 3), field(rng)
    result = data.pca.fit(2)
    for call, ours in [
        (lambda: data.pca.fit(scale=True), "standardize=True"),
        (lambda: data.pca.fit(whiten=True), "standardized_scores"),
        (lambda: cube.pca.fit(n_modes=2), "n_components"),
        (lambda: cube.pca.fit(use_coslat=True), '"coslat"'),
        (lambda: data.pca.fit(rotation="varimax"), r"rotate\(\)"),
        (lambda: result.rotate().loadings, "scaled_loadings"),
        (lambda: result.rotate().scores, "standardized_scores"),
        (lambda: result.components_, r"loadings\.T"),
        (lambda: data.groupby(data.index % 2).pca.fit_common(categorical=True), "full rank"),
        (lambda: data.pca(), r"\.pca\.fit\(\)"),
        (lambda: cube.weighted(cube.lat).pca, "variable_weights="),
        (lambda: xr.DataTree().pca, "to_dataset"),
        (lambda: pca_accessor.fit(pytest.importorskip("polars").from_pandas(data)), "to_pandas"),
    ]:
        with pytest.raises((TypeError, AttributeError), match=ours):
            call()


def test_levels_as_people_type_them(rng):
    clean = mixed(rng).assign(a=rng.choice(["café", "tea room"], 300))
    typed = clean.assign(
        a=clean.a.where(
            clean.index > 50, clean.a.map({"café": "cafe\u0301 ", "tea room": " tea  room"})
        )
    )
    result = typed.pca.fit(2, categorical=True)
    close(result.scores, clean.pca.fit(2, categorical=True).scores)
    close(result.transform(typed), result.scores)
    cased = clean.assign(a=clean.a.where(clean.index > 9, "Café"))
    with pytest.raises(ValueError, match="'Café' and 'café'"):
        cased.pca.fit(categorical=True)
    assert len(cased.astype({"a": "category"}).pca.fit(categorical=True).loadings.loc["a"]) == 3


def test_tables_as_journals_and_agencies_print_them(rng):
    names = ["1. Age", "2. Pay", "3. Joy"]
    printed = pd.DataFrame([[1, None, None], [0.4, 1, None], [0.1, 0.3, 1]], names, [*"123"], float)
    for given in (printed, printed.reset_index()):
        assert given.pca.fit(n_obs=50).loadings.index.tolist() == names
    with pytest.raises(ValueError, match="beyond 1"):
        pd.DataFrame([[1, 5], [5, 4.0]]).pca.fit(n_obs=50)
    data = table(rng, 20, 4).abs()
    data.loc["Total"], data.loc["Source: a survey"] = data.sum(), np.nan
    with pytest.raises(ValueError, match=r"'Total'.*iloc\[:-2\]"):
        data.pca.fit()
    counted = pd.DataFrame({"hair": [*"abcde"], "x": [1, 4, 2, 7, 3.0], "n": [30, 20, 40, 10, 25]})
    close(counted.pca.fit(4, categorical=True, frequencies="n").eigenvalues, [2, 1, 1, 1])
