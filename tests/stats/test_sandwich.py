"""The default inference, against numerical derivatives, and across routes, order and saving."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import pca_accessor
import pca_accessor.dask
from tests.examples import STORED
from tests.rates.populations import HALVING, draw, two_groups
from tests.support import all_nan, close, field, pairwise_matrix, punched, table

OPTIONS = [
    {},
    {"standardize": True},
    {"missing": "pairwise"},
    {"missing": "pairwise", "standardize": True},
    {"variable_weights": "balance"},
]


def answers(result, **how):
    found = result.inference
    parts = [
        found.eigenvalue_intervals(**how),
        found.proportion_intervals(**how),
        found.loading_standard_errors(**how),
        found.loading_covariance("PC1", "PC2", **how),
        found.north(**how),
        found.suggest_components(**how),
        found.proportion_test(3, 0.9, **how).pvalue,
        found.sphericity(**how).scale,
    ]
    return np.concatenate([np.ravel(np.asarray(each, float)) for each in parts])


def sample(rng, options, kind="t5", n=150):
    frame = draw(kind, HALVING, n, rng)
    return punched(rng, frame, 0.1 if "missing" in options else 0.01)


@pytest.mark.parametrize("options", OPTIONS[:4])
def test_errors_are_those_of_nudging_each_row(rng, options):
    data, weights = sample(rng, options, n=400).iloc[:, :3], rng.uniform(0.5, 2, 400)
    result = data.pca.fit(1, weights=weights, ddof=0, **options)
    rows = data if "missing" in options else data.mask(data.isna().any(axis=1), axis=0)

    def leading(weights):
        values, vectors = np.linalg.eigh(
            pairwise_matrix(rows, "standardize" in options, 0, weights)
        )
        return np.append(vectors[:, -1] * np.sign(vectors[:, -1].sum()), values[-1])

    nudges = [leading(weights * (1 + 1e-6 * row)) - leading(weights) for row in np.eye(400)]
    errors = np.linalg.norm(nudges, axis=0) / 1e-6
    # Each pair's own mean and deviation are taken for the overall ones, which is close.
    close(
        result.inference.north().error.item(),
        errors[-1],
        rtol=0.04 if "missing" in options else 0.02,
    )
    widening = result.inference.loading_standard_errors().PC1 / errors[:-1]
    assert widening.between(0.99, 1.15).all()


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", ["t5", "AR0.5"])
def test_order_chunks_and_saving_change_nothing(rng, options, kind, tmp_path):
    data = sample(rng, options, kind).rename(columns=str).assign(w=rng.uniform(0.5, 2, 150))
    result = data.pca.fit(2, weights="w", **options)
    result.save(tmp_path / "fit")
    want = answers(result)
    close(answers(data.sort_values("0").pca.fit(2, weights="w", **options)), want, rtol=1e-7)
    close(answers(dd.from_pandas(data, 3).pca.fit(2, weights="w", **options)), want, rtol=1e-7)
    loaded = pca_accessor.load(tmp_path / "fit")
    for serial in (None, True, False):
        close(answers(loaded, serial=serial), answers(result, serial=serial))


def test_a_saved_fit_of_all_components_answers_from_its_scores(rng, tmp_path):
    data = (
        draw("AR0.5", HALVING, 200, rng)
        .rename_axis("day")
        .reset_index()
        .sample(frac=1, random_state=0)
    )
    (result := data.pca.fit()).save(tmp_path / "fit")
    loaded = pca_accessor.load(tmp_path / "fit").keep(2)
    close(answers(loaded), answers(result.keep(2)), rtol=1e-7)
    assert "serial" in loaded.inference.north().attrs["assumes"]


def test_version_1_files_get_normal_theory():
    test = pca_accessor.load(STORED / "table.pca").inference.sphericity()
    assert test.scale == 1
    assert "normally distributed rows. The result has no rows" in repr(test)


def test_rows_without_times_are_independent_but_may_look_serial(rng):
    dated = draw("AR0.9", HALVING, 400, rng)
    plain = dated.reset_index(drop=True).pca.fit(2).inference
    assert "pass serial=True" in repr(plain.sphericity())
    assert "serial" not in plain.sphericity(serial=False).assumes
    want = dated.pca.fit(2).inference.eigenvalue_intervals()
    close(plain.eigenvalue_intervals(serial=True), want)
    years = dated.set_axis(pd.RangeIndex(400, name="Year")).pca.fit(2)
    close(years.inference.eigenvalue_intervals(), want)
    assert (want.high - want.low > 2 * plain.eigenvalue_intervals().eval("high - low")).all()
    drawn = dated.pca.fit(1).inference.eigenvalue_intervals(method="bootstrap", n_resamples=9)
    assert "in blocks of" in drawn.attrs["assumes"]


def test_members_of_an_ensemble_share_their_times(rng):
    runs = np.stack([draw("AR0.9", HALVING, 300, rng) for _ in range(4)])
    data = xr.DataArray(runs, {"time": np.arange(300)}, ("member", "time", "x"))
    found = data.pca.fit(1, dim=["member", "time"]).inference.north()
    close(found.error / found.eigenvalue, np.sqrt(2 * 9.5 / 1200), rtol=0.3)


@pytest.mark.parametrize("walk", [False, True])
def test_too_few_effective_rows_give_nan_and_say_why(rng, walk):
    data = draw("AR0.5", HALVING, 200 if walk else 8, rng)
    with pytest.warns(UserWarning, match="ten effective rows"):
        found = (data.cumsum() if walk else data).pca.fit(1).inference.eigenvalue_intervals()
    all_nan(found[["low", "high"]])


def test_a_pvalue_never_prints_as_zero(rng):
    found = table(rng, 5000, 6).pca.fit().inference
    assert "p < 1e-300" in repr(found.sphericity())
    assert (found.bartlett().pvalue > 0).all()


def test_intervals_of_imputed_and_wide_fits_cover(rng):
    spiked, covered = np.r_[40.0, np.ones(399)], []
    for _ in range(40):
        gappy = punched(rng, draw("t5", HALVING, 300, rng), 0.05).pca.fit(1, missing="impute")
        wide = draw("normal", spiked, 60, rng, np.eye(400)).pca.fit(1)
        tables = [each.inference.eigenvalue_intervals().iloc[0] for each in (gappy, wide)]
        covered.append([t.low < truth < t.high for t, truth in zip(tables, (8, 40), strict=True)])
    assert (np.mean(covered, axis=0) >= 0.85).all()


@pytest.mark.parametrize("shape", [(300, 40), (60, 400)])
@pytest.mark.parametrize("missing", ["listwise", "pairwise"])
def test_each_rule_finds_three_factors(rng, shape, missing):
    data = pd.DataFrame(rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])))
    data = punched(rng, data + rng.normal(size=shape), 0.01 * (missing == "pairwise"))
    found = data.pca.fit(1, missing=missing).inference.suggest_components()
    rules = ["parallel_analysis", "cross_validation", "eigenvalue_ratio", "bai_ng"]
    assert found[[*rules, "kaiser", "broken_stick", "marchenko_pastur"]].tolist() == [3] * 7


def test_wide_noise_has_few_components(rng):
    found = pd.DataFrame(rng.normal(size=(64, 5000))).pca.fit(1).inference.suggest_components()
    assert 20 < found.kaiser < 40
    assert not found[["broken_stick", "parallel_analysis", "cross_validation"]].any()


def test_common_components_have_errors_as_large_as_their_spread(rng, tmp_path):
    other = HALVING * [2, 0.4, 2, 0.5, 0.4, 2]
    fits = [two_groups("AR0.5", other, 400, rng).pca.fit_common(1) for _ in range(80)]
    for name in ("eigenvalue", "loading"):
        errors = np.mean([getattr(fit, f"{name}_standard_errors")() for fit in fits], axis=0)
        close(errors, np.std([abs(getattr(fit, f"{name}s")) for fit in fits], axis=0), rtol=0.3)
    fits[0].save(tmp_path / "fit")
    assert pca_accessor.load(tmp_path / "fit").test(serial=False) == fits[0].test(serial=False)


def test_the_hierarchy_keeps_the_textbook_statistics_for_any_number_of_groups(rng):
    grouped = draw("t5", HALVING, 2000, rng).groupby(np.arange(2000) % 5).pca
    found, normal = grouped.hierarchy(), grouped.hierarchy(method="normal")
    close(found[["statistic", "df"]], normal[["statistic", "df"]])
    assert normal.pvalue["equal"] < 1e-6 < 0.01 < found.pvalue["equal"]
    close(found.pvalue["CPC"], grouped.fit_common().test().pvalue)


@pytest.mark.parametrize("chunks", [None, {"time": 7}, {"lat": 1}])
def test_regress_uses_the_rows_that_each_cell_shares(rng, chunks):
    data = field(rng, 60)
    result, other = data[:50].pca.fit(2), (3 * data[20:] + 280).assign_attrs(units="K")
    other[:5, 0, 0] = np.nan
    other = other if chunks is None else other.chunk(chunks)
    found, normal = result.regress(other), result.regress(other, method="normal")
    want = stats.linregress(result.standardized_scores[25:, 1], other[5:30, 0, 0])
    close(found.coefficients[1, 0, 0], want.slope)
    close(normal.pvalues[1, 0, 0], want.pvalue)
    assert found.n_obs[0].values.tolist() == [25, 30, 30, 30, 30]
    assert found.coefficients.units == "K"
    assert (found.pvalues < 1e-3).where(normal.pvalues < 1e-8, True).all()


def test_categories_get_their_correlation_ratio():
    penguins = pca_accessor.datasets.penguins()
    result = penguins.pca.fit(2, standardize=True)
    scores = result.scores.dropna()
    want = scores.groupby(penguins.species).transform("mean").std() / scores.std()
    close(result.correlate(penguins).loc["species"], want)
    close(result.correlate(penguins.species.astype("category")).iloc[0], want)


def test_a_panels_series_may_keep_their_own_levels(rng):
    index = pd.MultiIndex.from_product([pd.date_range("2000", periods=20), range(60)])
    found = []
    for _ in range(60):
        values = 0.8 * rng.normal(size=(60, 5)) + 0.6 * rng.normal(size=(20, 60, 5))
        inference = (
            pd.DataFrame(values.reshape(-1, 5) * [3, 1, 1, 1, 1], index).pca.fit(1).inference
        )
        low, high = inference.eigenvalue_intervals().iloc[0, 1:]
        found.append([low < 9 < high, inference.bartlett().pvalue[1] > 0.05])
    assert (np.mean(found, axis=0) >= 0.85).all()


def test_times_may_be_text_or_a_bare_dimension(rng):
    dated = draw("AR0.9", HALVING, 300, rng)
    want = dated.pca.fit(1).inference.north()
    for form, order in (("%Y-%m-%d", rng.permutation(300)), ("%d/%m/%y", np.arange(300))):
        texts = dated.set_axis(dated.index.strftime(form).rename("Date")).iloc[order]
        close(texts.pca.fit(1).inference.north(), want)
    bare = xr.DataArray(dated.to_numpy()[:, None], dims=("time", "member", "x"))
    close(bare.pca.fit(1, dim=["time", "member"]).inference.north(), want)
    plain = dated.reset_index(drop=True)
    assert "serial=True" in repr(plain.pca.fit(1).regress(plain))


def test_many_small_groups_hold_the_level(rng):
    groups = (draw("normal", HALVING, 600, rng).groupby(np.arange(600) // 15) for _ in range(30))
    assert np.mean([each.pca.fit_common().test().pvalue < 0.05 for each in groups]) <= 0.15


def test_parallel_analysis_finds_a_shared_trend(rng):
    data = draw("AR0.5", np.ones(20), 480, rng) / 2 + np.outer(
        np.linspace(-2, 2, 480), rng.normal(size=20)
    )
    assert data.pca.fit(1).inference.suggest_components()["parallel_analysis"] == 1


@pytest.mark.parametrize("standardize", [False, True])
def test_saving_after_keep_loses_nothing(rng, standardize, tmp_path):
    result = draw("t5", HALVING, 100, rng).pca.fit(standardize=standardize).keep(2)
    result.save(tmp_path / "fit")
    close(answers(pca_accessor.load(tmp_path / "fit")), answers(result))
