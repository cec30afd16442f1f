import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pca_accessor
from tests.support import by_svd, close, field, flat, punched, sst, table


@pytest.mark.parametrize("seed", range(6))
def test_a_table_is_the_same_in_every_container(seed):
    rng = np.random.default_rng(seed)
    frame = punched(rng, table(rng, rng.integers(30, 60), rng.integers(3, 7), noise=1), 0.02)
    options = {
        "standardize": seed % 2 == 1,
        "missing": ["listwise", "pairwise", "impute"][seed % 3],
    }
    want = frame.pca.fit(2, **options)
    dataset = frame.to_xarray().pca.fit(2, **options)
    array = xr.DataArray(frame, dims=["row", "name"]).T.pca.fit(2, dim="row", **options)
    for result in (dataset, array):
        close(result.scores, want.scores)
        close(result.observations.outliers().spe, want.observations.outliers().spe)
    close(dataset.loadings.to_dataarray(), want.loadings)
    close(array.loadings, want.loadings)


def test_masks_blank_steps_and_isolated_gaps(rng):
    data = field(rng)
    data[:, 0, :2] = data[3] = data[7, 2, 2] = np.nan
    result = data.pca.fit(3)
    assert result.n_obs == 28
    assert result.loadings.isnull().sum() == 2 * 3
    close(result.scores, by_svd(flat(data)[:, 2:], 3).scores)
    close(result.transform(data), result.scores)
    assert result.scores[[3, 7]].isnull().all()


def test_dimensions_and_coordinates_are_kept(rng):
    data = field(rng).transpose("lat", "time", "lon").drop_vars("lon")
    data = data.assign_coords(month=data.time.dt.month, area=(("lat", "lon"), rng.random((4, 5))))
    result = data.pca.fit(2)
    assert result.loadings.dims == ("lat", "component", "lon")
    assert set(result.loadings.coords) == {"lat", "area", "component"}
    assert result.loadings.lat.values.tolist() == [60, 30, 0, -30]
    assert set(result.scores.coords) == {"time", "month", "component"}
    xr.testing.assert_allclose(data.pca.fit().reconstruct(), data)


def test_cftime(rng, tmp_path):
    dates = xr.date_range("2000", periods=30, calendar="360_day", use_cftime=True)
    result = field(rng).assign_coords(time=dates).pca.fit(2)
    assert result.scores.indexes["time"].equals(dates)
    assert isinstance(result.observations.outliers().index, xr.CFTimeIndex)
    result.scores.to_netcdf(tmp_path / "scores.nc")


def test_several_sample_dimensions(rng):
    data = xr.concat([field(rng), field(rng)], pd.Index(["a", "b"], name="member"))
    weights = xr.DataArray([3, 1], {"member": ["b", "a"]})
    result = data.pca.fit(2, dim=["member", "time"], weights=weights)
    assert result.scores.dims == ("member", "time", "component")
    want = by_svd(data.values.reshape(60, -1), 2, weights=np.repeat([1, 3], 30))
    close(result.scores.values.reshape(60, 2), want.scores)
    close(result.transform(data.sel(member="b")), result.scores[1])
    close(result.transform(data[1, 4]), result.scores[1, 4])
    close(result.inverse_transform(result.scores[1]), result.reconstruct()[1])


@pytest.mark.parametrize("steps", [50, 1100], ids=["copied", "in views"])
def test_strided_fields_give_the_same_answer(rng, steps):
    data = field(rng, steps, np.linspace(-80, 80, 40), np.arange(50.0))
    turned = data.isel(lat=slice(None, None, -1)).transpose("lon", "time", "lat")
    close(turned.pca.fit(3).scores, data.pca.fit(3).scores, atol=1e-8)


def test_transform_matches_by_label(rng):
    data = field(rng)
    result = data.pca.fit(2)
    later = data.assign_coords(time=data.time + np.timedelta64(9999, "D"))
    shuffled = later.isel(lat=slice(None, None, -1), lon=[2, 0, 1, 4, 3]).T
    close(result.transform(shuffled), result.scores)
    assert result.transform(shuffled).time.equals(later.time)
    xr.testing.assert_allclose(
        result.residuals(shuffled).reindex_like(later).T, later - result.reconstruct().values
    )
    with pytest.raises(ValueError, match="coordinate 'lon' has no entry for 0.0"):
        result.transform(data.assign_coords(lon=data.lon + 1))
    with pytest.raises(ValueError, match="lacks the dimension 'lat'"):
        result.transform(data.isel(lat=0))


def test_curvilinear_grids(rng):
    data = field(rng).drop_vars(["lat", "lon"]).rename(lat="y", lon="x")
    latitude = rng.uniform(-80, 80, (4, 5))
    data.coords["nav"] = ("x", "y"), latitude.T, {"units": "degrees_north"}
    result = data.pca.fit(2, variable_weights="coslat")
    weights = np.cos(np.deg2rad(latitude)).ravel()
    close(result.scores, by_svd(flat(data), 2, variable_weights=weights).scores)
    assert result.loadings.nav.equals(data.nav)
    with pytest.raises(ValueError, match="coordinate 'nav' differs"):
        result.transform(data.assign_coords(nav=data.nav + 1))


def test_a_files_own_dataset_fits_as_it_is():
    data = sst()
    result = data.assign(sst=data.sst.expand_dims(depth=[0.0], axis=1)).pca.fit(2)
    assert result.loadings.sst.dims == ("component", "depth", "latitude", "longitude")
    assert set(result.excluded) == {"cell bounds"}
    close(result.scores, data.sst.pca.fit(2).scores)


def test_variables_on_different_grids_and_balance(rng):
    wind = 100 * field(rng, lat=(10.0, 20), lon=(5.0,)).rename(lat="latitude", lon="x")
    index = ("time", rng.normal(size=30))
    data = xr.Dataset(
        {"t": field(rng), "wind": wind, "index": index, "mask": wind[0].drop_vars("time")}
    )
    result = data.pca.fit(variable_weights=["coslat", "balance"])
    assert result.loadings.wind.dims == ("component", "latitude", "x")
    assert result.excluded.to_dict() == {"mask": "not along 'time'"}
    shares = (result.scaled_loadings**2).sum().to_dataarray()
    close(shares, 1)
    xr.testing.assert_allclose(result.reconstruct(), data.drop_vars("mask"))
    with pytest.raises(ValueError, match="lacks the data variable 'wind'"):
        result.transform(data.drop_vars("wind"))


def test_variable_weights_of_every_kind(rng):
    data = field(rng)
    data[:, 0, 0] = np.nan
    area = xr.ones_like(data[0].drop_vars("time")) * np.cos(np.deg2rad(data.lat))
    area[0, 0] = np.nan
    want = data.pca.fit(2, variable_weights="coslat").eigenvalues
    for weights in (
        area[::-1].T,
        area[:, 1].drop_vars("lon"),
        area.to_dataset(name="t2m"),
        [area**0.5] * 2,
    ):
        close(data.to_dataset().pca.fit(2, variable_weights=weights).eigenvalues, want)
    close(data.pca.fit(2, variable_weights=[{"t2m": 3}, "coslat"]).eigenvalues, 3 * want)
    with pytest.raises(ValueError, match="variable_weights="):
        data.pca.fit(weights=area)
    with pytest.raises(ValueError, match="weights="):
        data.pca.fit(variable_weights=data.time.dt.month)


@pytest.mark.parametrize("longitudes", [3, 40])
def test_the_pole_has_no_weight_but_is_reconstructed(rng, longitudes):
    data = field(rng, lat=np.float32([90, 45, 0]), lon=np.arange(longitudes))
    data[:, 0] = 2 * data[:, 1] + 7
    result = data.pca.fit(variable_weights="coslat")
    assert (result.loadings[:5, 0] == 0).all()
    close(result.reconstruct(), data, atol=1e-7)
    close(result.variables.correlations[:5, 0], result.variables.correlations[:5, 1])


@pytest.mark.parametrize("as_dataset", [False, True])
def test_every_table_can_be_written_and_only_data_has_units(rng, tmp_path, as_dataset):
    data = field(rng)
    data.lat.attrs["units"] = "degrees_north"
    given = data.to_dataset().assign_attrs(title="run") if as_dataset else data
    result = given.pca.fit(2)
    rows, variables = result.observations, result.variables
    groups = given.groupby("time.season").pca.fit(2)
    with_units = [result.reconstruct(), result.residuals(), result.mean, variables.patterns]
    without = [
        *(result.loadings, result.scaled_loadings, result.scores, result.standardized_scores),
        *(result.eigenvalues, result.explained_variance_ratio, result.scale),
        *(variables.correlations, variables.communalities, rows.cos2, rows.mahalanobis),
        *(rows.t2_contributions, result.inference.loading_standard_errors()),
        *(result.rotate("promax").component_correlations, groups.loadings, groups.n_obs),
        given.rolling(time=9).pca.fit(2).loadings,
    ]
    for i, each in enumerate([*with_units, *without]):
        each.to_netcdf(tmp_path / f"{i}.nc")
        array = each.t2m if isinstance(each, xr.Dataset) else each
        assert array.attrs.get("units") == ("K" if i < len(with_units) else None)
    assert result.reconstruct().attrs == given.attrs
    assert as_dataset or result.reconstruct().name == "t2m"


def test_a_dimension_or_variable_named_component(rng):
    data = field(rng).rename(lon="component")
    result = data.pca.fit(2)
    assert result.loadings.dims == ("pca_component", "lat", "component")
    close(result.inverse_transform(result.scores), result.reconstruct())
    table_ = table(rng, 9, 3).set_axis(["component", "pca", "PC1"], axis=1)
    assert list(table_.to_xarray().pca.fit().loadings) == list(table_)


def test_the_sample_dimension_must_be_clear(rng):
    data = field(rng).drop_vars("time").rename(time="step")
    for dim in (None, "time", []):
        with pytest.raises(ValueError, match="dim=") as caught:
            data.pca.fit(dim=dim)
        assert all(repr(name) in str(caught.value) for name in data.dims)


def test_orient_by_coordinates(rng):
    result = field(rng).pca.fit(2)
    for lat in (60, 30, 0):
        cell = {"lat": lat, "lon": 90}
        assert result.orient({"PC2": cell}).loadings.sel(component="PC2", **cell) > 0
    with pytest.raises(ValueError, match="one cell"):
        result.orient({"PC1": {"lat": 0}})


def test_edits_never_change_answers(rng):
    data = field(rng).assign_coords(tag=("lat", [1, 2, 3, 4]))
    result = data.pca.fit(2)
    scores, loadings = result.scores, result.loadings
    result.scores[0] = result.loadings[0] = result.loadings.tag.values[0] = 0
    data[0, 0, 0] += 0.001
    data.tag.values[1] = 0
    assert result.scores.identical(scores)
    assert result.loadings.identical(loadings)
    with pytest.raises(ValueError, match="changed in place"):
        result.residuals()


def test_text_in_a_dataset(penguins):
    data = penguins.astype({"species": object}).to_xarray()
    close(data.pca.fit().scores, penguins.pca.fit().scores)
    with pytest.raises(ValueError, match="'mass' holds numbers stored as text"):
        data.assign(mass=data.body_mass_g.astype(str)).pca.fit()


def test_edits_of_gaps_and_of_constants(rng):
    data = field(rng)
    data[:, 0, 0], data[3, 1, 1] = 1.0, np.nan
    listwise, imputed = data.pca.fit(2, standardize=True), data.pca.fit(2, missing="impute")
    listwise.residuals()
    data[0, 0, 0] = 99
    with pytest.raises(ValueError, match="changed in place"):
        listwise.residuals()
    data[0, 0, 0], data[3, 1, 1] = 1, 0
    with pytest.raises(ValueError, match="changed in place"):
        imputed.residuals()


def stations(rng, **coords):
    values = rng.normal(size=(50, 3)) * [1, 5, 20]
    return xr.DataArray(values, {k: ("station", v) for k, v in coords.items()}, ["time", "station"])


def test_stations_are_matched_by_their_names(rng):
    data = stations(rng, rank=[2, 1, 3], name=["a", "b", "c"])
    result = data.pca.fit(2)
    close(result.transform(data[:, ::-1]), result.scores)
    with pytest.raises(ValueError, match="coordinate 'name' has no entry"):
        result.transform(data.assign_coords(name=("station", ["a", "b", "z"])))


@pytest.mark.parametrize(
    "coords", [{"id": [17, 4, 9]}, {"id": ["a", "b", "c"], "station": [0, 1, 2]}]
)
def test_stations_that_may_be_others_are_refused(rng, coords):
    data = stations(rng, **coords)
    with pytest.raises(ValueError, match="coordinate 'id' differs"):
        data.pca.fit(2).transform(data.assign_coords(id=("station", coords["id"][::-1])))


def test_other_coordinates_do_not_get_in_the_way(rng):
    data = stations(rng, station=[5, 6, 7], count=[9, 9, 9], note=np.array(["a", None, "a"]))
    result = data.pca.fit(2)
    close(result.transform(data.assign_coords(count=data["count"] + 1)), result.scores)
    data = stations(rng, id=np.array([1, 2, 3], ">i4"))
    close(data.pca.fit(2).transform(data), data.pca.fit(2).scores)
    data = field(rng)
    result = data.stack(cell=["lat", "lon"]).pca.fit(2)
    close(result.transform(data.stack(cell=["lon", "lat"])), result.scores)


def test_two_fits_correlate_without_confusing_their_components(rng):
    first, second = field(rng).pca.fit(2), field(rng).pca.fit(2)
    want = np.corrcoef(first.scores[:, 0], second.scores[:, 1])[0, 1]
    close(first.correlate(second.scores).sel(component="PC1", other_component="PC2"), want)
    close(first.correlate(second.scores.sel(component="PC2")).sel(component="PC1"), want)


def test_residuals_do_not_claim_the_valid_range(rng):
    data = (field(rng) + 280).assign_attrs(units="K", valid_range=[185.0, 330.0])
    result = data.pca.fit(2)
    assert "valid_range" in result.reconstruct().attrs
    for residuals in (result.residuals(), data.rolling(time=25).pca.fit(2).residuals()):
        assert residuals.attrs["units"] == "K"
        assert "valid_range" not in residuals.attrs


def test_orient_finds_cells_by_any_coordinates(rng):
    data = field(rng)
    lat, lon = (each.variable for each in xr.broadcast(data.lat, data.lon))
    curved = data.drop_vars(["lat", "lon"]).rename(lat="y", lon="x")
    curved = curved.assign_coords(lat=(("y", "x"), lat.values), lon=(("y", "x"), lon.values))
    for place in ({"lat": 28, "lon": 91.0}, {"lat": 0.0, "lon": 270}):
        want = data.pca.fit(2).orient({"PC2": place}).scores
        for other in (curved, data.stack(cell=["lat", "lon"])):
            close(other.pca.fit(2).orient({"PC2": place}).scores, want)
    with pytest.raises(ValueError, match="does not pick out one cell"):
        curved.pca.fit(2).orient({"PC2": {"lat": 30.0}})


def test_a_single_step_of_maps_and_series_is_scored(rng):
    data = field(rng).to_dataset(name="map")
    data["profile"] = ("time", "level"), rng.normal(size=(30, 3))
    data["series"] = "time", rng.normal(size=30)
    data["count"] = "time", pd.array(rng.integers(9, size=30), dtype="Int64")
    result = data.pca.fit(2)
    xr.testing.assert_allclose(result.transform(data.isel(time=4)), result.scores.isel(time=4))


def test_the_variables_of_a_labelled_dataset_do_not_share_attrs(rng):
    data = table(rng, 30, 3).to_xarray()
    first, second, _ = data.data_vars
    data[first].attrs["units"] = "K"
    result = data.pca.fit()
    for labelled in (result.mean, result.reconstruct()):
        assert (labelled[first].attrs, labelled[second].attrs) == ({"units": "K"}, {})


def test_the_attrs_of_coordinates_are_shared_with_nobody(rng):
    data = field(rng)
    data.lat.attrs["actual_range"] = np.array([-30.0, 60])
    result = data.pca.fit(2)
    result.loadings.lat.attrs["actual_range"][0] = 0
    data.lat.attrs["actual_range"][1] = 0
    assert data.lat.attrs["actual_range"].tolist() == [-30, 0]
    assert result.loadings.lat.attrs["actual_range"].tolist() == [-30, 60]


def test_a_grid_indexed_by_a_tree_of_points(rng, tmp_path):
    places = {name: (("y", "x"), rng.uniform(0, 60, (3, 4))) for name in ("lat", "lon")}
    plain = xr.DataArray(rng.normal(size=(30, 3, 4)), places, ["time", "y", "x"])
    data = plain.set_xindex(list(places), xr.indexes.NDPointIndex)
    result, want = (each.pca.fit(2, variable_weights="coslat") for each in (data, plain))
    result.save(tmp_path / "result")
    for each in (result, pca_accessor.load(tmp_path / "result")):
        close(each.transform(data), want.scores)
    close(result.observations.outliers().t2, want.observations.outliers().t2)
    with pytest.raises(ValueError, match="coordinate 'lat' differs"):
        result.transform(data.isel(x=[3, 2, 1, 0]))


def test_no_steps_of_chunked_grids_give_no_scores(rng):
    data = field(rng).to_dataset(name="map").assign(series=("time", rng.normal(size=30)))
    result = data.pca.fit(2)
    assert result.transform(data.chunk(time=10).isel(time=[])).compute().shape == (0, 2)
