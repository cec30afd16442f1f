"""Fields as netCDF files hold them: packing, roles, grids, units, lazy arrays and sea ice."""

import dask.array as da
import numpy as np
import pandas as pd
import pint
import pytest
import scipy.sparse
import xarray as xr

import pca_accessor
from tests.support import close

UNITS = pint.UnitRegistry()
#: Each way to fit, and the steps that its last eigenvalues come from.
WAYS = {
    "plain": (lambda data: data, slice(None)),
    "dask": (lambda data: data.chunk(time=20), slice(None)),
    "groups": (lambda data: data.groupby("time.year"), slice(-12, None)),
    "dask groups": (lambda data: data.chunk(time=20).groupby("time.year"), slice(-12, None)),
    "windows": (lambda data: data.rolling(time=20, min_periods=10), slice(-20, None)),
}


def make_field(values):
    n, rows, columns = values.shape
    coords = {
        "time": pd.date_range("2000", periods=n, freq="MS"),
        "lat": np.linspace(-30, 60, rows),
        "lon": 10.0 * np.arange(columns),
    }
    return xr.DataArray(values, coords, name="t")


@pytest.fixture
def field(rng):
    return make_field(rng.normal(size=(48, 3, 4)))


def spectrum(values):
    rows = np.asarray(values, float).reshape(len(values), -1)
    return np.linalg.eigvalsh(np.cov(rows[~np.isnan(rows).any(axis=1)].T))[::-1][:2]


def assert_fits_as(way, data, values, **options):
    prepare, steps = WAYS[way]
    result = prepare(data).pca.fit(2, missing="listwise", **options)
    close(np.ravel(result.eigenvalues)[-2:], spectrum(np.asarray(values)[steps]))
    return result


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "attrs",
    [
        {"_FillValue": -9999},
        {"missing_value": [-9999, -1e4]},
        {"nodata": -9999},
        {"_FillValue": -9999, "scale_factor": 0.5, "add_offset": 273.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.int32, float])
def test_undecoded_values_are_decoded(field, way, attrs, dtype):
    raw = (100 * field).round().astype(dtype).assign_attrs(attrs)
    raw[-3, 1, 1] = -9999
    before = raw.copy()
    plain = raw.where(raw != -9999).drop_attrs() * attrs.get("scale_factor", 1)
    plain += attrs.get("add_offset", 0)
    result = assert_fits_as(way, raw, plain)
    xr.testing.assert_identical(raw, before)
    if way in ("plain", "dask"):
        close(result.transform(WAYS[way][0](raw)), result.transform(plain))
        assert not attrs.keys() & result.reconstruct().attrs.keys()
        assert not attrs.keys() & result.residuals(raw).attrs.keys()
        other = result.correlate(raw[:, 1, 1])
        close(other, result.correlate(plain[:, 1, 1]))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_an_unwritten_step_is_named(field, way, dtype):
    field = field.astype(dtype)
    field[-1] = 9.969209968386869e36
    with pytest.raises(ValueError, match=r"fill value 9\.96921e\+36"):
        WAYS[way][0](field).pca.fit(2)


def test_an_unwritten_step_is_named_in_new_data(field):
    result, new = field.pca.fit(2), field.copy()
    new[-1] = 9.969209968386869e36
    for call in (result.transform, result.correlate, lambda x: result.diagnose(x).mahalanobis):
        with pytest.raises(ValueError, match="fill value"):
            call(new)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "attrs",
    [
        {"ancillary_variables": "x absent"},
        {"cell_measures": "area: x"},
        {"grid_mapping": "x: lat lon"},
        {"formula_terms": "a: absent ps: x"},
        {"time_avg_info": "T1,x,DT"},
        {},
    ],
    ids=str,
)
def test_supporting_variables_are_left_out(field, way, attrs):
    extra = (9 * field**2).assign_attrs({} if attrs else {"flag_values": [0, 1]})
    data = xr.Dataset({"t": field.assign_attrs(attrs), "x": extra})
    assert list(assert_fits_as(way, data, field).excluded.keys()) == ["x"]


def test_a_supporting_variable_on_its_own_fits(field):
    flags = (field > 0).astype(int).assign_attrs(flag_values=[0, 1])
    assert_fits_as("plain", flags, flags)
    data = xr.Dataset({"area": field.assign_attrs(cell_measures="area: absent"), "u": field**2})
    assert data.pca.fit(2).excluded.empty


def curvilinear(field, standard_name):
    data = field.rename(lat="y", lon="x")
    data.y.attrs["standard_name"] = standard_name
    true = xr.DataArray(np.linspace(30, 75, 12).reshape(3, 4), dims=["y", "x"])
    return data.assign_coords(lat=true.assign_attrs(units="degrees_north"))


@pytest.mark.parametrize("way", WAYS)
def test_coslat_follows_a_rotated_grid(field, way):
    weighted = field * np.sqrt(np.cos(np.deg2rad(field.lat)))
    assert_fits_as(way, curvilinear(field, "grid_latitude"), weighted, variable_weights="coslat")


def test_coslat_refuses_a_projected_grid(field):
    with pytest.raises(ValueError, match="cell areas"):
        curvilinear(field, "projection_y_coordinate").pca.fit(2, variable_weights="coslat")


def quantity(array, units):
    return array.copy(data=UNITS.Quantity(array.data, units))


@pytest.mark.parametrize("way", WAYS)
def test_quantities_fit(field, way):
    assert_fits_as(way, quantity(field, "m"), field)


@pytest.mark.parametrize("lazy", [False, True])
def test_new_quantities_are_converted(field, lazy):
    scores, new = field.pca.fit(2).scores, field.chunk(time=20) if lazy else field
    in_chunks = quantity(field / 1000, "km").chunk(time=20)
    for fitted in (quantity(field, "m"), field.assign_attrs(units="m")):
        result = fitted.pca.fit(2)
        close(result.transform(quantity(new / 1000, "km")), scores)
        close(result.transform(in_chunks), scores)
        close(result.residuals(quantity(new / 1000, "km")), result.residuals())
        with pytest.raises(ValueError, match="units"):
            result.transform(quantity(new, "s"))
    close(quantity(field, "degC").pca.fit(2).transform(quantity(new + 273.15, "K")), scores)
    groups = quantity(field, "m").groupby("time.year").pca.fit(2)
    close(groups.transform(quantity(new / 1000, "km").groupby("time.year")), groups.scores)


def test_quantities_are_converted_to_units_in_the_spelling_of_netcdf(field):
    result = field.assign_attrs(units="m s-1").pca.fit(2)
    close(result.transform(quantity(3.6 * field, "km/h")), result.scores)


def test_an_unwritten_weight_is_a_gap(field):
    areas = field.lat.copy(data=[9.969209968386869e36, 1, 1])
    with pytest.raises(ValueError, match="variable_weights is NaN for 'lat=-30"):
        field.pca.fit(2, variable_weights=areas)
    assert_fits_as("plain", field.where(field.lat > 0), field[:, 1:], variable_weights=areas)


def test_quantities_as_weights_and_other_data(field):
    w, result = np.abs(field[0].drop_vars("time")), field.pca.fit(2)
    assert_fits_as("plain", field, field * w**0.5, variable_weights=quantity(w, "m^2"))
    close(result.correlate(quantity(field, "m")), result.correlate(field))


@pytest.mark.parametrize(
    "pair",
    ["K|kelvin", "m/s|m s-1", "m s**-1|meter / second", "degC|degrees Celsius", "hPa|mbar", "K|",
     "kg m-2 s-1|kg/m2/s", "kg/(m2 s)|kg m-2 s-1", "W m-2|W/m^2", "m.s-1|m/s", "1|kg kg-1"],
)  # fmt: skip
def test_spellings_of_one_unit_match(field, pair):
    ours, theirs = pair.split("|")
    result = field.assign_attrs(units=ours).pca.fit(2)
    close(result.transform(field.assign_attrs(units=theirs)), result.scores)


@pytest.mark.parametrize(
    "pair", ["K|degC", "m|km", "Pa|hPa", "mm/day|mm/s", "1|%", "m s-1|m s-2", "ms|m", "1e-3|1"]
)
def test_other_units_are_refused(field, pair):
    ours, theirs = pair.split("|")
    result = field.assign_attrs(units=ours).to_dataset().pca.fit(2)
    for call in (result.transform, result.diagnose, result.residuals):
        with pytest.raises(ValueError, match=f"units '{ours}'.* in '{theirs}'"):
            call(field.assign_attrs(units=theirs).to_dataset())


def test_unknown_chunk_sizes_are_named(rng):
    values = da.from_array(rng.normal(size=(40, 3)), (10, 3))
    data = xr.DataArray(values[values[:, 0] > 0], dims=["time", "x"])
    result = xr.DataArray(values, dims=["time", "x"]).pca.fit(2)
    for call in (pca_accessor.fit, result.transform):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call(data)


@pytest.mark.parametrize("way", ["plain", "groups"])
@pytest.mark.parametrize(
    "kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.coo_matrix, "masked"]
)
def test_sparse_and_masked_chunks(field, way, kind):
    values = field.to_numpy().reshape(48, 12).clip(0)
    chunks = da.from_array(values.copy(), (20, 6))
    if kind == "masked":
        chunks = da.ma.masked_equal(chunks, values.max())
        values[values == values.max()] = np.nan
    else:
        chunks = chunks.map_blocks(kind)
    data = xr.DataArray(chunks, {"time": field.time}, ["time", "x"])
    result = assert_fits_as(way, data, values)
    if way == "plain":
        close(result.transform(data), result.transform(data.copy(data=values)))


@pytest.mark.parametrize("way", ["plain", "groups", "windows"])
def test_an_open_file_stays_unloaded(field, tmp_path, way):
    w, area = 1 + field[:, 0, 0].drop_vars(["lat", "lon"]) ** 2, 1 + field[0].drop_vars("time") ** 2
    data = xr.Dataset({"t": field, "w": w, "area": area, "note": ("time", ["x"] * 48), "crs": 0})
    data.t.attrs["grid_mapping"] = "crs"
    data.to_netcdf(tmp_path / "a.nc")
    prepare = WAYS[way][0]
    expected = prepare(data).pca.fit(2, weights="w", variable_weights=area)
    with xr.open_dataset(tmp_path / "a.nc") as opened:
        before = repr(opened)
        result = prepare(opened).pca.fit(2, weights="w", variable_weights=opened.area)
        prepare(opened.t).pca.fit(2, weights=opened.w)
        if way != "windows":
            close(result.transform(prepare(opened)), expected.scores)
        if way == "plain":
            result.correlate(opened.t)
        assert repr(opened) == before
    close(result.eigenvalues, expected.eigenvalues)


def test_too_large_a_file_is_refused(tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        for dim in ("time", "y", "x"):
            file.createDimension(dim, 20_000)
        file.createVariable("t", "f4", ("time", "y", "x"), chunksizes=(1, 100, 100))
    with xr.open_dataset(tmp_path / "a.nc") as opened, pytest.raises(MemoryError, match="chunks="):
        opened.pca.fit(2)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("decode_coords", [True, "all"])
def test_reconstruct_keeps_the_grid_mapping(field, tmp_path, lazy, decode_coords):
    crs = xr.DataArray(0, attrs={"grid_mapping_name": "latitude_longitude"})
    xr.Dataset({"t": field.assign_attrs(grid_mapping="crs"), "crs": crs}).to_netcdf(
        tmp_path / "a.nc"
    )
    data = xr.load_dataset(tmp_path / "a.nc", decode_coords=decode_coords)
    result = (data.chunk(time=20) if lazy else data).pca.fit(12)
    result.save(tmp_path / "a.pca")
    loaded = pca_accessor.load(tmp_path / "a.pca")
    for each in (result.reconstruct(), loaded.inverse_transform(result.scores)):
        xr.testing.assert_allclose(each, data)
        assert (each.crs.attrs, each.t.attrs) == (crs.attrs, data.t.attrs)
    assert result.residuals(data).crs.attrs == crs.attrs


def icy_anomalies(rng, dtype, freezing, rows):
    # Months of unequal count round differently. Kelvins take a longer record to do so.
    months = 134 if freezing < 0 else 254
    sst = make_field(rng.normal(freezing + 15, size=(months, 6, 5)).astype(dtype))
    sst[:, :rows] = freezing
    anomalies = (sst.groupby("time.month") - sst.groupby("time.month").mean()).drop_vars("month")
    assert (anomalies[:, :rows].std("time") > 0).all()
    return anomalies


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("dtype", "freezing", "factor"),
    [(np.float32, -1.8, 1), (np.float32, -1.8, 0.7), (np.float32, 271.35, 1), (float, -1.9, 1)],
)
@pytest.mark.parametrize("rows", [2, 5])
def test_the_rounding_under_ice_sits_out(rng, way, dtype, freezing, factor, rows):
    anomalies = factor * icy_anomalies(rng, dtype, freezing, rows)[:132]
    sea = anomalies[:, rows:].astype(float)
    standardized = sea / sea[WAYS[way][1]].std("time", ddof=1)
    result = assert_fits_as(way, anomalies, standardized, standardize=True)
    if way in ("plain", "dask"):
        close(result.transform(anomalies), result.scores)


def test_small_cells_that_truly_vary_take_part(field):
    field[:, 0] *= 1e-7
    assert_fits_as("plain", field, field / field.std("time", ddof=1), standardize=True)


def test_rare_drizzle_is_no_rounding(field):
    field = 10 * np.abs(field)
    field[:, 0, 0] = 0.01 * (np.arange(48) % 16 == 0)
    assert_fits_as("plain", field, field / field.std("time", ddof=1), standardize=True)


@pytest.mark.parametrize("way", ["plain", "dask", "groups"])
@pytest.mark.parametrize("blank", [False, True])
def test_a_few_ice_cells_that_cost_many_steps_draw_a_warning(rng, way, blank):
    data = make_field(rng.normal(size=(50, 6, 10)))
    data[:45:3, 0] = np.nan
    if blank:
        data[1] = np.nan
    with pytest.warns(UserWarning, match=f"{15 + blank} of 50 .* 10 of 60 cells") as caught:
        WAYS[way][0](data).pca.fit(1)
    mask = str(caught[0].message).partition("Mask those with ")[2].partition(", or pass")[0]
    assert_fits_as("plain", eval(mask, {"data": data}), data[:, 1:])


def test_a_few_lost_or_blank_steps_pass_in_silence(rng):
    data = make_field(rng.normal(size=(50, 6, 10)))
    data[:4, 0] = np.nan
    assert_fits_as("plain", data, data)
    data[10:20] = np.nan
    assert_fits_as("plain", data, data)
