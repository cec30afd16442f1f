"""Seeded simulations of each interval and test, and where each does not apply."""

import numpy as np
import pandas as pd
import pytest

from tests.support import A, close, field, punched, table

ROOT = np.array([[2, 1.2, 0.8, 0.3], [0, 1.5, -0.4, 0.6], [0, 0, 0.8, 0.2], [0, 0, 0, 0.4]])
SIGMA = ROOT.T @ ROOT


def normal(rng, n=300):
    return pd.DataFrame(rng.normal(size=(n, 4)) @ ROOT)


def covered(tables, truth):
    return np.mean([(t.low <= truth) & (truth <= t.high) for t in tables], axis=0)


@pytest.mark.parametrize(
    "case", ["covariance", "correlation", "weighted correlation", "row weights"]
)
def test_intervals_cover(rng, case):
    standardize = "correlation" in case
    weights = np.array([3, 1, 0.5, 2]) if case == "weighted correlation" else np.ones(4)
    scale = np.sqrt(weights / (np.diag(SIGMA) if standardize else 1))
    truth = np.linalg.eigvalsh(SIGMA * np.outer(scale, scale))[::-1]
    options = {"standardize": standardize, "variable_weights": pd.Series(weights)}
    if case == "row weights":
        options["weights"] = pd.Series(rng.exponential(size=300))
    fits = [normal(rng).pca.fit(2, **options).inference for _ in range(400)]
    share = truth.cumsum() / truth.sum()
    close(covered([f.eigenvalue_intervals() for f in fits], truth[:2]), 0.95, atol=0.035)
    close(covered([f.proportion_intervals() for f in fits], share[:2]), 0.95, atol=0.035)
    close(np.mean([f.proportion_test(3, share[2]).pvalue < 0.05 for f in fits]), 0.05, atol=0.035)


def test_loading_errors_and_covariances(rng):
    fits = [normal(rng, 1000).pca.fit(2) for _ in range(600)]
    reference = fits[0].loadings
    vectors = np.array([f.loadings * np.sign((f.loadings * reference).sum()) for f in fits])
    inference = normal(rng, 1000).pca.fit(2).inference
    close(vectors.std(axis=0), inference.loading_standard_errors(), rtol=0.25)
    seen = np.cov(vectors[:, :, 0].T, vectors[:, :, 1].T)
    for names, block in ((("PC1", "PC1"), seen[:4, :4]), (("PC1", "PC2"), seen[:4, 4:])):
        close(fits[0].inference.loading_covariance(*names), block, atol=0.25 * abs(block).max())


def test_tests_hold_their_level(rng):
    pvalues = []
    for _ in range(500):
        inference = pd.DataFrame(rng.normal(size=(80, 4)) * [5, 1, 1, 1]).pca.fit(1).inference
        tables = inference.bartlett(), inference.bartlett(small_sample=True)
        pvalues.append([inference.sphericity().pvalue, *(t.pvalue[1] for t in tables)])
    close(np.mean(np.less(pvalues, 0.05), axis=0), 0.05, atol=0.03)


def test_heavy_tails_warn_and_the_bootstrap_covers(rng):
    def heavy(n):
        return normal(rng, n) / np.sqrt(rng.chisquare(5, (n, 1)) / 3)

    with pytest.warns(UserWarning, match="heavier tails.*sandwich"):
        heavy(1000).pca.fit(2).inference.eigenvalue_intervals(method="normal")
    options = {"method": "bootstrap", "n_resamples": 200, "rng": rng}
    tables = [heavy(400).pca.fit(2).inference.eigenvalue_intervals(**options) for _ in range(120)]
    assert (covered(tables, np.linalg.eigvalsh(SIGMA)[:1:-1]) > 0.85).all()


def test_the_bootstrap_agrees_with_normal_theory_and_repeats(rng):
    data = normal(rng, 3000)
    data.iloc[::7, 0] = np.nan
    inference = data.pca.fit(2).inference
    for method in (inference.eigenvalue_intervals, inference.proportion_intervals):
        width = method(method="bootstrap", rng=1).eval("high - low")
        close(width, method().eval("high - low"), rtol=0.15)
    errors = inference.loading_standard_errors(method="bootstrap", rng=1)
    close(errors, inference.loading_standard_errors(), rtol=0.15)
    assert errors.equals(inference.loading_standard_errors(method="bootstrap", rng=1))


def test_blocks_allow_for_autocorrelation(rng):
    inference = normal(rng, 2000).ewm(alpha=0.1).mean().pca.fit(1).inference
    single, blocks = (
        inference.eigenvalue_intervals(method="bootstrap", n_resamples=300, block=b, rng=0).eval(
            "high - low"
        )
        for b in (None, 80)
    )
    assert 2 < blocks.item() / single.item() < 4.5


def test_a_long_bootstrap_shows_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr("pca_accessor.matrix.threads.PROGRESS_DELAY", 0)
    normal(rng).pca.fit(1).inference.eigenvalue_intervals(method="bootstrap", n_resamples=9)
    assert "Bootstrap" in capsys.readouterr().err


@pytest.mark.parametrize("missing", ["pairwise", "impute"])
def test_gaps(rng, missing):
    data = punched(rng, normal(rng, 100), 0.05)
    inference = data.pca.fit(2, missing=missing).inference
    found = inference.eigenvalue_intervals(method="bootstrap", n_resamples=20, rng=0)
    assert ((found.low < found.estimate) & (found.estimate < found.high)).all()
    if missing == "impute":
        with pytest.raises(ValueError, match="imputed"):
            inference.north(method="normal")
    else:
        smallest = (data.notna().T.astype(int) @ data.notna()).min(axis=None)
        close(inference.north(method="normal").error, found.estimate * np.sqrt(2 / smallest))


@pytest.mark.parametrize("shape", [(200, 6), (30, 300)])
@pytest.mark.parametrize("standardize", [False, True])
def test_few_kept_components_change_nothing(rng, shape, standardize):
    data = table(rng, *shape)
    few, every = (data.pca.fit(k, standardize=standardize).inference for k in (2, None))
    for name in ("eigenvalue_intervals", "proportion_intervals", "north"):
        close(getattr(few, name)(), getattr(every, name)()[:2])
    assert few.suggest_components().equals(every.suggest_components())


@pytest.mark.parametrize("shape", [(300, 12), (60, 400)])
def test_the_rules_find_a_planted_number(rng, shape):
    signal = rng.normal(size=(shape[0], 3)) @ np.linalg.qr(rng.normal(size=(shape[1], 3)))[0].T
    data = pd.DataFrame(signal * 2 * shape[1] ** 0.5 + rng.normal(size=shape))
    found = data.pca.fit(1).inference.suggest_components()
    assert (found[["broken_stick", "parallel_analysis", "90%_variance"]] == 3).all()
    assert found.get("bartlett") == (3 if shape[0] > shape[1] else None)


def test_north_needs_both_gaps(rng):
    data = pd.DataFrame(np.linalg.qr(rng.normal(size=(200, 4)))[0] * np.sqrt([10, 5, 4.9, 1]))
    assert data.pca.fit(2).inference.north().separated.tolist() == [True, False]


def test_tied_and_zero_eigenvalues_have_no_loading_errors():
    data = pd.DataFrame(np.vstack([np.eye(4), -np.eye(4)] * 2) * [3, 1, 1, 0])
    result = data.pca.fit()
    assert result.inference.loading_standard_errors().notna().all().tolist() == [
        True,
        False,
        False,
        False,
    ]
    assert "PC2, PC3, PC4 are not unique" in " ".join(repr(result).split())


def test_xarray_gives_the_same_tables(rng):
    data = field(rng, 100, lat=(0.0, 5), lon=(1.0, 2, 3))
    want, found = (
        pd.DataFrame(data.values.reshape(100, 6)).pca.fit(2).inference,
        data.pca.fit(2).inference,
    )
    close(found.bartlett(), want.bartlett())
    close(found.kmo().per_variable.values.ravel(), want.kmo().per_variable)
    close(found.loading_standard_errors().values.reshape(2, 6).T, want.loading_standard_errors())
    close(found.loading_covariance("PC1", "PC2"), want.loading_covariance("PC1", "PC2"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: A.pca.fit(standardize=True).inference.bartlett(), "sphericity"),
        (
            lambda: A.pca.fit(standardize=True).inference.loading_standard_errors(method="normal"),
            "sandwich",
        ),
        (lambda: A.pca.fit().inference.north(method="normal", serial=True), "independent rows"),
        (lambda: A.pca.fit().inference.north(method="bootstrap"), "one of"),
        (lambda: A.assign(c=A.a).pca.fit().inference.bartlett(), "full rank"),
        (lambda: A.assign(c=A.a).pca.fit().inference.kmo(), "full rank"),
        (lambda: A.T.pca.fit().inference.sphericity(), "full rank"),
        (lambda: A[["a"]].pca.fit().inference.sphericity(), "two variables"),
        (lambda: A.pca.fit().inference.eigenvalue_intervals(95), "between 0 and 1"),
        (lambda: A.pca.fit().inference.eigenvalue_intervals(block=2), "bootstrap"),
        (lambda: A.pca.fit().inference.proportion_test(2, 0.5), "from 1 to 1"),
        (lambda: A.pca.fit().observations.outliers(5), "between 0 and 1"),
        (lambda: A.assign(c=A.a).pca.fit().rotate(), r"keep\(2\)"),
        (lambda: A.pca.fit().rotate("equamax"), "one of"),
    ],
)
def test_what_does_not_apply_says_why(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_bootstrap_allows_for_the_bias_of_leading_eigenvalues(rng):
    truth = np.r_[8, 4, 2.5, np.ones(27)]
    options = {"method": "bootstrap", "n_resamples": 99, "rng": rng}
    fits = [pd.DataFrame(rng.normal(size=(200, 30)) * truth**0.5).pca.fit(3) for _ in range(80)]
    tables = [fit.inference.proportion_intervals(**options) for fit in fits]
    assert (covered(tables, truth[:3].cumsum() / truth.sum()) > 0.85).all()


def test_bartlett_leaves_out_weightless_variables(rng):
    data = normal(rng)
    weighted = data.pca.fit(variable_weights={0: 1, 1: 1, 2: 0, 3: 1})
    close(weighted.inference.bartlett(), data[[0, 1, 3]].pca.fit().inference.bartlett())


def test_bootstrap_bounds_of_cumulative_shares_rise(rng):
    inference = pd.DataFrame(rng.normal(size=(20, 90))).pca.fit(12).inference
    found = inference.proportion_intervals(method="bootstrap", n_resamples=99, rng=0)
    assert found.low.is_monotonic_increasing
    assert (found.low < 0.5).all()
