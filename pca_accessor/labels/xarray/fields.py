"""The data variables of a Dataset: which take part, and their values as a matrix."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
lazy import dask.array as da

from pca_accessor.arrays import ALL, Array, MaybeLazy
from pca_accessor.labels import mistakes
from pca_accessor.labels.columns import read_column, reason_by_dtype
from pca_accessor.labels.hosts import Variable
from pca_accessor.labels.matching import listing
from pca_accessor.labels.xarray.conventions import decoded, supporting_roles
from pca_accessor.matrix.blocks import BLOCK_SIZE, InMemory, Matrix
from pca_accessor.matrix.values import check_digits, outgrows_float64
from pca_accessor.matrix.wrap import matrix_of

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


def data_variables(data: xr.Dataset) -> dict[Hashable, Variable]:
    """Return the data variables bare: `data[name]` looks through all of them each time."""
    coordinates = set(data.coords)
    return {name: each for name, each in data.variables.items() if name not in coordinates}


def sort_variables(
    data: xr.Dataset, samples: Mapping[Hashable, int], reserved: dict[Hashable, str]
) -> tuple[dict[Hashable, Variable], dict[Hashable, str]]:
    """Return the data variables that take part, and why the others do not."""
    variables, roles, kept, left_out = data_variables(data), supporting_roles(data), {}, {}
    for name, variable in variables.items():
        if variable.shape[1:] == (2,) and _BOUNDS_NAME.fullmatch(str(name)):
            roles[name] = "cell bounds"
        if mistakes.is_unnamed(name) and variable.ndim == 1:
            column = pd.Series(variable.compute().to_numpy())
            if mistakes.reads_as_index(column, str(name).startswith("Unnamed: 0")):
                roles[name] = mistakes.SAVED_INDEX
        found: Variable | str
        if name in reserved:
            found = reserved[name]
        elif name in roles and len(variables) > 1:
            found = roles[name]
        elif lacking := [dim for dim in samples if dim not in variable.dims]:
            found = f"not along {listing(lacking)}"
        else:
            found = _as_numbers(
                decoded(variable, name) if variable.dtype.kind in "fiub" else variable, name
            )
        if isinstance(found, str):
            left_out[name] = found
        else:
            kept[name] = found
    return kept, left_out


def _as_numbers(variable: Variable, name: Hashable) -> Variable | str:
    dtype = variable.dtype
    reason, plain = reason_by_dtype(dtype, name), isinstance(dtype, np.dtype)
    if reason is None and plain:
        return variable
    if reason == "text" and variable.chunks and dtype.kind == "O" and variable.size:
        first = variable[tuple(slice(chunks[0]) for chunks in variable.chunks)].compute()
        column = read_column(first.values.ravel(), name) if first.size else reason
        if isinstance(column, np.ndarray) and not np.isnan(column).all():
            raise ValueError(f"{name!r} holds numbers as objects. Use .astype(float).")
    if reason is not None and (reason != "text" or variable.chunks):
        return reason
    variable = variable.compute()  # A copy, so that the user's open file caches nothing.
    # Selecting one step of a pandas array leaves one without dimensions.
    flat = pd.array(variable.data) if variable.ndim and not plain else variable.values.ravel()
    column = read_column(flat, name)
    if isinstance(column, str):
        return column
    values = column if isinstance(column, np.ndarray) else column.fetch(ALL, ALL)
    return variable.copy(data=values.reshape(variable.shape))


def read_fields(
    given: Sequence[Variable | None], fields: Sequence[Field], samples: Mapping[Hashable, int]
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
    checks = [partial(check_digits, name=partial(_name_of, field)) for field in fields]
    if all(isinstance(values, np.ndarray) for values in shaped):
        small = sum(values.size for values in shaped) <= _SMALL_INPUT
        return InMemory(
            [
                check(panel)
                for values, check in zip(shaped, checks, strict=True)
                for panel in _panels(values, len(samples), small)
            ]
        )
    flat = [_flat(da.asarray(values), n, len(samples)) for values in shaped]
    checked = [
        each.map_blocks(check, meta=each) if outgrows_float64(each.dtype) else each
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
