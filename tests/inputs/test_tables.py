"""Tables as people save them: counters, identifiers, totals, matrices and long tables."""

import io
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import pca_accessor.dask  # noqa: F401
from tests.support import close

FITS = {
    "frame": lambda df: df.pca.fit(2),
    "dask": lambda df: dd.from_pandas(df, npartitions=2, sort=False).pca.fit(2),
    "dataset": lambda df: df.to_xarray().pca.fit(2),
    "chunked": lambda df: df.to_xarray().chunk(index=20).pca.fit(2),
    "groups": lambda df: df.groupby("g").pca.fit(2),
    "common": lambda df: df.groupby("g").pca.fit_common(2),
    "dataset groups": lambda df: df.to_xarray().groupby("g").pca.fit(2),
    "rolling": lambda df: df.rolling(12).pca.fit(2),
    "ewm": lambda df: df.ewm(span=12, min_periods=6).pca.fit(2),
    "panel": lambda df: df.groupby("g").rolling(12).pca.fit(2),
    "dataset rolling": lambda df: df.to_xarray().rolling(index=12).pca.fit(2),
}
GROUPED = ["groups", "common", "dataset groups", "panel"]
IN_MEMORY = [way for way in FITS if way not in ("dask", "chunked")]


@pytest.fixture
def df(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 3)) * [3, 2, 1] + 10, columns=[*"abc"])
    return frame.assign(g=["x", "y"] * 30)


def spectrum(frame):
    return np.linalg.eigvalsh(frame.select_dtypes("number").cov())[::-1]


def through_csv(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv()), **options)


@pytest.mark.parametrize("way", FITS)
@pytest.mark.parametrize(
    "change",
    [
        lambda df: df,
        lambda df: df.assign(a=df.a.mask(df.index == 31)),
        lambda df: df[df.index % 7 > 0],
        lambda df: df.sample(frac=1, random_state=0),
        through_csv,
    ],
    ids=["plain", "gap", "filtered", "shuffled", "twice"],
)
def test_a_saved_index_is_left_out(df, way, change):
    saved = through_csv(change(df))
    result = FITS[way](saved)
    assert result.excluded["Unnamed: 0"] == "saved index"
    close(result.eigenvalues, FITS[way](saved[[*"abcg"]]).eigenvalues)


def test_new_rows_may_have_or_lack_the_saved_index(df):
    result = through_csv(df).pca.fit()
    close(result.eigenvalues, spectrum(df))
    scores = (df[[*"abc"]] - df[[*"abc"]].mean()) @ result.loadings
    close(result.transform(df), scores)
    close(result.transform(through_csv(df)), scores)
    assert list(result.correlate(through_csv(df)).index) == [*"abcg"]


@pytest.mark.parametrize("way", ["frame", "dask", "dataset"])
@pytest.mark.parametrize("names", [{"a": "Unnamed: 0"}, {"b": "Unnamed: 1"}], ids=str)
def test_measurements_under_a_blank_header_take_part(df, way, names):
    result = FITS[way](df.rename(columns=names))
    close(result.eigenvalues, spectrum(df)[:2])


@pytest.mark.parametrize("way", FITS)
@pytest.mark.parametrize(
    "values",
    [np.arange(60), np.arange(160, 100, -1), pd.array(range(1, 61), "Int64")],
    ids=["rising", "falling", "nullable"],
)
def test_a_counter_stays_with_a_warning(df, way, values):
    df["row"] = np.asarray(values) if way == "chunked" else values  # dask has no nullable arrays.
    with pytest.warns(UserWarning, match="'row' counts the rows.*set_index.*astype"):
        result = FITS[way](df)
    close(result.eigenvalues, FITS[way](df.astype({"row": float})).eigenvalues)


@pytest.mark.parametrize("way", GROUPED)
@pytest.mark.parametrize("keyless", [0, 5])
def test_a_counter_within_each_group_draws_a_warning(df, way, keyless):
    df["visit"] = df.groupby("g").cumcount() + 1
    df["g"] = df.g.map({"x": 0.0, "y": 1.0}).mask(df.index >= 60 - keyless)
    with pytest.warns(UserWarning, match="'visit' counts the rows"):
        FITS[way](df)


@pytest.mark.parametrize("way", FITS)
@pytest.mark.parametrize("name", ["id", "Patient_ID", "userId", "YEAR", "Date"])
def test_an_identifier_stays_with_a_warning(df, rng, way, name):
    df[name] = rng.integers(45_000, 45_100, 60).astype(float)
    with pytest.warns(UserWarning, match=f"'{name}' has the name.*set_index.*rename"):
        result = FITS[way](df)
    close(result.eigenvalues, FITS[way](df.rename(columns={name: "kept"})).eigenvalues)


@pytest.mark.parametrize("way", FITS)
def test_ordinary_columns_pass_in_silence(df, rng, way):
    df = df.assign(acid=rng.normal(size=60), update=rng.poisson(30, 60), LIPID=rng.normal(size=60))
    FITS[way](df.assign(years=np.sort(rng.integers(0, 50, 60)), id="text"))


def test_keys_weights_ranks_and_short_tables_pass_in_silence(df):
    numbers = df[[*"abc"]]
    numbers.assign(year=[2020, 2021] * 30).groupby("year").pca.fit(2)
    numbers.assign(n=np.arange(1, 61)).pca.fit(weights="n")
    numbers.assign(n=np.arange(60)).rolling(12, on="n").pca.fit(2)
    numbers.assign(id=np.arange(60)).head(9).pca.fit()
    close(numbers.rank().astype(int).pca.fit().eigenvalues, spectrum(numbers.rank()))


@pytest.mark.parametrize("way", ["frame", "dask", "array", "rolling"])
@pytest.mark.parametrize("method", ["corr", "cov"])
def test_a_matrix_is_refused(df, way, method):
    matrix = getattr(df[[*"abc"]], method)()
    data = {
        "frame": matrix,
        "dask": getattr(dd.from_pandas(df[[*"abc"]], npartitions=2), method)(),
        "array": matrix.stack().rename_axis(["time", "x"]).to_xarray(),
        "rolling": matrix.rolling(3),
    }[way]
    with pytest.raises(ValueError, match=f"it is a {method[:3]}.* matrix"):
        data.pca.fit(1)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: through_csv(x.corr()),
        lambda x: x.corr().round(2).where(np.tri(3, dtype=bool)),
        lambda x: x.groupby(x.index % 2).cov(),
        lambda x: x.assign(k=1.0).corr(),
        lambda x: pd.DataFrame(np.cov(x.T)),
    ],
    ids=["csv", "triangle", "stack", "constant", "unlabelled"],
)
def test_a_matrix_in_another_form_is_refused(df, make):
    with pytest.raises(ValueError, match="symmetric"):
        make(df[[*"abc"]]).pca.fit()


def test_square_tables_of_observations_fit(rng):
    flows = pd.DataFrame(rng.poisson(50, (5, 5)), [*"abcde"], [*"abcde"])
    close(flows.pca.fit(3).eigenvalues, spectrum(flows)[:3])
    close(pd.DataFrame([[1, 2], [2, 1], [3, 7], [0, 1]]).pca.fit().eigenvalues.sum(), 119 / 12)


@pytest.mark.parametrize("base", [2.0, 1.999, 2.001, 3.0])
@pytest.mark.parametrize("n", [6, 20, 45])
def test_a_doubling_series_is_no_total(base, n):
    frame = pd.DataFrame({"a": base ** np.arange(n), "b": 3 * base ** np.arange(n)})
    close(frame.pca.fit(1).eigenvalues, [10 * frame.a.var()])
    close(frame.rolling(5).pca.fit(1).eigenvalues.iloc[-1], [10 * frame.a.tail(5).var()])


@pytest.mark.parametrize("way", IN_MEMORY)
@pytest.mark.parametrize("form", ["exact", "rounded", "gap", "mean"])
def test_a_totals_row_is_refused(df, way, form):
    if form == "gap":
        df.loc[3, "a"] = np.nan
    df.loc[60] = {**df[[*"abc"]].sum().round(1 if form == "rounded" else 15), "g": "x"}
    if form == "mean":
        df.loc[60, "c"] /= 60
    with pytest.raises(ValueError, match="last row, 60, is the total"):
        FITS[way](df)


@pytest.mark.parametrize("n", [4, 8, 30, 300])
@pytest.mark.parametrize("centre", [0, 1, 100])
def test_totals_are_found_whatever_the_level(rng, n, centre):
    for _ in range(20):
        frame = pd.DataFrame(rng.normal(centre, size=(n, 3)))
        frame.loc["Total"] = frame.sum()
        with pytest.raises(ValueError, match="'Total', is the total"):
            frame.pca.fit(1)


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.normal(size=size),
        lambda rng, size: rng.lognormal(0, 2, size),
        lambda rng, size: rng.poisson(0.4, size),
        lambda rng, size: rng.integers(0, 2, size),
        lambda rng, size: rng.integers(-2, 3, size),
        lambda rng, size: rng.integers(1, 11, size),
    ],
    ids=["normal", "lognormal", "sparse", "binary", "signed", "ratings"],
)
def test_random_small_tables_raise_no_alarm(rng, draw):
    alarms = []
    for _ in range(400):
        frame = pd.DataFrame(draw(rng, (rng.integers(5, 13), rng.integers(2, 6))))
        if frame.var().any():
            try:
                with warnings.catch_warnings(action="error"):
                    frame.pca.fit(1)
            except (ValueError, UserWarning) as error:
                alarms.append((frame.T.to_numpy().tolist(), str(error)[:40]))
    assert not alarms


def test_one_and_one_among_zeros_are_no_total():
    frame = pd.DataFrame({"a": [0, 1, 0, 0, 0, 1], "b": [1, 0, 0, 1, 0, 2]})
    close(frame.pca.fit().eigenvalues, spectrum(frame))


@pytest.mark.parametrize("index", [[], ["date"], ["date", "ticker"]])
@pytest.mark.parametrize("dates", [pd.to_datetime, list])
def test_a_long_table_is_told_to_pivot(rng, index, dates):
    days = dates([f"2020-01-{day:02}" for day in range(1, 21) for _ in "ABC"])
    long = pd.DataFrame({"date": days, "ticker": [*"ABC"] * 20, "value": rng.normal(size=60)})
    long = long.set_index(index) if index else long
    reset = ".reset_index()" * bool(index)
    advice = f"df{reset}.pivot(index='date', columns='ticker', values='value')"
    assert advice in repr(long.pca.fit())
    with pytest.raises(ValueError, match="pivot") as caught:
        long.pca.fit(2)
    assert advice in str(caught.value)


def test_other_tables_are_not_told_to_pivot(df):
    assert "pivot" not in repr(df.pca.fit()) + repr(df[["a"]].pca.fit())
