"""Copying xarray coordinates, and matching other data to them."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from pca_accessor.labels.hosts import Variable, coordinates_only
from pca_accessor.labels.layout import require_labels


def pandas_indexes(data: xr.Dataset | xr.DataArray) -> dict[Hashable, pd.Index]:
    """Return `data.indexes`, less those that pandas cannot hold, such as a tree of points."""
    indexes = {}
    for name, index in data.xindexes.items():
        with suppress(TypeError):
            indexes[name] = index.to_pandas_index()
    return indexes


def copy_coordinates(
    data: xr.Dataset | xr.DataArray, dims: Collection[Hashable], without: Collection[Hashable] = ()
) -> tuple[dict[Hashable, Variable], dict[Hashable, xr.Index]]:
    """Copy the coordinates that lie along no dimensions but `dims`, and their indexes."""
    within, known = set(dims), data.xindexes
    variables = {
        name: each
        for name, each in data.coords.variables.items()
        if within.issuperset(each.dims) and name not in without
    }
    indexes: dict[Hashable, xr.Index] = {}
    for name in variables:
        if name in indexes:
            continue
        # xarray's own deep copy would leave an index's variables on the original values.
        group = known.get_all_coords(name) if name in known else {}
        if group and variables.keys() >= group.keys():
            index = known[name].copy(deep=True)
            for key, variable in index.create_variables(group).items():
                variable.attrs = deepcopy(variable.attrs)
                variables[key] = variable
            indexes |= dict.fromkeys(group, index)
        else:
            variables[name] = variables[name].copy(deep=True)
    return variables, indexes


def coordinates_on(data: xr.Dataset | xr.DataArray, dims: Collection[Hashable]) -> xr.Dataset:
    """Return `copy_coordinates` as a Dataset."""
    return coordinates_only(*copy_coordinates(data, dims))


def storable_index(labels: pd.Index, dim: Hashable) -> PandasIndex:
    """Index labels in a form that xarray can, if possible, write."""
    if isinstance(labels, xr.CFTimeIndex):
        return PandasIndex(labels, dim)
    values = np.array(labels)
    index = pd.Index(values, dtype=values.dtype, name=dim, tupleize_cols=False)
    return PandasIndex(index, dim, values.dtype)


def aligned(
    array: xr.DataArray, sizes: Mapping[Hashable, int], coords: xr.Dataset, what: str
) -> xr.DataArray:
    """Put the dimensions in `sizes` into the order of `coords`, or name what differs."""
    indexed = pandas_indexes(coords).keys()
    for dim, size in sizes.items():
        if dim not in array.dims:
            if size > 1:
                raise ValueError(f"{what} lacks the dimension {dim!r}. Use the fitted grid.")
            array = array.expand_dims([dim])
        by_index = dim in indexed and dim in pandas_indexes(array)
        if (key := dim if by_index else _shared_names(dim, array, coords)) is not None:
            wanted, given = (each[key].variable.to_index() for each in (coords, array))
            found = require_labels(wanted, given, f"{what}'s coordinate {key!r}")
            if len(found) != array.sizes[dim] or (np.diff(found) != 1).any():
                array = array.isel({dim: found})
        elif array.sizes[dim] != size:
            raise ValueError(
                f"{what} has {array.sizes[dim]} steps along {dim!r}, not {size}. Use the "
                "fitted grid."
            )
    unindexed = sizes.keys() - (indexed & pandas_indexes(array).keys())
    for name, own in coords.variables.items():
        if name not in array.coords or not (own.dims and set(own.dims) <= set(sizes)):
            continue
        # Counts and dates may change from file to file, where an index identifies the cells.
        telling = not unindexed.isdisjoint(own.dims) or (
            name not in indexed and (own.dtype.kind == "f" or _is_text(own))
        )
        if telling and not _same(own, array[name].variable):
            raise ValueError(
                f"{what}'s coordinate {name!r} differs. Use the fitted grid or, if it does not "
                f"identify the cells, call .drop_vars({name!r})."
            )
    return array


def _shared_names(dim: Hashable, array: xr.DataArray, coords: xr.Dataset) -> Hashable | None:
    """Find a coordinate of distinct names along `dim`, as stations have."""
    for name, own in coords.variables.items():
        shared = name in array.coords and own.dims == array[name].dims == (dim,)
        if shared and _is_text(own) and own.to_index().is_unique:
            return name
    return None


def _is_text(variable: Variable) -> bool:
    kind = pd.api.types.infer_dtype(variable.to_numpy().ravel(), skipna=False)
    return kind in ("string", "bytes")


def _same(own: Variable, given: Variable) -> bool:
    if set(given.dims) != set(own.dims):
        return not given.dims
    left, right = (each.transpose(*own.dims).to_numpy().ravel() for each in (own, given))
    if left.dtype.kind == right.dtype.kind == "f":
        return np.allclose(right, left, rtol=1e-6, atol=0, equal_nan=True)
    return pd.Series(left.tolist(), dtype=object).equals(pd.Series(right.tolist(), dtype=object))
