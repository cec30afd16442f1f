"""Copying xarray coordinates, and matching other data to them."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pandas as pd
import xarray as xr
from xarray.indexes import PandasIndex

from pca_accessor.labels.hosts import Variable
from pca_accessor.labels.matching import is_dated, longitude_advice, require_labels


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
    return xr.Coordinates(*copy_coordinates(data, dims)).to_dataset()


def storable_index(labels: pd.Index, dim: Hashable) -> PandasIndex:
    """Index labels in a form that xarray can, if possible, write."""
    if isinstance(labels, xr.CFTimeIndex | pd.IntervalIndex):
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
        if labels := shared_labels(dim, coords, array):
            found = require_labels(*labels, f"{what}'s coordinate {labels[1].name or dim!r}")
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
        if telling and not _same(own, array[name].variable.compute()):
            raise ValueError(
                f"{what}'s coordinate {name!r} differs. "
                + (
                    longitude_advice(name, own.to_numpy(), array[name].to_numpy())
                    or f"Use the fitted grid or, if it does not identify the cells, "
                    f"call .drop_vars({name!r})."
                )
            )
    return array


def shared_labels(
    dim: Hashable, ours: xr.Dataset, theirs: xr.Dataset | xr.DataArray
) -> tuple[pd.Index, pd.Index] | None:
    """Return both sides' labels along `dim`: their indexes, else distinct names, else dates."""
    indexes = [pandas_indexes(each).get(dim) for each in (ours, theirs)]
    if indexes[0] is not None and indexes[1] is not None:
        return indexes[0], indexes[1]
    own, other = (
        {
            name: each.compute().to_index().rename(name)
            for name, each in side.coords.variables.items()
            if each.dims == (dim,) and each.dtype.kind in "MOUST"
        }
        for side in (ours, theirs)
    )
    for name, labels in own.items():
        if (
            name in other
            and labels.is_unique
            and (is_dated(labels) or labels.inferred_type in ("string", "bytes"))
        ):
            return labels, other[name]
    dates = [[each for each in side.values() if is_dated(each)] for side in (own, other)]
    return (dates[0][0], dates[1][0]) if len(dates[0]) == len(dates[1]) == 1 else None


def _is_text(variable: Variable) -> bool:
    kind = pd.api.types.infer_dtype(variable.to_numpy().ravel(), skipna=False)
    return kind in ("string", "bytes")


def _same(own: Variable, given: Variable) -> bool:
    if set(given.dims) != set(own.dims):
        return not given.dims
    left, right = (each.transpose(*own.dims).to_numpy().ravel() for each in (own, given))
    if left.dtype.kind == right.dtype.kind == "f":
        return np.allclose(
            right,
            left,
            rtol=1e-6,
            atol=1e-12 * np.fmax.reduce(np.abs(left), initial=0.0),
            equal_nan=True,
        )
    return pd.Series(left.tolist(), dtype=object).equals(pd.Series(right.tolist(), dtype=object))
