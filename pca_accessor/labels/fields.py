"""The data variables of a Dataset: which take part, and their values as a matrix."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.blocks.arrays import ALL, Array, MaybeLazy
from pca_accessor.blocks.checks import check_integers
from pca_accessor.blocks.matrix import BLOCK_SIZE, InMemory, Matrix
from pca_accessor.blocks.wrap import matrix_of
from pca_accessor.labels.columns import read_column, reason_by_dtype
from pca_accessor.labels.hosts import coordinates_only
from pca_accessor.labels.layout import listing, require_labels

_UNNAMED = "<unnamed>"
#: Strided fields of this many values are quicker to copy once than to read through views.
_SMALL_INPUT = 4 * BLOCK_SIZE
#: A view of fewer values costs more in calls than its values do.
_SMALL_PANEL = 2**12
_BOUNDS_NAME = re.compile(r"bounds_.*|.*_(bnds|bounds)")


@dataclass
class Field:
    """A data variable that takes part."""

    name: Hashable
    dims: tuple[Hashable, ...]
    #: The sizes of its dimensions other than the samples', in its own order.
    features: dict[Hashable, int]
    attrs: dict[Hashable, Any]

    @property
    def key(self) -> Hashable:
        """Its name in the Dataset that `as_dataset` returns."""
        return _UNNAMED if self.name is None or self.name in self.dims else self.name


def as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Return a DataArray as a Dataset of one variable."""
    if isinstance(data, xr.Dataset):
        return data
    key = Field(data.name, data.dims, {}, {}).key
    return (data.drop_vars([key]) if key in data.coords else data).to_dataset(name=key)


def copy_coordinates(
    data: xr.Dataset | xr.DataArray, dims: Collection[Hashable], without: Collection[Hashable] = ()
) -> tuple[dict[Hashable, xr.Variable], dict[Hashable, xr.Index]]:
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
            variables.update(index.create_variables(group))
            indexes |= dict.fromkeys(group, index)
        else:
            variables[name] = variables[name].copy(deep=True)
    return variables, indexes


def coordinates_on(data: xr.Dataset | xr.DataArray, dims: Collection[Hashable]) -> xr.Dataset:
    """Return `copy_coordinates` as a Dataset."""
    return coordinates_only(*copy_coordinates(data, dims))


def data_variables(data: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """Return the data variables bare: `data[name]` looks through all of them each time."""
    coordinates = set(data.coords)
    return {name: each for name, each in data.variables.items() if name not in coordinates}


def sort_variables(
    data: xr.Dataset, samples: Mapping[Hashable, int], reserved: dict[Hashable, str]
) -> tuple[dict[Hashable, xr.Variable], dict[Hashable, str]]:
    """Return the data variables that take part, and why the others do not."""
    bounds = {
        str(source[key])
        for variable in data.variables.values()
        for source in (variable.attrs, variable.encoding)
        for key in ("bounds", "climatology")
        if key in source
    }
    variables, kept, left_out = data_variables(data), {}, {}
    for name, variable in variables.items():
        edges = variable.shape[1:] == (2,) and _BOUNDS_NAME.fullmatch(str(name))
        found: xr.Variable | str
        if name in reserved:
            found = reserved[name]
        elif name in bounds or (edges and len(variables) > 1):
            found = "cell bounds"
        elif lacking := [dim for dim in samples if dim not in variable.dims]:
            found = f"not along {listing(lacking)}"
        else:
            found = _as_numbers(variable, name)
        if isinstance(found, str):
            left_out[name] = found
        else:
            kept[name] = found
    return kept, left_out


def _as_numbers(variable: xr.Variable, name: Hashable) -> xr.Variable | str:
    dtype = variable.dtype
    reason, plain = reason_by_dtype(dtype, name), isinstance(dtype, np.dtype)
    if reason is None and plain:
        return variable
    if reason is not None and (reason != "text" or variable.chunks):
        return reason
    column = read_column(variable.values.ravel() if plain else pd.array(variable.data), name)
    if isinstance(column, str):
        return column
    values = column if isinstance(column, np.ndarray) else column.fetch(ALL, ALL)
    return variable.copy(data=values.reshape(variable.shape))


def aligned(
    array: xr.DataArray, sizes: Mapping[Hashable, int], coords: xr.Dataset, what: str
) -> xr.DataArray:
    """Put the dimensions in `sizes` into the order of `coords`, or name what differs."""
    for dim, size in sizes.items():
        if dim not in array.dims:
            if size > 1:
                raise ValueError(f"{what} lacks the dimension {dim!r}. Use the fitted grid.")
            array = array.expand_dims([dim])
        if (key := _shared_key(dim, array, coords)) is not None:
            wanted, given = (each[key].variable.to_index() for each in (coords, array))
            found = require_labels(wanted, given, f"{what}'s coordinate {key!r}")
            if len(found) != array.sizes[dim] or (np.diff(found) != 1).any():
                array = array.isel({dim: found})
        elif array.sizes[dim] != size:
            raise ValueError(
                f"{what} has {array.sizes[dim]} steps along {dim!r}, not {size}. Use the "
                "fitted grid."
            )
    unindexed = {dim for dim in sizes if dim not in array.indexes or dim not in coords.indexes}
    for name, own in coords.variables.items():
        if name not in array.coords or not (own.dims and set(own.dims) <= set(sizes)):
            continue
        # Counts and dates may change from file to file, where an index identifies the cells.
        telling = not unindexed.isdisjoint(own.dims) or (
            name not in coords.indexes and (own.dtype.kind == "f" or _is_text(own))
        )
        if telling and not _same(own, array[name].variable):
            raise ValueError(
                f"{what}'s coordinate {name!r} differs. Use the fitted grid or, if it does not "
                f"identify the cells, call .drop_vars({name!r})."
            )
    return array


def _shared_key(dim: Hashable, array: xr.DataArray, coords: xr.Dataset) -> Hashable | None:
    """Return the dimension's own coordinate, or else one of distinct names, as stations have."""
    if dim in array.indexes and dim in coords.indexes:
        return dim
    for name, own in coords.variables.items():
        shared = name in array.coords and own.dims == array[name].dims == (dim,)
        if shared and _is_text(own) and own.to_index().is_unique:
            return name
    return None


def _is_text(variable: xr.Variable) -> bool:
    kind = pd.api.types.infer_dtype(variable.to_numpy().ravel(), skipna=False)
    return kind in ("string", "bytes")


def _same(own: xr.Variable, given: xr.Variable) -> bool:
    if set(given.dims) != set(own.dims):
        return not given.dims
    left, right = (each.transpose(*own.dims).to_numpy().ravel() for each in (own, given))
    if left.dtype.kind == right.dtype.kind == "f":
        return np.allclose(right, left, rtol=1e-6, atol=0, equal_nan=True)
    return pd.Series(left.tolist(), dtype=object).equals(pd.Series(right.tolist(), dtype=object))


def read_fields(
    given: Sequence[xr.Variable | None], fields: Sequence[Field], samples: Mapping[Hashable, int]
) -> Matrix:
    """Set the fields side by side. One that is None reads as gaps."""
    n, shaped = prod(samples.values()), []
    for variable, field in zip(given, fields, strict=True):
        dims = {**samples, **field.features}
        if variable is None:
            shaped.append(np.broadcast_to(np.nan, tuple(dims.values())))
            continue
        numbers = _as_numbers(variable, field.key)
        if isinstance(numbers, str) or set(variable.dims) != set(dims):
            raise ValueError(f"{field.name!r} must hold numbers along {listing(dims)}.")
        if numbers.dims != tuple(dims):
            numbers = numbers.transpose(*dims)
        values = numbers.data
        ready = isinstance(values, np.ndarray) or numbers.chunks
        shaped.append(values if ready else numbers.to_numpy())
    if not all(prod(field.features.values()) for field in fields):
        raise ValueError("A dimension has length zero, so there are no variables. Select some.")
    checks = [partial(check_integers, name=partial(_name_of, field)) for field in fields]
    if all(isinstance(values, np.ndarray) for values in shaped):
        small = sum(values.size for values in shaped) <= _SMALL_INPUT
        return InMemory(
            [
                check(panel)
                for values, check in zip(shaped, checks, strict=True)
                for panel in _panels(values, len(samples), small)
            ]
        )
    import dask.array as da

    flat = [_flat(da.asarray(values), n, len(samples)) for values in shaped]
    checked = [
        each.map_blocks(check, meta=each) if each.dtype.kind in "iu" else each
        for each, check in zip(flat, checks, strict=True)
    ]
    return matrix_of(da.concatenate(checked, axis=1))


def _name_of(field: Field, column: int) -> Hashable:
    return field.key


def _flat(values: MaybeLazy, n: int, n_samples: int) -> MaybeLazy:
    """Reshape a dask array to two dimensions, in chunks no larger than need be."""
    if values.ndim == 2 and n_samples == 1:
        return values
    return values.reshape((n, prod(values.shape[n_samples:])))


def _panels(values: Array, n_samples: int, may_copy: bool = False) -> list[Array]:
    """Reshape to two dimensions; in several views, if one piece would take a copy."""
    if values.ndim == n_samples == 1:
        return [values[:, None]]
    steps = [
        (size, stride)
        for size, stride in zip(values.shape[n_samples:], values.strides[n_samples:], strict=True)
        if size > 1
    ]
    merges = all(outer[1] == inner[0] * inner[1] for outer, inner in pairwise(steps))
    if merges or may_copy or values.size < _SMALL_PANEL:
        return [values.reshape(prod(values.shape[:n_samples]), prod(values.shape[n_samples:]))]
    parts = np.moveaxis(values, n_samples, 0)
    return [panel for part in parts for panel in _panels(part, n_samples)]
