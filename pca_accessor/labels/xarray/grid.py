"""The layout of an xarray Dataset. A DataArray is a Dataset of one variable."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array, MaybeLazy
from pca_accessor.labels.hosts import Variable
from pca_accessor.labels.layout import VARIABLES, Axis, Labelled, Layout, Table
from pca_accessor.labels.matching import (
    UnknownLabelError,
    find_labels,
    is_dated,
    listing,
    locate_label,
    require_labels,
    require_overlap,
)
from pca_accessor.labels.pandas.frame import no_variables
from pca_accessor.labels.times import is_time, names_time
from pca_accessor.labels.xarray.cells import nearest_cell, nearest_step
from pca_accessor.labels.xarray.conventions import decoded, in_units, supporting_roles
from pca_accessor.labels.xarray.coordinates import (
    aligned,
    coordinates_on,
    copy_coordinates,
    pandas_indexes,
    shared_labels,
    storable_index,
)
from pca_accessor.labels.xarray.fields import (
    Field,
    as_dataset,
    data_variables,
    read_fields,
    sort_variables,
)

#: netCDF readers mask the values outside these.
_RANGES = ("valid_range", "valid_min", "valid_max")

#: For each axis of an array, the dimensions that it becomes; None for a field's features.
type _AxisSizes = list[dict[Hashable, int] | None]


@dataclass
class GridLayout(Layout):
    """Rows run over the sample dimensions; variables over each field's other ones."""

    samples: dict[Hashable, int]
    fields: list[Field]
    #: The input's coordinates, as a Dataset without data variables.
    coords: xr.Dataset
    attrs: dict[Hashable, Any]
    is_array: bool
    left_out: dict[Hashable, str]
    #: The input, for looking up a data variable by name.
    context: xr.Dataset | None = None
    #: The data variables that attrs refer to, such as a grid mapping, held as coordinates.
    companions: xr.Dataset | None = None
    given: Layout | None = None
    lags: int = 1
    levels: dict[Hashable, pd.Index] = dataclasses.field(default_factory=dict)

    @property
    def features(self) -> dict[Hashable, int]:
        """The sizes of the dimensions that any field has besides the samples'."""
        return {d: size for field in self.fields for d, size in field.features.items()}

    def spans(self) -> Iterator[tuple[Field, slice]]:
        """Yield each field with its columns of the matrix."""
        start = 0
        for field in self.fields:
            yield field, slice(start, start := start + prod(field.features.values()))

    def label(
        self, values: MaybeLazy, axes: Sequence[Axis], name: str, units: bool = False
    ) -> Labelled:
        """Return the input's type if an axis is the variables, else a DataArray."""
        if isinstance(stacked := axes[0], pd.MultiIndex):
            values, levels = _unstacked(values, stacked)
            axes = [*levels, *axes[1:]]
        sizes, added = self._dimensions(axes)
        if not any(axis is VARIABLES for axis in axes):
            return self._wrap({name: _shaped(values, sizes, None)}, added, as_array=True)
        before = (slice(None),) * [axis is VARIABLES for axis in axes].index(True)
        variables = {}
        for field, span in self.spans():
            variable = _shaped(values[(*before, span)], sizes, field)
            if units and "units" in field.attrs:
                variable.attrs["units"] = field.attrs["units"]
            variables[name if self.is_array else field.name] = variable
        return self._wrap(variables, added, self.is_array)

    def label_data(self, values: MaybeLazy, differences: bool = False) -> Labelled:
        """Return the values with the input's type, dimensions, names and attrs."""
        variables, dropped = {}, _RANGES if differences else ()
        for field, span in self.spans():
            variable = _shaped(values[:, span], [self.samples, None], field)
            if variable.dims != field.dims and set(variable.dims) == set(field.dims):
                variable = variable.transpose(*field.dims)
            variable.attrs = deepcopy({k: v for k, v in field.attrs.items() if k not in dropped})
            variables[field.name] = variable
        labelled = self._wrap(variables, {}, self.is_array)
        if not self.is_array:
            labelled.attrs = deepcopy(self.attrs)
            if self.companions is not None:
                labelled = labelled.assign(self.companions.copy(deep=True).variables)
        return labelled

    def lagged(self, lags: int) -> Self:
        """Return the layout in which each field has a dimension `lag`."""
        taken = {*self.samples, *self.coords.variables}
        dim = "pca_lag" if "lag" in taken else self.dimension_for("lag")
        fields = [
            replace(each, dims=(*each.dims, dim), features=each.features | {dim: lags})
            for each in self.fields
        ]
        coords = self.coords.assign_coords({dim: np.arange(lags)})
        return replace(self, fields=fields, coords=coords, given=self, lags=lags)

    def times(self) -> pd.Index:
        """Return each row's date, or else its step along the last sample dimension."""
        dim = time_dimension(self.coords)
        dim = (
            dim
            if dim in self.samples
            else next(filter(names_time, self.samples), [*self.samples][-1])
        )
        along = [
            each.to_index().rename(name)
            for name, each in self.coords.variables.items()
            if each.dims == (dim,)
        ]
        steps = pd.RangeIndex(self.samples[dim])
        own = self._index({dim: len(steps)})
        times: pd.Index = next(filter(is_dated, [own, *along]), own if is_time(own) else steps)
        places: Array = (
            xr.Variable((dim,), np.asarray(steps)).set_dims(self.samples).to_numpy().ravel()
        )
        return times.take(places)

    def dimension_for(self, name: Hashable) -> Hashable:
        """Return `name`, with a prefix if a variable or feature dimension has it."""
        taken = {*self.features, *(field.name for field in self.fields)}
        if name == "component":
            taken |= {*self.samples, *self.coords.variables}
        return f"pca_{name}" if name in taken else name

    def _dimensions(self, axes: Sequence[Axis]) -> tuple[_AxisSizes, dict[Hashable, pd.Index]]:
        """Return the dimensions that each axis becomes, and the labels of the new ones."""
        sizes: _AxisSizes = []
        added: dict[Hashable, pd.Index] = {}
        for axis in axes:
            if isinstance(axis, pd.Index):
                dim = self.dimension_for("group" if axis.name is None else axis.name)
                dim = f"other_{dim}" if dim in added else dim
                sizes.append({dim: len(axis)})
                added[dim] = axis
            else:
                sizes.append(None if axis is VARIABLES else self.samples)
        return sizes, added

    def _wrap(
        self, variables: dict[Hashable, Variable], added: dict[Hashable, pd.Index], as_array: bool
    ) -> Labelled:
        """Give the variables the input's coordinates, and those of the `added` dimensions."""
        dims = {dim for each in variables.values() for dim in each.dims if dim not in added}
        coords, indexes = copy_coordinates(self.coords, dims, added)
        for dim, labels in added.items():
            indexes[dim] = storable_index(labels, dim)
            coords |= indexes[dim].create_variables()
        if not as_array:
            return xr.Dataset(variables, xr.Coordinates(coords, indexes))
        ((name, variable),) = variables.items()
        array = xr.DataArray(
            variable.data, xr.Coordinates(coords, indexes), variable.dims, attrs=variable.attrs
        )
        array.name = name
        return array

    def _index(self, sizes: Mapping[Hashable, int]) -> pd.Index:
        known = pandas_indexes(self.coords)
        indexes = [known[d] if d in known else pd.RangeIndex(n, name=d) for d, n in sizes.items()]
        if len(indexes) == 1:
            return pd.Index.view(indexes[0])
        flat = [index.to_flat_index() for index in indexes]
        return pd.MultiIndex.from_product(flat, names=list(sizes)) if flat else pd.RangeIndex(1)

    @property
    def row_index(self) -> pd.Index:
        """The sample coordinate, or the product of several."""
        return self._index(self.samples)

    @property
    def variable_index(self) -> pd.Index:
        """The cells' coordinates if there is one field, else a name for each."""
        if len(self.fields) == 1 and self.features:
            return self._index(self.features)
        if not self.features:
            return pd.Index([field.name for field in self.fields], tupleize_cols=False)
        count = sum(span.stop - span.start for _, span in self.spans())
        return pd.Index(self.variable_labels(np.arange(count)), tupleize_cols=False)

    def variable_labels(self, positions: Array) -> list[Hashable]:
        """Name each variable by its field and coordinates."""
        labels: dict[int, Hashable] = {}
        for field, span in self.spans():
            own = positions[(positions >= span.start) & (positions < span.stop)]
            if not field.features:
                labels |= dict.fromkeys(own.tolist(), field.name)
                continue
            places = np.unravel_index(own - span.start, tuple(field.features.values()))
            parts = [
                [
                    f"{dim}={value}"
                    for value in self._index({dim: size})[at].to_flat_index().astype(str)
                ]
                for (dim, size), at in zip(field.features.items(), places, strict=True)
            ]
            prefix = "" if len(self.fields) == 1 else f"{field.name}: "
            names = (prefix + ", ".join(cell) for cell in zip(*parts, strict=True))
            labels |= dict(zip(own.tolist(), names, strict=True))
        return [labels[position] for position in positions.tolist()]

    def whole_variables(self, mask: Array) -> list[Hashable]:
        """Return the data variables whose cells are all masked."""
        return [field.name for field, span in self.spans() if mask[span].all()]

    def locate(self, label: Any) -> int:
        """Find a cell from a dict of coordinates, a data variable's name, or both."""
        name, place = None, label
        if isinstance(label, tuple) and len(label) == 2 and isinstance(label[1], Mapping):
            name, place = label
        elif not isinstance(label, Mapping):
            return locate_label(self.variable_index, label, "variables")
        for field, span in self.spans():
            sizes = field.features
            long = {dim for dim, size in sizes.items() if size > 1}
            if name not in (None, field.name):
                continue
            if long <= set(place) <= set(sizes):
                at = [nearest_step(self._index({d: n}), place.get(d)) for d, n in sizes.items()]
                return int(span.start + np.ravel_multi_index(at, tuple(sizes.values())))
            if (cell := nearest_cell(self.coords, sizes, place)) is not None:
                return int(span.start + cell)
        raise UnknownLabelError(
            f"{label!r} does not pick out one cell. Give a dict with a value for each of "
            f"{listing(self.features)}, or (name, dict) to choose the data variable too."
        )

    def take_rows(self, positions: Array) -> Self:
        """Return the layout of some rows. Several sample dimensions become one."""
        samples = self.samples

        def take(data: xr.Dataset, dim: Hashable) -> xr.Dataset:
            if whole:
                return data.isel({first: step[0]}, missing_dims="ignore")
            if len(samples) > 1:
                bare = {d: np.arange(n) for d, n in samples.items() if d not in data.coords}
                data = data.assign_coords(bare).stack({dim: list(samples)})
            return data.isel({dim: positions}, missing_dims="ignore")

        dim, first = "sample" if len(samples) > 1 else next(iter(samples)), next(iter(samples))
        rest = {d: size for d, size in samples.items() if d != first}
        # All the rows of one model or member keep their own dimensions.
        step = positions // prod(rest.values())
        whole = bool(rest) and len(positions) == prod(rest.values()) and not np.ptp(step)
        context = self.context
        if context is not None:
            variables = data_variables(context)
            large = [k for k, v in variables.items() if not set(v.dims) <= set(samples)]
            context = take(context.drop_vars(large), dim)
        coords, given = take(self.coords, dim), self.given and self.given.take_rows(positions)
        return replace(
            self,
            samples=rest if whole else {dim: len(positions)},
            coords=coords,
            context=context,
            given=given,
        )

    def match(self, new: Any, needed: Array) -> Table:
        """Read the same fields, on the same grid, from another object."""
        data = self._dataset_of(new)
        known, bare = data_variables(data), coordinates_on(data, data.sizes)
        given: list[Variable | None] = []
        in_order: set[object] = set()
        for field, span in self.spans():
            variable = known.get(field.key)
            if variable is None and needed[span].any():
                raise ValueError(f"The new data lacks the data variable {field.name!r}. Add it.")
            grid = variable is not None and (*variable.dims, *field.features.items())
            if variable is not None and field.features and grid not in in_order:
                # Indexing the whole Dataset would look through all of its variables each time.
                array = bare.assign({field.key: variable})[field.key]
                found = aligned(array, field.features, self.coords, "The new data")
                variable = found.variable
                in_order |= {grid} if found is array else set()
            given.append(None if variable is None else in_units(variable, field.key, field.attrs))
        pairs = list(zip(self.fields, given, strict=True))
        field, first = next((f, v) for f, v in pairs if v is not None)
        samples = {d: size for d, size in first.sizes.items() if d not in field.features}
        fields = [
            f if v is None else replace(f, dims=v.dims, attrs=dict(v.attrs)) for f, v in pairs
        ]
        layout = replace(self._with_samples(samples, data), fields=fields, attrs=dict(data.attrs))
        return Table(layout, read_fields(given, fields, samples))

    def _dataset_of(self, new: Any) -> xr.Dataset:
        if not isinstance(new, xr.Dataset | xr.DataArray):
            raise TypeError(
                "This result was fitted on xarray data, so it needs a Dataset or a "
                f"DataArray, not {type(new).__name__}."
            )
        if isinstance(new, xr.DataArray) and len(self.fields) == 1:
            new = new.rename(self.fields[0].name)
        return as_dataset(new)

    def _with_samples(
        self, samples: dict[Hashable, int], source: xr.Dataset | xr.DataArray
    ) -> Self:
        rows = coordinates_on(source, samples)
        grid = coordinates_on(self.coords, self.features)
        rows = rows.drop_vars([k for k in rows.coords if k in grid and grid[k].ndim])
        return replace(self, samples=samples, coords=grid.assign_coords(rows.coords), context=None)

    def match_scores(self, scores: Any, components: pd.Index) -> Table:
        """Read a DataArray of scores."""
        dim = self.dimension_for(components.name)
        if not isinstance(scores, xr.DataArray) or dim not in (known := pandas_indexes(scores)):
            raise TypeError(f"Scores must be a DataArray with the coordinate {dim!r}.")
        scores = scores.isel({dim: require_labels(components, known[dim], "scores")})
        samples = {d: size for d, size in scores.sizes.items() if d != dim}
        field = Field("scores", scores.dims, {dim: len(components)}, {})
        matrix = read_fields([scores.variable], [field], samples)
        return Table(self._with_samples(samples, scores), matrix)

    def match_rows(self, other: Any) -> tuple[Table, Array]:
        """Read other fields along the same sample dimensions."""
        if isinstance(other, pd.Series | pd.DataFrame) and len(self.samples) == 1:
            other = self._from_pandas(other)
        if not isinstance(other, xr.Dataset | xr.DataArray):
            raise TypeError(f"Give a Dataset or a DataArray, not {type(other).__name__}.")
        for dim in self.samples.keys() - set(other.dims):
            # Our dimension may carry as a coordinate what is a dimension there, or the reverse.
            ours = [k for k in other.dims if k in self.coords and self.coords[k].dims == (dim,)]
            if theirs := ours or (other[dim].dims if dim in other.coords else ()):
                other = other.swap_dims({theirs[0]: dim})
        if not set(self.samples) <= set(other.dims):
            raise ValueError(f"The other data must lie along {listing(self.samples)} too.")
        if "component" in {*other.dims, *other.coords} - set(self.samples):
            other = other.rename(component="other_component")
        table = read_grid(other, list(self.samples))
        rows = np.zeros((), dtype=int)
        for dim, size in self.samples.items():
            found = np.arange(size)
            if labels := shared_labels(dim, self.coords, other):
                found = find_labels(labels[1], labels[0], repr(dim))
                require_overlap(*labels, found)
            elif other.sizes[dim] != size:
                raise ValueError(f"{dim!r} has no labels to match, so it needs {size} steps.")
            before = rows[..., None]
            rows = np.where((before < 0) | (found < 0), -1, before * size + found)
        return table, rows.ravel()

    def _from_pandas(self, data: Any) -> Any:
        return data.rename_axis(index=list(self.samples)).to_xarray()

    def _row_values(self, key: Any) -> pd.Series[Any]:
        """Return a coordinate, a data variable, or a DataArray matched to the rows."""
        if isinstance(key, pd.Series) and len(self.samples) == 1:
            key = self._from_pandas(key)
        elif isinstance(key, np.ndarray | list) and np.shape(key) == (*self.samples.values(),):
            key = xr.DataArray(key, dims=list(self.samples))
        elif isinstance(key, Hashable):
            try:
                key = (self.coords if self.context is None else self.context)[key]
            except KeyError:
                raise ValueError(f"There is no {key!r} in the data. Pass a DataArray.") from None
        if not isinstance(key, xr.DataArray):
            raise TypeError(f"Give a name or a DataArray along {listing(self.samples)}.")
        if beyond := [dim for dim in key.dims if dim not in self.samples]:
            raise ValueError(
                f"Values for rows must lie along {listing(self.samples)}, but these lie along "
                f"{listing(beyond)}. To weight variables, pass variable_weights=."
            )
        sizes = {dim: self.samples[dim] for dim in key.dims}
        matched = decoded(aligned(key, sizes, self.coords, "The DataArray").variable, key.name)
        values = matched.set_dims(self.samples).to_numpy().ravel()
        return pd.Series(values, self.row_index, name=key.name)


def read_grid(
    data: xr.Dataset | xr.DataArray, dim: Any, reserved: dict[Hashable, str] | None = None
) -> Table:
    """Read the numeric fields along the sample dimensions, except those `reserved`."""
    dataset = as_dataset(data)
    samples = {d: dataset.sizes[d] for d in _sample_dimensions(dataset, dim)}
    variables, left_out = sort_variables(dataset, samples, reserved or {})
    if not variables:
        raise ValueError(no_variables(left_out))
    is_array = isinstance(data, xr.DataArray)
    fields = [
        Field(
            data.name if isinstance(data, xr.DataArray) else name,
            variable.dims,
            {d: n for d, n in zip(variable.dims, variable.shape, strict=True) if d not in samples},
            deepcopy(variable.attrs),
        )
        for name, variable in variables.items()
    ]
    coords = coordinates_on(dataset, dataset.sizes)
    attrs, context = ({}, coords) if is_array else (deepcopy(dataset.attrs), dataset.copy())
    layout = GridLayout(samples, fields, coords, attrs, is_array, left_out, context)
    described = [name for name in supporting_roles(dataset) if name in left_out] if left_out else []
    if static := {
        name: dataset.variables[name].compute().copy()
        for name in described
        if samples.keys().isdisjoint(dataset.variables[name].dims)
    }:
        layout.companions = xr.Dataset(coords=static)
    return Table(layout, read_fields([*variables.values()], fields, samples))


def time_dimension(data: xr.Dataset | xr.DataArray) -> Hashable | None:
    """Return the dimension named time, or else the only one that is labelled by dates."""
    if "time" in data.dims:
        return "time"
    dated = [
        dim for dim, labels in pandas_indexes(data).items() if dim in data.dims and is_dated(labels)
    ]
    return dated[0] if len(dated) == 1 else None


def _sample_dimensions(data: xr.Dataset, dim: Any) -> list[Hashable]:
    dims = list(data.sizes)
    if not dims:
        raise ValueError("The data has no dimensions, so there are no samples to analyse.")
    if dim is None:
        if (found := dims[0] if len(dims) == 1 else time_dimension(data)) is not None:
            return [found]
        raise ValueError(f"Say which of {listing(dims)} holds the samples, with dim=.")
    chosen = list(dim) if isinstance(dim, list | tuple | set) and dim not in dims else [dim]
    if not chosen or len(set(chosen)) < len(chosen) or not set(chosen) <= set(dims):
        raise ValueError(f"dim={dim!r} must name one or more of {listing(dims)}, once each.")
    return chosen


def _unstacked(values: Array, labels: pd.MultiIndex) -> tuple[Array, list[pd.Index]]:
    """Give each level of the first axis an axis of its own, in the level's order."""
    used, places = zip(
        *(np.unique(codes, return_inverse=True) for codes in labels.codes), strict=True
    )
    shape = tuple(map(len, used))
    spread = (
        np.empty_like(values)
        if prod(shape) == len(values)
        else np.full((prod(shape), *values.shape[1:]), np.nan)
    )
    spread[np.ravel_multi_index(places, shape)] = values
    return spread.reshape(*shape, *values.shape[1:]), [
        level[at] for level, at in zip(labels.levels, used, strict=True)
    ]


def _shaped(values: MaybeLazy, axes: _AxisSizes, field: Field | None) -> Variable:
    """Give each axis its dimensions. The new ones stand where a field's samples stood."""
    features = field.features if field else {}
    sizes = {d: n for axis in axes for d, n in (features if axis is None else axis).items()}
    variable = xr.Variable(tuple(sizes), values.reshape(tuple(sizes.values())))
    if not field or not features:
        return variable
    at, names = next((i for i, d in enumerate(field.dims) if d not in features), 0), [*features]
    return variable.transpose(*names[:at], ..., *names[at:])
