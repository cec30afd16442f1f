"""Values from R, FactoMineR, psych, eofs, NAG and printed tables."""

import numpy as np
import pytest

from tests.support import close, expected, reference_table, sst, yields

CASES = [
    *(f"airquality_listwise_{m}" for m in ("covariance", "correlation")),
    *(f"{d}_{m}" for d in ("penguins", "usarrests") for m in ("covariance", "correlation")),
    "banknotes_covariance",
    "protein_correlation",
    "us_treasury_levels",
    "us_treasury_changes",
]


def rows_like(table, wanted):
    return table.set_axis(table.index.astype(str)).loc[wanted.index.astype(str)]


@pytest.mark.parametrize("case", CASES)
def test_listwise_fits_match_r(case):
    want = expected(case)
    data = reference_table("us_treasury_yields" if "treasury" in case else case.split("_")[0])
    data = data.diff().iloc[1:] if "changes" in case else data
    result = data[want["mean"].index].pca.fit(standardize="correlation" in case)
    assert result.n_obs == want["n_used"]
    close(result.mean, want["mean"])
    close(result.eigenvalues, want["eigenvalues"])
    close(result.explained_variance_ratio, want["proportion"])
    close(result.loadings, want["eigenvectors"])
    close(rows_like(result.scores, want["scores"]), want["scores"], atol=1e-8)
    close(result.variables.correlations, want["variable_component_correlations"])
    distances = result.keep(1).observations.mahalanobis
    close(rows_like(distances, want["mahalanobis"]), want["mahalanobis"])


@pytest.mark.parametrize("matrix", ["covariance", "correlation"])
def test_pairwise_fits_match_r(airquality, matrix):
    want = expected(f"airquality_pairwise_{matrix}")
    result = airquality.pca.fit(missing="pairwise", standardize=matrix == "correlation")
    close(result.eigenvalues, want["eigenvalues"])
    close(result.loadings, want["eigenvectors"])
    close(result.scores.iloc[:12], want["scores"])
    close(result.scores.var(), want["score_variances"])


def test_bank_note_slides(banknotes):
    want = expected("banknotes_slides")
    result = banknotes.pca.fit(ddof=0)
    close(result.mean, want["slide18_mean"])
    close(result.eigenvalues, want["slide18_26_eigenvalues"])
    vectors = want["slide19_eigenvectors"]
    close(result.loadings, vectors * np.sign(vectors.sum()))
    close(result.summary().proportion, want["slide26_proportion"])
    close(result.summary().cumulative, want["slide26_cumulative"])
    close(abs(result.variables.correlations), abs(want["slide29_correlations"]))
    intervals = result.inference.eigenvalue_intervals(method="normal")[["low", "high"]]
    close(intervals, want["eigenvalue_intervals_exact_quantile"])
    assert intervals.round(3).iloc[0].tolist() == [2.453, 3.633]
    few = result.keep(1).inference
    share = few.proportion_intervals(method="normal").iloc[0]
    close(share[["low", "high"]], want["psi_interval_exact_quantile"])
    assert share.round(3).tolist() == [0.668, 0.615, 0.720]
    test = few.proportion_test(1, 0.75, method="normal")
    close(test.statistic, want["test_psi_equals_0_75"]["z"])
    close(test.pvalue, want["test_psi_equals_0_75"]["p_two_sided"])


def test_bank_notes_rescaled(banknotes):
    want = expected("banknotes_slides")
    banknotes[["length", "height_left", "height_right", "diagonal"]] /= 10
    result = banknotes.pca.fit(ddof=0)
    close(result.eigenvalues, want["slide21_rescaled_eigenvalues"])
    close(result.loadings, want["slide21_rescaled_eigenvectors"])


def test_bartlett_matches_nag():
    table = (
        reference_table("nag_example")
        .pca.fit(1)
        .inference.bartlett(method="normal")
        .drop(columns="scale")
    )
    close(table, expected("nag_bartlett")["exact"]["bartlett"])


def test_bartlett_on_the_bank_notes(banknotes):
    want = expected("banknotes_covariance")["bartlett_equal_eigenvalues"]
    inference = banknotes.pca.fit(2).inference
    close(
        inference.bartlett(method="normal").drop(columns="scale"),
        want[["chi2_origin", "df", "p_origin"]],
        atol=0,
    )
    close(inference.bartlett(small_sample=True).statistic, want.chi2_bartlett_1954)


@pytest.mark.parametrize("k", [2, 7])
def test_french_food_matches_factominer(k):
    want = expected("french_food_normalised")
    result = reference_table("french_food").pca.fit(k, standardize=True, ddof=0)
    close(result.scale, want["scale"])
    for name, table in {
        "row_coordinates": result.scores,
        "row_cos2": result.observations.cos2,
        "row_contributions_percent": 100 * result.observations.contributions,
        "variable_coordinates": result.scaled_loadings,
        "variable_correlations": result.variables.correlations,
        "variable_cos2": result.variables.cos2,
        "variable_contributions_percent": 100 * result.variables.contributions,
    }.items():
        close(table, want[name].iloc[:, :k], atol=1e-8)


def test_usarrests_matches_psych():
    want = expected("usarrests_rotation")
    result = reference_table("usarrests").pca.fit(2, standardize=True)
    close(result.variables.communalities, want["communalities"])
    close(result.rotate().scaled_loadings, want["varimax_kaiser_converged"], atol=1e-7)
    promax = result.rotate("promax")
    close(promax.scaled_loadings, want["promax_pattern"], atol=1e-7)
    close(promax.component_correlations, want["promax_component_correlations"], atol=1e-7)
    kmo, test = result.inference.kmo(), result.inference.sphericity(method="normal")
    close(kmo.overall, want["kmo_overall"])
    close(kmo.per_variable, want["kmo_per_variable"])
    close([test.statistic, test.df, test.pvalue], [*want["bartlett_sphericity"].values()], atol=0)


@pytest.mark.parametrize("chunks", [None, {"time": 17, "latitude": 5}])
def test_sst_matches_eofs(chunks):
    want, data = expected("sst_eof"), sst()
    result = (data.chunk(chunks) if chunks else data).pca.fit(10, variable_weights="coslat")
    close(result.eigenvalues, want["eigenvalues"])
    close(result.explained_variance_ratio, want["variance_fraction"])
    close(result.scores[:, :3], want["scores"], atol=1e-8)
    close(result.inference.north(method="normal").error, want["north_error"])
    close(data.pca.fit(10).eigenvalues, want["unweighted_eigenvalues"])
    for name, maps in (
        ("eofs_at_cells", result.loadings),
        ("correlations_at_cells", result.variables.correlations),
        ("correlations_at_cells", result.correlate(data)),
    ):
        for cell, values in want[name].iterrows():
            lat, lon = (float(part.split("=")[1]) for part in cell.split(","))
            close(maps.sst.sel(latitude=lat, longitude=lon)[:3], values)


def grouped(name):
    file, key = {
        "iris": ("iris", "species"),
        "banknotes": ("banknotes", "status"),
        "dax": ("dax_implied_volatility", "maturity_months"),
    }[name]
    data = reference_table(file, index_col=None).drop(columns=["note", "day"], errors="ignore")
    return data.groupby(key, sort=False)


@pytest.mark.parametrize("name", ["iris", "banknotes", "dax"])
def test_common_components_match_flury_gautschi(name):
    want = expected(f"{name}_cpc")
    result = grouped(name).pca.fit_common()
    close(result.loadings, want["eigenvectors"], atol=1e-7)
    close(result.eigenvalues, want["eigenvalues"], rtol=1e-6, atol=0)
    test = result.test(method="normal")
    close([test.statistic, test.df, test.pvalue], [want["chi2"], want["df"], want["p_value"]])
    stepwise = grouped(name).pca.fit_common(method="stepwise")
    close(stepwise.loadings, want["stepwise"]["eigenvectors"], atol=1e-7)
    close(stepwise.eigenvalues, want["stepwise"]["eigenvalues"], rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", ["iris", "banknotes", "dax"])
def test_hierarchy_reaches_each_maximum(name):
    want = expected(f"{name}_hierarchy")
    table = grouped(name).pca.hierarchy(method="normal")
    theirs = want["maximum_likelihood"][["chi2", "df", "p_value", "aic", "step_chi2", "step_df"]]
    close(table.drop(columns=["bic", "step_pvalue", "scale"]), theirs, rtol=1e-6)
    for model, partial in want["partial"].items():
        result = grouped(name).pca.fit_common(n_common=int(model[4]))
        close(result.test(method="normal").statistic, partial["ml_chi2"], rtol=1e-7)
        assert result.test(method="normal").df == table.df[model]
        close(result.loadings, partial["ml_common_eigenvectors"], atol=1e-5)


def test_treasury_signs_are_steady():
    loadings = yields().rolling(60).pca.fit(3).loadings.dropna()
    vectors = loadings.to_numpy().reshape(-1, 8, 3)
    assert ((vectors[1:] * vectors[:-1]).sum(axis=1) > 0).all()
    level, slope, curvature = vectors.transpose(2, 0, 1)
    assert (level.sum(axis=1) > 0).all()
    assert len(set(np.sign(slope[:, -1] - slope[:, 0]))) == 1
    assert len(set(np.sign(2 * curvature[:, 3] - curvature[:, 0] - curvature[:, -1]))) == 1
