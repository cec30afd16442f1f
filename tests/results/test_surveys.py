"""Rotated results, the table for a paper, and the denoised covariance matrix."""

import numpy as np
import pytest

from tests.support import by_svd, close, expected, field, reference_table, table

METHODS = ["varimax", "quartimax", "oblimin", "promax"]


@pytest.mark.parametrize("method", ["oblimin", "quartimax"])
@pytest.mark.parametrize("normalize", [True, False])
def test_rotations_match_gparotation(method, normalize):
    want = expected("protein_rotation")[f"{method}_{'kaiser' if normalize else 'raw'}"]["pattern"]
    result = reference_table("protein")[want.index].pca.fit(3, standardize=True)
    close(result.rotate(method, normalize).scaled_loadings, want, atol=2e-6)


@pytest.mark.parametrize("method", METHODS)
def test_members_of_a_rotated_result_follow_their_definitions(rng, method):
    data = table(rng, 80, 7, noise=0.5)
    plain = data.pca.fit(3, standardize=True)
    result = plain.rotate(method).orient({"RC2": "x1"})
    scores, unit = result.standardized_scores, (data - data.mean()) / data.std()
    close(result.structure, unit.T @ scores / 79)
    close(unit @ result.score_coefficients, scores)
    for found in (result.variables.correlations, result.correlate(data)):
        close(found, result.structure)
    close(result.regress(unit).coefficients, result.structure)
    close(result.variables.patterns, np.linalg.lstsq(scores, data - data.mean())[0].T)
    close(result.variables.communalities, plain.variables.communalities)
    for found in (result.reconstruct(), result.inverse_transform(scores)):
        close(found, plain.reconstruct())
    close(
        result.reconstruct("RC1") - data.mean(), np.outer(scores.RC1, result.variables.patterns.RC1)
    )
    close(result.covariance(), plain.covariance())


def test_the_table_is_sorted_and_blanked(rng):
    result = table(rng, 80, 9, noise=0.5).assign(same=1.0).pca.fit(3, standardize=True).rotate()
    found, sizes = result.loadings_table(0.4), result.scaled_loadings.dropna().abs()
    keys = [(sizes.loc[name].idxmax(), -sizes.loc[name].max()) for name in found.index]
    assert keys == sorted(keys)
    close(found.iloc[:, :3], result.scaled_loadings.where(sizes >= 0.4).loc[found.index])
    close(found.communality, (sizes**2).sum(axis=1)[found.index])


def test_covariance_keeps_the_components_and_the_variances(rng):
    data = table(rng, 80, 5, noise=0.5)
    close(data.pca.fit().covariance(), data.cov())
    svd, deviations = by_svd(data, 2, standardize=True), data.std().to_numpy()
    want = (svd.vectors * svd.values) @ svd.vectors.T
    np.fill_diagonal(want, 1)
    want *= np.outer(deviations, deviations)
    close(data.pca.fit(2, standardize=True).covariance(), want)
    close(data.groupby([0] * 80).pca.fit(2, standardize=True).covariance().loc[0], want)
    moving = data.rolling(80).pca.fit(2, standardize=True)
    close(moving.covariance().loc[79], want)
    assert moving.covariance().loc[78].isna().all(axis=None)
    assert moving.n_components == 2
    assert field(rng).pca.fit(2).covariance().shape == (20, 20)
