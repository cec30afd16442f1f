"""The layout of a Dataset whose categorical variables take part, each along its own levels."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array, MaybeLazy
from pca_accessor.labels.categories import (
    codes_among,
    identifies_rows,
    indicators,
    levels_of,
    likeliest,
    refuse_lookalikes,
)
from pca_accessor.labels.layout import Labelled, Table
from pca_accessor.labels.xarray.fields import as_dataset, data_variables
from pca_accessor.labels.xarray.grid import GridLayout, read_grid


@dataclass
class MixedGridLayout(GridLayout):
    """A categorical data variable "a" is a field along the dimension "a_level"."""

    def category_numbers(self) -> Array:
        """Return the number of each variable's field, or -1 for a number."""
        numbers = [i if field.name in self.levels else -1 for i, field in enumerate(self.fields)]
        return np.repeat(numbers, [span.stop - span.start for _, span in self.spans()])

    def label_data(self, values: MaybeLazy, differences: bool = False) -> Labelled:
        """Return the data with its likeliest levels. Residuals stay by level."""
        data = super().label_data(values, differences)
        for name, levels in () if differences else self.levels.items():
            shares = data[name].transpose(..., dim := _dimension(name))
            found = np.asarray(likeliest(shares.values.reshape(-1, len(levels)), levels))
            data = data.drop_dims(dim).assign(
                {name: (shares.dims[:-1], found.reshape(shares.shape[:-1]))}
            )
        return data

    def match(self, new: Any, needed: Array) -> Table:
        """Read the same fields, with no level that the fit has not seen."""
        data = self._dataset_of(new)
        coded = {
            name: (codes_among(_flat(data[name].variable), levels, name), levels)
            for name, levels in self.levels.items()
            if name in data
        }
        return super().match(_spread(data, coded), needed)


def read_mixed_grid(
    data: xr.Dataset | xr.DataArray, dim: Any, reserved: dict[Hashable, str], counted: bool
) -> Table:
    """Read the numeric and the categorical data variables, except those `reserved`."""
    data, coded, reserved = as_dataset(data), {}, dict(reserved)
    samples = dim if isinstance(dim, list | tuple) else [dim]
    for name, variable in data_variables(data).items():
        along = variable.ndim == 1 or set(variable.dims) == set(samples)
        if (
            along
            and name not in reserved
            and variable.dtype.kind not in "fiumM"
            and (found := levels_of(_flat(variable), name))
        ):
            if len(found[1]) and (counted or not identifies_rows(*found)):
                refuse_lookalikes(found[1], name)
                coded[name] = found
            else:
                reserved[name] = "identifier"
    if dim is None and len(data.sizes) == 1:
        dim = next(iter(data.sizes))
    table = read_grid(_spread(data, coded), dim, reserved)
    layout = table.layout
    levels = {name: found[1] for name, found in coded.items() if name not in layout.left_out}
    mixed = MixedGridLayout(**vars(layout))
    return Table(replace(mixed, levels=levels, context=data.copy()), table.matrix)


def _dimension(name: Hashable) -> str:
    return f"{name}_level"


def _flat(variable: Any) -> Any:
    plain = isinstance(variable.dtype, np.dtype)
    return pd.Series(variable.to_numpy().ravel() if plain else variable.data).array


def _spread(data: xr.Dataset, coded: dict[Hashable, tuple[Array, pd.Index]]) -> xr.Dataset:
    for name, (codes, levels) in coded.items():
        given, dim = data[name].variable, _dimension(name)
        values = indicators(codes, len(levels)).astype(float).reshape(*given.shape, -1)
        data = data.assign({name: ((*given.dims, dim), values)}).assign_coords(
            {dim: levels.tolist()}
        )
    return data
