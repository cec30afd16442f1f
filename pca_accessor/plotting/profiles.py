"""Values for each variable: as bars, as lines, or as maps."""

from collections.abc import Hashable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from pca_accessor.arrays import Array
from pca_accessor.io.display import shorten
from pca_accessor.plotting import canvas, lines

_MOST_BARS = 48


def profile(
    ax: Axes,
    index: pd.Index,
    values: Array,
    labels: Sequence[Hashable],
    kind: str | None = None,
    errors: Array | None = None,
    title: Hashable = None,
) -> None:
    """Draw each column of `values` over `index`: as bars if there are few, else as lines."""
    n, count = values.shape
    if kind == "line" or (kind is None and n * count > _MOST_BARS):
        lines.series(ax, index, values, labels, title)
        order, x = lines.along(ax, index, "Variable")
        if errors is not None:
            for i, (y, error) in enumerate(zip(values[order].T, errors[order].T, strict=True)):
                ax.fill_between(
                    x, y - error, y + error, color=canvas.colour(i), alpha=0.25, linewidth=0
                )
    else:
        width = 0.8 / count
        bars = [
            ax.bar(
                np.arange(n) + (i - (count - 1) / 2) * width,
                values[:, i],
                width,
                yerr=None if errors is None else errors[:, i],
                color=canvas.colour(i),
                error_kw={"ecolor": canvas.ink(), "elinewidth": 1, "capsize": 2},
            )
            for i in range(count)
        ]
        canvas.name_ticks(ax, index, most=24)
        if labels:
            canvas.legend(ax, bars, labels, title)
    canvas.zero_lines(ax, "y")


def mappable(loadings: Any) -> list[xr.DataArray]:
    """Return the fields of labelled loadings that have two or more long dimensions."""
    if isinstance(loadings, pd.Series | pd.DataFrame):
        return []
    fields = [loadings] if isinstance(loadings, xr.DataArray) else loadings.data_vars.values()
    return [field.squeeze() for field in fields if field.squeeze().ndim >= 2]


def field_map(ax: Axes, field: xr.DataArray, title: str, quantity: str) -> None:
    """Draw a map on a scale centred at zero. Of further dimensions, show the strongest level."""
    y, x = _map_dimensions(field)
    for dim in set(field.dims) - {y, x}:
        strength = (field**2).sum([other for other in field.dims if other != dim])
        field = field.isel({dim: int(strength.to_numpy().argmax())})
        title += f", {dim}={shorten(str(field[dim].to_numpy()))}" if dim in field.coords else ""
    field = field.transpose(y, x)
    places = [_positions(field, dim, hint) for dim, hint in ((x, "lon"), (y, "lat"))]
    if places[0].ndim != places[1].ndim or not all(map(_is_smooth, places)):
        field, places = _regular(field, x, y)
    values = field.to_numpy()
    limit = np.fmax.reduce(np.abs(values), axis=None, initial=1e-300)
    colours = mpl.colormaps["RdBu_r"].with_extremes(bad="#88888866")
    mesh = ax.pcolormesh(
        *places, values, cmap=colours, vmin=-limit, vmax=limit, shading="nearest", rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, shrink=0.9, pad=0.02).set_label(quantity)
    canvas.label_axes(ax, places[0].name, places[1].name, title)


def _map_dimensions(field: xr.DataArray) -> tuple[Hashable, Hashable]:
    """Return the vertical and the horizontal dimension."""

    def rank(dim: Hashable) -> int:
        name = f"{dim} {field[dim].attrs.get('units', '')}".lower()
        if "lon" in name or "east" in name or dim == "x":
            return 2
        return int("lat" in name or "north" in name or dim == "y")

    y, x = sorted(field.dims, key=rank)[-2:]
    return (x, y) if (rank(y), rank(x)) == (0, 1) else (y, x)


def _positions(field: xr.DataArray, dim: Hashable, hint: str) -> xr.DataArray:
    """Return a curvilinear grid's own coordinate, or else the dimension's."""
    for name, coordinate in field.coords.items():
        if coordinate.ndim == 2 and hint in str(name).lower():
            return field[name].transpose(*field.dims)
    return field[dim]


def _is_smooth(place: xr.DataArray) -> bool:
    if place.dtype.kind not in "iuf" or place.isnull().any():
        return False
    steps = [np.diff(place.to_numpy().astype(float), axis=axis) for axis in range(place.ndim)]
    monotonic = [(step > 0).all() or (step < 0).all() for step in steps]
    return any(monotonic)


def _regular(
    field: xr.DataArray, x: Hashable, y: Hashable
) -> tuple[xr.DataArray, list[xr.DataArray]]:
    """Fall back on sorted coordinates, or on positions where they are not numbers."""
    for dim in (x, y):
        numeric = field[dim].dtype.kind in "iuf" and field.get_index(dim).is_unique
        field = (
            field.sortby(dim)
            if numeric and dim in field.coords
            else field.drop_vars([dim], errors="ignore")
        )
    return field, [field[x], field[y]]
