"""Common principal components."""

import numpy as np
import pandas as pd
import pytest

from pca_accessor.models.cpc import likelihood as common
from pca_accessor.models.cpc import stepwise
from tests.support import close, close_up_to_sign, table

VARIANCES = np.array([[9, 4, 1, 0.3], [6, 2, 2.5, 0.1], [12, 3, 0.5, 0.8]])
BASIS = np.linalg.qr(np.random.default_rng(1).normal(size=(4, 4)))[0]


def sample(rng, sizes, turns=(0, 0, 0)):
    parts = []
    for n, variances, angle in zip(sizes, VARIANCES, turns, strict=True):
        turn = np.eye(4)
        turn[2:, 2:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        parts.append(rng.normal(size=(n, 4)) * np.sqrt(variances) @ (BASIS @ turn).T + n)
    return pd.DataFrame(np.vstack(parts)).groupby(np.repeat(["a", "b", "c"], sizes))


def test_unequal_groups_are_weighted_by_their_degrees_of_freedom(rng):
    grouped = sample(rng, [12, 60, 400], (0, 0.5, 1))
    result = grouped.pca.fit_common()
    basis = result.loadings.to_numpy()
    gradient, statistic = 0, 0
    for label, rows in grouped:
        inner = basis.T @ rows.cov().to_numpy() @ basis
        variances = np.diag(inner)
        gradient += (len(rows) - 1) * inner * np.subtract.outer(1 / variances, 1 / variances)
        statistic += (len(rows) - 1) * np.log(variances.prod() / np.linalg.det(inner))
        close(result.eigenvalues.loc[label], variances)
        close(result.scores.loc[rows.index].var(), variances)
        close(result.score_correlations.loc[label], result.scores.loc[rows.index].corr())
        close(result.covariances.loc[label], basis * variances @ basis.T)
    close(gradient / 469, 0, atol=1e-7)
    close(result.test().statistic, statistic)
    assert "share all" in repr(result.test())


@pytest.mark.parametrize(("n_common", "turns"), [(None, (0, 0, 0)), (2, (0, 0.6, 1.2))])
def test_the_level_and_the_standard_errors(rng, n_common, turns):
    fits = [
        sample(rng, [150, 300, 500], turns).pca.fit_common(2, n_common=n_common) for _ in range(500)
    ]
    assert 0.015 < np.mean([fit.test().pvalue < 0.05 for fit in fits]) < 0.1
    loadings = [f.loadings * np.sign((f.loadings * BASIS[:, :2]).sum()) for f in fits]
    errors = np.mean([fit.loading_standard_errors() for fit in fits], axis=0)
    close(np.std(loadings, axis=0), errors, rtol=0.17)
    errors = np.mean([fit.eigenvalue_standard_errors() for fit in fits], axis=0)
    close(np.std([fit.eigenvalues for fit in fits], axis=0), errors, rtol=0.17)


def test_the_partial_model(rng):
    grouped = sample(rng, [300] * 3, (0, 0.6, 1.2))
    result = grouped.pca.fit_common(n_common=2)
    close_up_to_sign(result.loadings, BASIS[:, :2], atol=0.15)
    statistic = 0
    for label, rows in grouped:
        basis = np.hstack([result.loadings, result.specific_loadings.loc[label]])
        close(basis.T @ basis, np.eye(4))
        specific = basis[:, 2:].T @ rows.cov().to_numpy() @ basis[:, 2:]
        close(specific, np.diag(result.specific_eigenvalues.loc[label]))
        fitted = np.linalg.det(result.covariances.loc[label])
        statistic += 299 * np.log(fitted / np.linalg.det(rows.cov()))
    close(result.test().statistic, statistic)
    assert grouped.pca.hierarchy().bic.idxmin() == "CPC(2)"
    with pytest.raises(ValueError, match="n_common"):
        _ = grouped.pca.fit_common().specific_loadings


@pytest.mark.parametrize("p", [1, 2, 8, 14])
def test_the_hierarchy_is_nested(rng, p):
    data = pd.concat([table(rng, 60, p, noise=0.5) for _ in range(3)], keys=range(3))
    found = data.groupby(level=0).pca.hierarchy(method="normal")
    middle = [f"CPC({q})" for q in range(p - 2, 0, -1)]
    assert list(found.index) == ["equal", "proportional", "CPC", *middle, "unrelated"]
    assert (found.statistic.diff().dropna() <= 1e-7).all()
    close(found.bic - found.statistic, (found.aic - found.statistic) / 2 * np.log(177))
    close(found, data.groupby(level=0).pca.hierarchy(method="normal", ddof=0))


@pytest.mark.parametrize("method", ["ml", "stepwise"])
def test_standardizing_uses_pooled_deviations(rng, method):
    grouped = sample(rng, [20, 40, 90])
    pooled = np.sqrt(grouped.var().mul(grouped.size() - 1, axis=0).sum() / 147)
    want = (grouped.obj / pooled).groupby(grouped.keys).pca.fit_common(method=method)
    result = grouped.pca.fit_common(standardize=True, method=method)
    close(result.scores, want.scores, atol=1e-6)
    close(
        grouped.pca.fit_common(ddof=0).eigenvalues.iloc[0],
        grouped.pca.fit_common().eigenvalues.iloc[0] * 19 / 20,
    )


@pytest.mark.parametrize("shape", [(90, 1500), (600, 30)])
def test_stepwise_equals_the_published_iteration(rng, shape):
    data, key = table(rng, *shape), rng.choice(3, shape[0], p=[0.2, 0.3, 0.5])
    data[key == 0] *= rng.uniform(0.5, 2, shape[1])
    result = data.groupby(key).pca.fit_common(3, method="stepwise")
    parts = [(rows - rows.mean()).to_numpy() for _, rows in data.groupby(key)]
    found = np.zeros((shape[1], 0))
    for vector in np.linalg.svd(np.vstack(parts), full_matrices=False)[2][:3]:
        for _ in range(400):
            vector = sum((len(x) - 1) * (x @ vector @ x) / np.sum((x @ vector) ** 2) for x in parts)
            vector -= found @ (vector @ found)
            vector /= np.linalg.norm(vector)
        found = np.column_stack([found, vector])
    close_up_to_sign(result.loadings, found, atol=1e-7)
    close(result.scores.groupby(key).var(), result.eigenvalues)
    for member in (result.test, result.loading_standard_errors, result.eigenvalue_standard_errors):
        with pytest.raises(ValueError, match="stepwise"):
            member()


def test_singular_and_single_groups(rng):
    grouped = sample(rng, [3, 30, 30])
    for call in (grouped.pca.fit_common, grouped.pca.hierarchy):
        with pytest.raises(ValueError, match="group 'a' is singular.*stepwise"):
            call()
    assert grouped.pca.fit_common(method="stepwise").scores.notna().all(axis=None)
    grouped = sample(rng, [30] * 3)
    data = grouped.obj.copy()
    data.loc[30:59, 3] = data[0] + data[1]
    with pytest.raises(ValueError, match="group 'b' is singular"):
        data.groupby(grouped.keys).pca.fit_common()
    with pytest.raises(ValueError, match="at least two groups"):
        data.groupby(np.zeros(90)).pca.fit_common()
    with pytest.raises(ValueError, match="fewer than two complete rows in the group 'a'"):
        sample(rng, [1, 30, 30]).pca.fit_common(method="stepwise")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": "pairwise"}, "no likelihood"),
        ({"missing": "impute"}, "no likelihood"),
        ({"method": "fg"}, "one of 'ml', 'stepwise'"),
        ({"n_common": 5}, "from 1 to 4"),
        ({"n_common": 2, "n_components": 3}, "from 1 to 2"),
        ({"n_common": 2, "method": "stepwise"}, "needs method='ml'"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises(ValueError, match=message):
        sample(rng, [30] * 3).pca.fit_common(**options)


@pytest.mark.parametrize(("module", "method"), [(common, "ml"), (stepwise, "stepwise")])
def test_a_failure_to_converge_is_an_error(rng, monkeypatch, module, method):
    monkeypatch.setattr(module, "MAX_STEPS", 1)
    with pytest.raises(ValueError, match="did not converge"):
        sample(rng, [30] * 3).pca.fit_common(method=method)
