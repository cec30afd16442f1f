"""Rotated components."""

import numpy as np
import pytest

from tests.support import B, close, table


@pytest.mark.parametrize("method", ["varimax", "promax"])
def test_rotation_keeps_the_model(rng, method):
    data = table(rng, 200, 9, decay=0.9)
    result = data.pca.fit(5, standardize=True)
    rotated = result.rotate(method).orient({"RC2": "x3"})
    scores, loadings = rotated.standardized_scores, rotated.scaled_loadings
    close(scores @ loadings.T, result.scores @ result.loadings.T)
    close(scores.cov(), rotated.component_correlations)
    close(rotated.transform(data), scores)
    close(rotated.explained_variance_ratio.sum(), result.explained_variance_ratio.sum())
    assert rotated.explained_variance_ratio.is_monotonic_decreasing
    if method == "varimax":
        rows = loadings.to_numpy() / np.linalg.norm(loadings, axis=1, keepdims=True)
        gradient = rows.T @ (rows**3 - rows * (rows**2).mean(axis=0))
        close(gradient, gradient.T)


def test_varimax_leaves_a_symmetric_start():
    loadings = B.pca.fit(standardize=True).rotate().scaled_loadings
    close(np.sort(loadings, axis=None), np.sqrt([0.2, 0.2, 0.8, 0.8]))


def test_a_degenerate_promax_is_refused(penguins):
    with pytest.raises(ValueError, match="standardize=True"):
        penguins.pca.fit(2).rotate("promax")
