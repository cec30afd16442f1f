"""Row weights and variable weights, matched by label and checked."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array
from pca_accessor.labels.columns import plain_array
from pca_accessor.labels.layout import Layout
from pca_accessor.labels.matching import listing, require_labels
from pca_accessor.labels.pandas.mixed import MixedLayout
from pca_accessor.labels.xarray.conventions import decoded
from pca_accessor.labels.xarray.coordinates import aligned
from pca_accessor.labels.xarray.fields import Field
from pca_accessor.labels.xarray.grid import GridLayout
from pca_accessor.matrix.values import is_unwritten
from pca_accessor.options import Options

_LATITUDE_UNITS = {"degrees_north", "degree_north", "degree_n", "degrees_n", "degreen", "degreesn"}
_LATITUDE_NAMES = ("lat", "latitude")


def row_weights(layout: Layout, weights: Any, counts: bool) -> Array:
    """Return a weight for each row, on a scale that suits float64 unless they are `counts`."""
    name = "frequencies" if counts else "weights"
    if isinstance(weights, Mapping) and not isinstance(weights, xr.Dataset):
        weights = pd.Series(weights)
    try:
        matched = layout.row_values(weights)
    except (TypeError, ValueError) as error:
        advice = (
            "" if "variable_weights" in str(error) else " For variables, use variable_weights=."
        )
        raise type(error)(f"The {name} do not match the rows. {error}{advice}") from None
    values = check_row_weights(matched, counts)
    if len(values) and not values.any():
        raise ValueError(f"The {name} are all zero. Give some rows a positive one.")
    return values / (1.0 if counts else weight_unit(values))


def weight_unit(weights: Array) -> float:
    """Return what to divide weights by, so that no group's or window's squares underflow."""
    largest = float(weights.max(initial=0.0)) or 1.0
    span = float(weights.min(where=weights > 0, initial=largest)) / largest
    return largest if span > 1e-100 else max(largest * max(span**0.5, 1e-149), 1e-320)


def check_row_weights(weights: pd.Series[Any], counts: bool = False) -> Array:
    """Return the weights as floats, or name the rows where they are not valid."""
    name, each = ("frequencies", "a whole count") if counts else ("weights", "a finite weight")
    values = _floats(weights, name)
    for problem, bad in (
        ("NaN", np.isnan(values)),
        ("negative", values < 0),
        ("infinite", np.isinf(values)),
        ("fractional", counts and values != np.round(values)),
    ):
        if np.any(bad):
            rows = listing(weights.index[bad][:8], int(np.count_nonzero(bad)))
            raise ValueError(
                f"The {name} are {problem} in row {rows}. Give each row {each}, "
                "0 or more; 0 leaves it out of the fit."
            )
    return values


def labelled_options(options: Options, layout: Layout, given: Any) -> Options:
    """Add what depends on the variables' labels: the `given` weights, and the fields."""
    lags = options.embed
    if isinstance(layout, GridLayout) and layout.features:
        starts = np.array([span.start * lags for _, span in layout.spans()])
        options = replace(options, field_starts=starts)
    if (levels := layout.category_numbers()) is not None:
        options = replace(options, levels=levels, field_starts=None)
    listed = list(given) if isinstance(given, list | tuple) else [given]
    others = [each for each in listed if not (isinstance(each, str) and each == "pareto")]
    if len(others) < len(listed):
        if options.standardize:
            raise ValueError("'pareto' takes the place of standardize=True. Pass only one of them.")
        options = replace(options, pareto=True)
    if given is None:
        return options
    weights, balance = (
        None if each is None else each.repeat(lags) for each in _variable_weights(layout, others)
    )
    return replace(options, variable_weights=weights, balance=balance)


def _variable_weights(layout: Layout, given: list[Any]) -> tuple[Array | None, Array | None]:
    """Return the product of the weights, and each column's field if "balance" is one."""
    product = balance = None
    for each in given:
        if isinstance(each, str) and each == "balance":
            balance = _field_numbers(layout)
            continue
        weights = _one_set(layout, each)
        bad = (weights < 0) | np.isinf(weights)
        if bad.any():
            raise ValueError(
                "variable_weights is negative or infinite for "
                f"{layout.name_variables(np.flatnonzero(bad))}. Use finite weights, 0 or more."
            )
        product = weights if product is None else product * weights
    return product, balance


def _field_numbers(layout: Layout) -> Array:
    if isinstance(layout, MixedLayout):
        return layout.source_numbers
    if not isinstance(layout, GridLayout):
        return np.arange(len(layout.variable_index))
    sizes = [span.stop - span.start for _, span in layout.spans()]
    return np.repeat(np.arange(len(sizes)), sizes)


def _one_set(layout: Layout, given: Any) -> Array:
    if isinstance(layout, MixedLayout):
        return np.asarray(_one_set(layout.by_source, given)[layout.source_numbers])
    grid = layout if isinstance(layout, GridLayout) else None
    if isinstance(given, str) and given == "coslat":
        return _cosines(_grid_latitudes(grid) if grid else _column_latitudes(layout))
    if not isinstance(given, Mapping | pd.Series | xr.DataArray):
        raise (ValueError if isinstance(given, str) else TypeError)(
            f"variable_weights={given!r:.60} must be 'coslat', 'balance', 'pareto', a mapping, "
            "Series, DataArray or Dataset that is matched by label, or a list of these."
        )
    if grid and isinstance(given, xr.DataArray):
        return np.concatenate([_on_field(grid, field, given) for field in grid.fields])
    by_name: Any = given
    if grid and all(field.name in given for field in grid.fields):
        return np.concatenate([_on_field(grid, f, by_name[f.name]) for f in grid.fields])
    if grid and (isinstance(given, xr.Dataset) or len(grid.fields) > 1):
        lacking = [field.name for field in grid.fields if field.name not in given]
        raise ValueError(f"variable_weights has no entry for {listing(lacking)}. Add it.")
    series = given.to_series() if isinstance(given, xr.DataArray) else pd.Series(given)
    found = require_labels(layout.variable_index, series.index, "variable_weights")
    return _floats(series, "variable_weights")[found]


def _on_field(layout: GridLayout, field: Field, weights: Any) -> Array:
    """Spread a number or a DataArray over the cells of a field."""
    weights = weights if isinstance(weights, xr.DataArray) else xr.DataArray(weights)
    if beyond := [dim for dim in weights.dims if dim not in field.features]:
        raise ValueError(
            f"variable_weights lies along {listing(beyond)}, which is no feature dimension of "
            f"{field.key!r}. Pass row weights as weights=, and a Dataset to give each data "
            "variable its own."
        )
    sizes = {dim: field.features[dim] for dim in weights.dims}
    matched = decoded(
        aligned(weights, sizes, layout.coords, "variable_weights").variable, weights.name
    )
    values = matched.set_dims(field.features).to_numpy().ravel()
    return _floats(pd.Series(values), "variable_weights")


def _floats(values: pd.Series[Any], name: str) -> Array:
    values = pd.Series(plain_array(values), copy=False)
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind not in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
        raise TypeError(f"{name} must be numbers, not {kind} values.")
    floats = values.to_numpy(dtype=float, na_value=np.nan)
    return np.where(is_unwritten(floats), np.nan, floats)


def _cosines(latitudes: Array) -> Array:
    if (np.abs(latitudes) > 90.01).any():
        raise ValueError("'coslat' needs latitudes from -90 to 90 degrees. Check their units.")
    return np.where(np.abs(latitudes) >= 90, 0.0, np.cos(np.deg2rad(latitudes)))


def _grid_latitudes(layout: GridLayout) -> Array:
    """Find the latitudes once for each grid, however many fields lie on it."""
    grids = {tuple(field.features): field for field in layout.fields[::-1]}
    found = {dims: _latitudes(layout, field) for dims, field in grids.items()}
    return np.concatenate([found[tuple(field.features)] for field in layout.fields])


def _latitudes(layout: GridLayout, field: Field) -> Array:
    """Find a field's latitude. A lone series beside the maps keeps the weight 1."""
    data = layout.context
    assert data is not None
    near = {k: v for k, v in data.variables.items() if set(v.dims) <= set(field.features)}
    near = {k: v for k, v in near.items() if layout.left_out.get(k) != "cell bounds"}
    standard = {each.attrs.get("standard_name"): name for name, each in near.items()}
    if "projection_y_coordinate" in standard:
        raise ValueError(
            f"{field.key!r} lies on a projected grid, whose cell areas do not follow the "
            "latitude, so 'coslat' does not apply. Pass the cell areas as variable_weights=."
        )
    # A rotated grid is regular in its own latitude, so that one gives the areas.
    rotated = [k for k in (standard.get("grid_latitude"), "rlat") if k in near][:1]
    names: list[Hashable] = (
        rotated
        or [
            name
            for name, each in near.items()
            if str(each.attrs.get("units")).lower() in _LATITUDE_UNITS
            or each.attrs.get("standard_name") == "latitude"
        ]
        or [name for name in near if str(name).lower() in _LATITUDE_NAMES]
    )
    if names:
        latitude = data[max(names, key=lambda name: near[name].ndim)]
        values = _on_field(layout, field, latitude)
        radians = str(latitude.attrs.get("units")).startswith("rad")
        return np.rad2deg(values) if radians else values
    if field.features or not layout.features:
        raise ValueError(
            f"'coslat' found no latitude among the features of {field.key!r}. Give it a "
            "coordinate named lat or latitude, or with the units degrees_north, or pass the "
            "weights themselves."
        )
    return np.zeros(1)


def _column_latitudes(layout: Layout) -> Array:
    columns = layout.variable_index
    for level, name in enumerate(columns.names):
        if str(name).lower() in _LATITUDE_NAMES:
            return columns.get_level_values(level).to_numpy(dtype=float)
    raise ValueError(
        "'coslat' needs a level of the columns named lat or latitude. Otherwise pass the "
        "weights themselves, as a Series."
    )
