"""Gaps, shapes, labels and types of DataFrames."""

import copy
import gc
import io
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal

import pca_accessor
from tests.support import A, B, by_svd, close, table

A_VALUES = [8 / 3, 2 / 3]
INDEXES = {
    "duplicate": pd.Index(["x", "x", "y", "x"], name="who"),
    "unsorted": pd.Index([9, 2, 7, 1]),
    "nan": pd.Index([1.5, np.nan, 0, np.nan]),
    "multi": pd.MultiIndex.from_arrays([["a", "a", None, "b"], [1, 2, 1, 2]], names=["k", 3]),
    "period": pd.period_range("2020Q1", periods=4, freq="Q", name="quarter"),
    "zoned": pd.date_range("2020-03-28", periods=4, tz="Europe/Berlin", name="day"),
    "offset": pd.date_range("2020-01-01T00:00+02:00", periods=4, freq="h"),
    "holidays": pd.bdate_range("2020-01-01", periods=4, freq="C", holidays=["2020-01-02"]),
    "categorical": pd.CategoricalIndex(["u", "v", "u", "v"], ["v", "u", "w"], ordered=True),
    "interval": pd.interval_range(0, 4),
    "duration": pd.timedelta_range("1s", periods=4, freq="s"),
    "nullable": pd.Index([1, None, 3, 4], dtype="Int64"),
    "mixed": pd.Index([1, "1", (1, 2), Decimal(1) / 3], tupleize_cols=False),
    "dates": pd.Index(pd.date_range("2020", periods=4).date),
}


def test_the_main_job(penguins):
    result = penguins.pca.fit(2, standardize=True)
    assert result.scores.shape == (344, 2)
    assert result.scores.PC1.isna().sum() == 2
    assert result.excluded.to_dict() == dict.fromkeys(
        ["species", "island", "sex", "year"], "categorical"
    )
    assert penguins.assign(**result.scores).shape == (344, 10)
    assert_frame_equal(pca_accessor.fit(penguins, 2, standardize=True).scores, result.scores)


@pytest.mark.parametrize("row", [(np.nan, 5), (np.nan, np.nan)])
def test_a_row_with_a_gap_keeps_its_place(row):
    data = A.copy()
    data.loc[4] = row
    result = data.pca.fit()
    close(result.eigenvalues, A_VALUES)
    close(result.scores, [*A.to_numpy(), [np.nan, np.nan]])


@pytest.mark.parametrize("empty", [np.nan, None, pd.array([None] * 4, "Float64")])
@pytest.mark.parametrize("missing", ["listwise", "pairwise", "impute"])
def test_an_empty_column_costs_no_rows(empty, missing):
    result = A.assign(c=empty).pca.fit(2, missing=missing)
    close(result.scores, A)
    assert result.loadings.loc["c"].isna().all()
    assert result.excluded.to_dict() == {"c": "no values"}
    close(result.transform(A), A)


def test_a_constant_that_sits_out_costs_no_rows():
    result = B.assign(c=[7, 7, np.nan, 7]).pca.fit(standardize=True)
    close(result.eigenvalues, [1.8, 0.2])
    close(result.reconstruct(), B.assign(c=7))


def test_a_constant_has_a_null_component_in_a_covariance_fit():
    result = A.assign(c=0.1).pca.fit()
    close(result.eigenvalues, [*A_VALUES, 0])
    close(result.loadings, np.eye(3))
    assert result.rank == 2


def test_a_negative_pairwise_eigenvalue():
    x, gap = np.arange(4.0), np.full(4, np.nan)
    data = pd.DataFrame({"a": [*x, *gap, *x], "b": [*x, *x, *gap], "c": [*gap, *x, *-x]})
    with pytest.warns(UserWarning, match="negative eigenvalue"):
        result = data.pca.fit(missing="pairwise", standardize=True)
    close(result.eigenvalues, [2, 2, -1])
    assert (result.loadings.PC3 == 0).all()
    assert result.transform(data.fillna(1)).PC3.eq(0).all()
    with pytest.raises(ValueError, match="negative eigenvalue"):
        _ = result.observations.mahalanobis


def test_losing_most_rows_warns_at_the_callers_line(rng):
    data = table(rng, 30, 3)
    data.iloc[:20, 1] = np.nan
    with pytest.warns(UserWarning, match="20 of 30 rows.*'x1'") as caught:
        data.pca.fit()
    assert caught[0].filename == __file__


APART = pd.DataFrame({"a": [1, 2, None, None], "b": [None, None, 1, 3]})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (APART, {"missing": "pairwise"}, "'a', 'b': they are seen together"),
        (APART, {}, "No row is complete.*'a', 'b'.*pairwise"),
        (A[:1], {}, "only one row"),
        (A[:1], {"missing": "pairwise"}, "only one row"),
        (A[:0], {}, "no rows"),
        (A[:0], {"missing": "pairwise"}, "no rows"),
        (A * np.nan, {}, "no rows"),
        (A[[]], {}, "no columns"),
        (pd.DataFrame({"name": ["x", "y"]}), {}, "no numeric column.*'name'"),
        (A * 0 + 0.1, {}, "constant"),
        (A * 0 + 0.1, {"standardize": True}, "constant"),
        (A.set_axis(["a", "a"], axis=1), {}, "'a' is a duplicate"),
        (A, {"missing": "drop"}, "'drop' must be one of"),
        (A, {"missing": "impute"}, "must be a count"),
        (A, {"ddof": 4}, "ddof=4 is too large"),
        (A, {"ddof": -1}, "ddof=-1"),
        *(
            (A, {"n_components": n}, f"={n!r} must be .* 1 to 2")
            for n in (0, -1, 1.5, 1.0, True, 3, "2")
        ),
        (A, {"weights": pd.Series([1, -1, 1, 1])}, "negative in row 1"),
        (A, {"weights": pd.Series([1, 1, np.nan, 1])}, "NaN in row 2"),
        (A, {"weights": pd.Series([0, 0, 0, 0])}, "all zero"),
        (A, {"weights": pd.Series(1, [5, 6, 7, 8])}, "no entry for 0, 1, 2, 3"),
        (A, {"weights": pd.Series({"a": 1, "b": 2})}, "variable_weights"),
        (A, {"weights": "w"}, "no column 'w'"),
        (A, {"variable_weights": {"a": 1}}, "no entry for 'b'"),
        (A, {"variable_weights": {"a": 1, "b": -1}}, "negative or infinite for 'b'"),
        (A, {"variable_weights": {"a": 1, "b": np.nan}}, "NaN for 'b'"),
        (A, {"variable_weights": "coslat"}, "lat"),
    ],
)
def test_errors_name_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        data.pca.fit(**options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: A.assign(c=1j).pca.fit(), "'c' holds complex"),
        (lambda: A.assign(c=pd.Series([1j] * 4, dtype=object)).pca.fit(), "'c' holds complex"),
        (lambda: A.pca.fit(dim="time"), "for xarray"),
        (lambda: A.pca.fit(lag=1), "for windows"),
        (lambda: A.pca.fit(standardize="no"), "True or False"),
        (lambda: pca_accessor.fit(A.to_numpy()), "pd.DataFrame"),
        (lambda: A.pca.fit().transform(A.iloc[0]), "single row"),
    ],
)
def test_wrong_types(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_row_weights_are_aweights_matched_by_label(rng):
    data, weights = table(rng, 30, 3), pd.Series(rng.random(30) * (np.arange(30) > 2))
    result = data.pca.fit(weights=1e6 * weights[::-1])
    close(result.eigenvalues, np.linalg.eigvalsh(np.cov(data.T, aweights=weights))[::-1])
    assert result.n_obs == 27
    assert result.scores.notna().all(axis=None)
    named = data.assign(w=weights).pca.fit(weights="w")
    close(named.scores, result.scores)
    assert named.excluded.to_dict() == {"w": "row weights"}


@pytest.mark.parametrize("shape", [(9, 1), (2, 3), (5, 8), (5, 100)])
def test_odd_shapes_work_throughout(rng, shape):
    data = table(rng, *shape)
    result = data.pca.fit()
    close(result.transform(data), by_svd(data).scores)
    close(result.reconstruct(), data)
    close(result.residuals(), 0)
    close(result.observations.cos2.sum(axis=1), 1)
    close((result.observations.mahalanobis**2).sum(), result.rank * (shape[0] - 1))
    assert len(result.keep(1).observations.outliers()) == shape[0]
    assert result.keep(1).diagnose(data[:1]).outliers().shape == (1, 5)
    close(abs(result.keep(1).rotate("promax").scaled_loadings), abs(result.keep(1).scaled_loadings))


@pytest.mark.parametrize("kind", INDEXES)
def test_row_labels_are_kept_exactly(kind):
    data = A.set_axis(INDEXES[kind])
    result = data.pca.fit(weights=pd.Series(1.0, data.index))
    for labelled in (result.scores, result.transform(data), result.residuals()):
        assert_index_equal(labelled.index, data.index, exact=True)
        assert getattr(labelled.index, "freq", None) == getattr(data.index, "freq", None)
    close(result.scores, A)


@pytest.mark.parametrize(
    "columns",
    [
        pd.Index([1, 0]),
        pd.Index([("a", 1), ("b", 2)], tupleize_cols=False),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["x", "y"]),
        pd.Index(["pca", "component"]),
        pd.Index(["PC2", "PC1"], name="component"),
        pd.Index([True, False]),
    ],
)
def test_column_labels_are_kept_and_matched(columns):
    data = A.set_axis(columns, axis=1)
    result = data.pca.fit()
    assert_index_equal(result.loadings.index, columns)
    assert_index_equal(result.reconstruct().columns, columns)
    close(result.transform(data.iloc[:, ::-1]), A)


def test_transform_ignores_extra_columns_and_names_missing_ones():
    result = A.pca.fit()
    close(result.transform(A.assign(c=np.inf, d="3,5")[["d", "b", "c", "a"]]), A)
    assert result.transform(A[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="no entry for 'b'"):
        result.transform(A[["a"]])
    with pytest.raises(ValueError, match="no numbers in 'b'"):
        result.transform(A.assign(b="x"))


@pytest.mark.parametrize(
    "dtype",
    [
        "int8",
        "float16",
        "Int64",
        "Float64",
        "float64[pyarrow]",
        "int32[pyarrow]",
        "Sparse[float]",
        object,
        Decimal,
    ],
)
@pytest.mark.parametrize("repeats", [1, 40_000])
def test_every_numeric_backend(dtype, repeats):
    data = pd.concat([A] * 2, ignore_index=True).iloc[np.tile(np.arange(8), repeats)[:140_000]]
    if dtype not in ("int8",):
        data.iloc[0, 0] = np.nan
    typed = data.map(Decimal) if dtype is Decimal else data.astype(dtype)
    close(typed.pca.fit().scores, by_svd(data).scores)


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_booleans_are_numbers(dtype):
    close(A.assign(b=(A.b > 0).astype(dtype)).pca.fit().eigenvalues, [8 / 3, 1 / 4])


def test_labels_dates_and_durations_are_left_out():
    result = A.assign(
        postcode=pd.Categorical([10115, 80331, 10115, 20095]),
        day=pd.date_range("2020", periods=4),
        month=pd.period_range("2020", periods=4, freq="M"),
        wait=pd.to_timedelta([1, 2, 3, 4], "s"),
        name=["Ann", "Bo", "7", None],
        typed=["01.02.2020", "2020-01-01", "1/2/2020", "12:30"],
        code=["1A", "2B", "S-17", "12 Main St"],
    ).pca.fit()
    close(result.eigenvalues, A_VALUES)
    assert result.excluded.tolist() == ["categorical", *["time"] * 3, *["text"] * 3]


@pytest.mark.parametrize(
    "values",
    [
        *(
            [text] * 4
            for text in (
                "3,5",
                "1 234",
                "1.234,5",
                "12%",
                "$4",
                "4 €",
                "(12)",
                "7",
                "3 kg",
                "\u22124",
            )
        ),
        ["1", "2", "-", "4"],
        [1.0, 2.0, "n/a", 4.0],
        ["1.5", "-", "-", "-"],
    ],
)
@pytest.mark.parametrize("dtype", [object, "string"])
def test_numbers_as_text_are_an_error(values, dtype):
    with pytest.raises(
        ValueError, match=r"'c' holds numbers stored as text, .*such as '.*category"
    ):
        A.assign(c=pd.Series(values).astype(dtype)).pca.fit()


def test_one_stray_word_in_a_long_column_is_found(rng):
    data = table(rng, 5000, 2).astype(object)
    data.iloc[1234, 1] = "oops"
    with pytest.raises(ValueError, match="'x1'.*'oops'"):
        data.pca.fit()


def test_a_csv_with_a_trailing_separator():
    data = pd.read_csv(io.StringIO("a,b,\n2,0,\n-2,0,\n0,1,\n0,-1,\n,,\n"))
    close(data.pca.fit().eigenvalues, A_VALUES)


def test_the_input_is_never_changed(airquality):
    before = airquality.copy()
    for missing in ("listwise", "pairwise", "impute"):
        result = airquality.pca.fit(2, missing=missing, standardize=True)
        result.residuals(), result.observations.outliers(), result.correlate(airquality)
    assert_frame_equal(airquality, before)


@pytest.mark.parametrize("shape", [(4, 2), (40_000, 6), (5, 40_000)])
def test_an_edit_of_the_input_never_changes_an_answer(rng, shape):
    values = rng.normal(size=shape)
    data = pd.DataFrame(values, copy=False)
    result = data.pca.fit(1)
    scores = result.scores
    result.residuals()
    values[[0, 1], -1] = values[[1, 0], -1]
    data.index.name = "later"
    assert_frame_equal(result.scores, scores)
    assert result.scores.index.name is None
    with pytest.raises(ValueError, match="changed in place"):
        result.residuals()


@pytest.mark.parametrize("n", [20, 20_000])
def test_an_edit_of_a_table_never_changes_an_answer(rng, n):
    result = table(rng, n, 4).pca.fit()
    names = ("scores", "loadings", "eigenvalues", "mean", "scale", "scaled_loadings")
    before = copy.deepcopy({name: getattr(result, name) for name in names})
    derived = [result.keep(2), result.rename(list("wxyz")), copy.copy(result)]
    for name in names:
        returned = getattr(result, name)
        returned.iloc[0] = 0
        returned.index.name = "edited"
        assert getattr(result, name).equals(before[name])
        assert getattr(result, name).index.name != "edited"
    last, variables = result.scores, result.observations
    del result, returned
    gc.collect()
    last.iloc[0] = 0
    for each in derived:
        close(each.scores.iloc[0, :2], before["scores"].iloc[0, :2])
    assert (variables.contributions.iloc[0] > 0).all()
    with pytest.raises(AttributeError):
        derived[0].scores = last


def test_reconstruction_and_residuals(rng):
    data = table(rng, 40, 5)
    data.attrs["source"] = "lab"
    weights = pd.Series(rng.random(5), data.columns)
    result = data.pca.fit(2, standardize=True, variable_weights=weights)
    want = by_svd(data, 2, standardize=True, variable_weights=weights)
    rebuilt = want.scores @ want.vectors.T * (data.std() / weights**0.5).to_numpy()
    close(result.reconstruct(), rebuilt + data.mean().to_numpy())
    close(result.inverse_transform(result.scores.iloc[:, ::-1]), result.reconstruct())
    close(result.residuals() + result.reconstruct(), data)
    close(result.residuals(data[:3]), result.residuals()[:3])
    assert result.reconstruct().attrs == data.attrs


def test_keep_rename_and_orient(banknotes):
    result = banknotes.pca.fit()
    assert_frame_equal(result.keep(2).summary(), banknotes.pca.fit(2).summary())
    named = result.keep(2).rename(["frame", "shift"]).orient({"frame": "diagonal"})
    close(named.scores, result.scores.iloc[:, :2] * [-1, 1])
    assert_frame_equal(named.transform(banknotes), named.scores)
    for call, message in (
        (lambda: result.keep(7), "from 1 to 6"),
        (lambda: result.rename(["a"]), "6 different names"),
        (lambda: result.rename({"PC9": "a"}), "'PC9' is not one of the components"),
        (lambda: result.orient({"PC1": "width"}), "'width' is not one of the variables"),
        (lambda: A.pca.fit().orient({"PC1": "b"}), "no loading"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("standardize", [False, True])
def test_a_totals_row_is_an_error(airquality, standardize):
    data = airquality.reset_index(drop=True)
    data.loc["Total"] = data.sum()
    with pytest.raises(ValueError, match="last row, 'Total', is the total"):
        data.pca.fit(standardize=standardize)
    data.loc["Total", "wind"] = airquality.wind.mean().round(1)
    with pytest.raises(ValueError, match="last row, 'Total', is the total"):
        data.pca.fit(standardize=standardize)
    data.loc["Total", "wind"] = 1e4
    assert data.pca.fit(standardize=standardize).n_obs == 112


@pytest.mark.parametrize("n", [5, 8, 12])
def test_small_counts_are_not_taken_for_totals(rng, n):
    for _ in range(200):
        data = pd.DataFrame(rng.poisson(0.6, (n, 6)))
        assert data.pca.fit().n_obs == n


@pytest.mark.parametrize(
    ("entries", "advice"),
    [
        (["12.7%", "3%", "4%", "5%"], ".str.replace('%', '')"),
        (["1", "2", "3", "-"], "na_values=['-']"),
        (["ozone", "2", "3", "4"], "header="),
        (["1,5", "2", "3", "4"], "decimal="),
    ],
)
def test_the_advice_suits_the_text(entries, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        A.assign(c=entries).pca.fit()


@pytest.mark.parametrize(
    ("name", "hint"),
    [("north", "inference.north"), ("components_", "loadings"), ("mean_", "mean")],
)
def test_a_guessed_name_points_to_the_member(name, hint):
    with pytest.raises(AttributeError, match=f"Use .{hint}"):
        getattr(A.pca.fit(), name)
    with pytest.raises(AttributeError, match="After a groupby"):
        A.pca.fit_common()
