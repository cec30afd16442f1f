import io
import json
import pickle
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import pca_accessor
from tests.examples import EXAMPLES, STORED
from tests.labels.test_pandas import INDEXES
from tests.support import A, close, field, table

SHARED = ["loadings", "scores", "eigenvalues", "explained_variance_ratio", "n_obs"]
SCALED = ["scaled_loadings", "standardized_scores"]
MEMBERS = {
    "PCAResult": [*SHARED, *SCALED, "mean", "scale", "rank"],
    "RotatedPCAResult": [*SCALED, "explained_variance_ratio", "component_correlations"],
    "GroupedPCAResult": SHARED,
    "CommonPCAResult": [*SHARED, "covariances", "score_correlations"],
    "RollingPCAResult": [*SHARED, "drift"],
}
#: Only a partial common model has these.
SPECIFIC = ["specific_loadings", "specific_eigenvalues"]
PARTIAL = {"common", "xarray_partial_common"}


def assert_same(found, want, exact=True, partial=False):
    assert type(found) is type(want)
    if exact or type(want).__name__ != "CommonPCAResult":  # A version 1 file has normal theory.
        assert repr(found) == repr(want)
    assert found.excluded.to_dict() == want.excluded.to_dict()
    for name in MEMBERS[type(want).__name__] + SPECIFIC * partial:
        left, right = getattr(found, name), getattr(want, name)
        assert type(left) is type(right)
        if isinstance(right, xr.Dataset | xr.DataArray):
            (xr.testing.assert_identical if exact else xr.testing.assert_allclose)(left, right)
        elif isinstance(right, pd.DataFrame | pd.Series):
            equal = assert_frame_equal if right.ndim == 2 else assert_series_equal
            equal(left, right, **{"check_exact": True} if exact else {"rtol": 1e-9, "atol": 1e-7})
        else:
            assert left == right
        close(
            *(x.to_dataarray() if isinstance(x, xr.Dataset) else x for x in (left, right)),
            atol=1e-7,
        )


def reloaded(result, folder):
    result.save(folder / "result")
    return pca_accessor.load(folder / "result")


@pytest.mark.parametrize("kind", EXAMPLES)
def test_every_kind_of_result_comes_back(kind, tmp_path):
    result = EXAMPLES[kind]()
    loaded = reloaded(result, tmp_path)
    for each in (loaded, reloaded(loaded, tmp_path), pickle.loads(pickle.dumps(result))):
        assert_same(each, result, partial=kind in PARTIAL)


#: A new fit of these treats its gaps otherwise, so their tables were kept as they were saved.
AS_SAVED = json.loads((STORED / "tables.json").read_text("utf-8"))


@pytest.mark.parametrize("kind", AS_SAVED)
def test_version_1_windows_keep_their_own_numbers(kind):
    loaded = pca_accessor.load(STORED / f"{kind}.pca")
    for name, values in AS_SAVED[kind].items():
        close(getattr(loaded, name), np.array(values, dtype=float))


@pytest.mark.parametrize("kind", [kind for kind in EXAMPLES if kind not in AS_SAVED])
def test_version_1_files_keep_opening(kind):
    assert_same(
        pca_accessor.load(STORED / f"{kind}.pca"),
        EXAMPLES[kind](),
        exact=False,
        partial=kind in PARTIAL,
    )


def test_every_stored_file_is_an_example():
    assert {path.stem for path in STORED.glob("*.pca")} == set(EXAMPLES)


@pytest.mark.parametrize("kind", [*INDEXES, "arrow", "string"])
def test_every_label_type_comes_back(kind, tmp_path):
    texts = {"arrow": pd.ArrowDtype(pa.string()), "string": "string"}
    index = (
        INDEXES[kind]
        if kind in INDEXES
        else pd.Index(["a", None, "km/h", "é\0"], dtype=texts[kind])
    )
    data = A.set_axis(index).set_axis(index.dropna().unique()[:2], axis=1)
    loaded = reloaded(data.pca.fit(), tmp_path)
    assert_index_equal(loaded.scores.index, index, exact=True)
    assert getattr(loaded.scores.index, "freq", None) == getattr(index, "freq", None)
    assert_index_equal(loaded.loadings.index, data.columns, exact=True)
    close(loaded.transform(data), A)


def test_xarray_labels_come_back(rng, tmp_path):
    dates = xr.date_range("2000", periods=30, calendar="noleap", use_cftime=True)
    data = field(rng).assign_coords(time=dates, height=2.0, tag=("lat", list("abcd")))
    for each in (data, data.stack(cell=["lat", "lon"]), data.rename(None).drop_vars("lon")):
        result = each.pca.fit(2)
        loaded = reloaded(result, tmp_path)
        assert_same(loaded, result)
        xr.testing.assert_identical(loaded.reconstruct(), result.reconstruct())


def test_a_file_holds_the_model_but_not_the_data(rng, tmp_path):
    data = table(rng, 3000, 40)
    result = data.pca.fit(2)
    loaded = reloaded(result, tmp_path)
    assert (tmp_path / "result").stat().st_size < data.to_numpy().nbytes / 8
    assert_frame_equal(loaded.diagnose(data).outliers(), result.diagnose(data).outliers())
    assert_frame_equal(loaded.inference.bartlett(), result.inference.bartlett())
    close(loaded.residuals(data), result.residuals())
    for member in (loaded.residuals, loaded.observations.outliers):
        with pytest.raises(ValueError, match="saved result does not hold"):
            member()
    close(pickle.loads(pickle.dumps(result)).residuals(), result.residuals())


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "result"
    A.pca.fit().save(path)
    before = path.read_bytes()
    with pytest.raises(TypeError, match="cannot be saved"):
        A.set_axis([object() for _ in range(4)]).pca.fit().save(path)

    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        A.pca.fit(1).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def rewritten(content, **changes):
    arrays = dict(np.load(io.BytesIO(content)))
    header = json.loads(arrays["header"].tobytes()) | changes.pop("header", {})
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(file := io.BytesIO(), **arrays | changes)
    return file.getvalue()


def flipped(content):
    member = zipfile.ZipFile(io.BytesIO(content)).infolist()[2]
    at = member.header_offset + 30 + len(member.filename) + 20 + member.file_size - 1
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: b"a,b\n1,2\n", "damaged"),
        (lambda content: content[:-200], "damaged"),
        (flipped, "damaged"),
        (lambda content: pickle.dumps(A), "damaged"),
        (lambda content: rewritten(content, array0=np.array([print], dtype=object)), "damaged"),
        (lambda content: rewritten(content, header={"result": ["eval", "1"]}), "damaged"),
        (lambda content: rewritten(content, header={"format": "other"}), "damaged"),
        (lambda content: rewritten(content, header={"version": 3}), "newer"),
    ],
)
def test_a_bad_file_is_named(tmp_path, damage, message):
    path = tmp_path / "model.pca"
    path.write_bytes(damage((STORED / "table.pca").read_bytes()))
    with pytest.raises(ValueError, match=f"model.pca.*{message}"):
        pca_accessor.load(path)


@pytest.mark.parametrize("kind", EXAMPLES)
def test_every_kind_goes_to_excel(kind, tmp_path):
    result = EXAMPLES[kind]()
    result.to_excel(tmp_path / "book.xlsx")
    sheets = pd.read_excel(tmp_path / "book.xlsx", sheet_name=None)
    name = "standardized_scores" if kind.endswith("rotated") else "scores"
    close(sheets[name].iloc[:, -2:], getattr(result, name))
    close(sheets["summary"].iloc[:, -3:], result.summary())


def test_labels_stay_text_in_excel(tmp_path):
    labels = ["=1+1", "{=1+1}", "http://example.org", "<r>&</r>"]
    data = A.set_axis(pd.Index(labels, name="=A1")).set_axis(["#N/A", "007"], axis=1)
    data.pca.fit().rename(["=x", "+y"]).to_excel(tmp_path / "book.xlsx")
    book = openpyxl.load_workbook(tmp_path / "book.xlsx")
    assert [cell.value for cell in book["scores"]["A"]] == ["=A1", *labels]
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n", "b"}
    assert not any(cell.hyperlink for cell in cells)


def test_a_table_too_long_for_a_sheet_is_refused(rng, tmp_path):
    with pytest.raises(ValueError, match="'scores' is 1,100,000 x 1"):
        table(rng, 1_100_000, 1).pca.fit().to_excel(tmp_path / "book.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "labels", [pa.array(list("abab")).dictionary_encode(), pa.array(map(Decimal, "1234"))]
)
def test_labels_from_parquet(tmp_path, labels):
    index = pd.Index(pd.arrays.ArrowExtensionArray(labels))
    assert list(reloaded(A.set_axis(index).pca.fit(), tmp_path).scores.index) == list(index)


def test_a_time_zone_from_dateutil(tmp_path):
    index = pd.date_range("2020", periods=4, tz="dateutil/Europe/Paris")
    assert list(reloaded(A.set_axis(index).pca.fit(), tmp_path).scores.index) == list(index)


def test_what_would_not_load_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("pca_accessor.io.codec._zone", lambda zone: "No/Such")
    result = A.set_axis(pd.date_range("2020", periods=4, tz="UTC")).pca.fit()
    (path := tmp_path / "result").write_text("older")
    with pytest.raises(TypeError, match="nothing was saved"):
        result.save(path)
    assert path.read_text() == "older"


@pytest.mark.parametrize("kind", EXAMPLES)
def test_a_member_that_a_file_lacks_has_its_default(kind, tmp_path):
    def without_defaults(value):
        if not isinstance(value, dict):
            return value
        empty = (None, ["list"], ["dict"])
        return {
            k: without_defaults(v)
            for k, v in value.items()
            if v not in empty or k in ("attrs", "left_out", "order", "times")
        }

    result, path = EXAMPLES[kind](), tmp_path / "result"
    result.save(path)
    members = json.loads(np.load(io.BytesIO(path.read_bytes()))["header"].tobytes())["result"]
    fewer = without_defaults(members)
    assert fewer != members
    path.write_bytes(rewritten(path.read_bytes(), header={"result": fewer}))
    assert_same(pca_accessor.load(path), result, partial=kind in PARTIAL)
