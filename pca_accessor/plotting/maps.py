"""Fields as maps, on plain axes or on cartopy's."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pca_accessor.arrays import Array
from pca_accessor.io.display import shorten
from pca_accessor.plotting import canvas

_MOST_SLICES = 4
_NO_DATA = "#88888866"


@dataclass
class Map:
    """One slice of a field, with its cells' positions."""

    values: Array
    x: xr.DataArray
    y: xr.DataArray
    #: Which field and slice this is, where there are several.
    name: str
    field: Hashable
    units: str | None

    @property
    def on_earth(self) -> bool:
        """Whether the positions are true longitudes and latitudes."""
        return _is_longitude(self.x) and _rank(self.y) == 1 and "lat" in _described(self.y)

    @property
    def shape(self) -> float:
        """The height over the width."""
        if not self.on_earth:
            return 0.65
        return float(np.clip(np.ptp(_edges(self.y)) / np.ptp(_edges(self.x)), 0.25, 1.4))


@dataclass
class Look:
    """What users can set about maps."""

    projection: Any = None
    coastlines: bool = False
    cmap: Any = None
    contours: Any = False

    def settings(self, first: Map) -> dict[str, Any]:
        """Return the keywords that make new axes for such maps."""
        if self.projection is None and not self.coastlines:
            return {}
        _require_earth(first)
        projection = self.projection or "PlateCarree"
        if isinstance(projection, str):
            known = {
                name.lower(): each for name, each in vars(_crs()).items() if isinstance(each, type)
            }
            if projection.lower() not in known:
                raise ValueError(f"cartopy has no projection {projection!r}. Try 'Robinson'.")
            kind, centre = known[projection.lower()], {"central_longitude": _edges(first.x).mean()}
            if any(word in projection.lower() for word in ("ortho", "azimuthal", "nearside")):
                middle, around = _edges(first.y).mean(), np.ptp(_edges(first.x)) > 355
                centre["central_latitude"] = (
                    np.copysign(90, middle) if around and abs(middle) > 20 else middle
                )
            projection = kind(**centre)
        return {"projection": projection}

    def draw(self, ax: Axes, found: Map, limit: float, title: str) -> Any:
        """Draw a map on a scale from minus to plus `limit`, and return its mesh."""
        placed: dict[str, Any] = {}
        if projected := hasattr(ax, "projection"):
            _require_earth(found)
            placed["transform"] = _crs().PlateCarree()
        elif self.coastlines or self.projection is not None:
            raise ValueError("With ax=, make it projected: plt.axes(projection=ccrs.Robinson()).")
        colours = mpl.colormaps.get_cmap(self.cmap or "RdBu_r").with_extremes(bad=_NO_DATA)
        cells = found.x.to_numpy(), found.y.to_numpy(), found.values
        scale: dict[str, Any] = {"cmap": colours, "vmin": -limit, "vmax": limit}
        if projected:  # cartopy cannot colour the gaps of cells that wrap around.
            ax.set_facecolor(_NO_DATA)
            scale["cmap"] = colours.with_extremes(bad=(0, 0, 0, 0))
        mesh = ax.pcolormesh(*cells, shading="nearest", rasterized=True, **scale, **placed)
        if self.contours is not False and self.contours is not None:
            levels = self.contours
            if not np.ndim(levels):
                steps = MaxNLocator(8 if levels is True else levels, symmetric=True)
                levels = steps.tick_values(-limit, limit)
            ax.contour(*cells, levels, colors="k", linewidths=0.5, **placed)
        if projected:
            self._frame(ax, found)
        else:
            canvas.label_axes(ax, found.x.name, found.y.name)
            ax.set_box_aspect(found.shape)
            if _vertical(found.y) < 0:
                ax.invert_yaxis()
            if _is_longitude(found.x):
                ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 1.5, 2, 3, 6, 9, 10]))
                ax.xaxis.set_major_formatter(lambda at, _: _degrees((at + 180) % 360 - 180, "WE"))
            if found.on_earth:
                ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 1.5, 2, 3, 6, 10]))
                ax.yaxis.set_major_formatter(lambda at, _: _degrees(at, "SN"))
        canvas.label_axes(ax, title=title)
        return mesh

    def _frame(self, ax: Any, found: Map) -> None:
        (west, east), (south, north) = _edges(found.x), _edges(found.y).clip(-90, 90)
        if east - west > 355 and north - south > 150:
            ax.set_global()
        else:
            # The cells' own outline is right for any projection, and across the date line.
            x, y = np.meshgrid(
                np.linspace(west + 1e-6, east - 1e-6, 181), np.linspace(south, north, 31)
            )
            places = ax.projection.transform_points(_crs().PlateCarree(), x, y)[..., :2].reshape(
                -1, 2
            )
            places = places[np.isfinite(places).all(axis=1)]
            if len(places):
                ax.set_xlim(places[:, 0].min(), places[:, 0].max())
                ax.set_ylim(places[:, 1].min(), places[:, 1].max())
        sides = [] if east - west > 355 else ["left", "bottom"]
        grid = ax.gridlines(
            draw_labels=sides, color=canvas.ink(0.2), linewidth=0.4, rotate_labels=False
        )
        grid.xlabel_style = grid.ylabel_style = {"size": "small"}
        if self.coastlines:
            ax.coastlines(linewidth=0.6)


def maps_of(labelled: Any, lagged: bool) -> tuple[list[Map], list[str]]:
    """Return the maps in one labelled vector, and notes on what they leave out."""
    if isinstance(labelled, pd.Series | pd.DataFrame):
        return [], []
    fields = [labelled] if isinstance(labelled, xr.DataArray) else [*labelled.data_vars.values()]
    found, notes = list[Map](), list[str]()
    for field in (each.squeeze() for each in fields):
        dims = [dim for dim in field.dims if not (lagged and str(dim).endswith("lag"))]
        if len(dims) == 1 and lagged and field.sizes[dims[0]] > 12 and dims[0] in field.indexes:
            dims = list(field.dims) if field[dims[0]].dtype.kind in "iuf" else dims
        if len(dims) < 2:
            notes.append(f"{shorten(field.name)} is no map")
            continue
        y, x = sorted(dims, key=lambda dim: _rank(field[dim]))[-2:]
        y, x = (
            (x, y)
            if (_rank(field[y]), _rank(field[x])) == (0, 1) and not _vertical(field[y])
            else (y, x)
        )
        further = [dim for dim in field.dims if dim not in (y, x)]
        slices = list(product(*(range(field.sizes[dim]) for dim in further)))
        if len(slices) > _MOST_SLICES:
            along = " and ".join(map(shorten, further))
            notes.append(f"{_MOST_SLICES} of {len(slices):,} steps of {along}")
            slices = [
                slices[i] for i in np.linspace(0, len(slices) - 1, _MOST_SLICES).round().astype(int)
            ]
        for steps in slices:
            at = dict(zip(further, steps, strict=True))
            names = [shorten(field.name)] * (len(fields) > 1)
            names += [f"{dim}={shorten(field.get_index(dim)[i])}" for dim, i in at.items()]
            cells = _cells(field.isel(at).transpose(y, x))
            found.append(Map(*cells, ", ".join(names), field.name, field.attrs.get("units")))
    return found, notes


def _crs() -> Any:
    try:
        from cartopy import crs
    except ImportError:
        raise ImportError(
            "Projections and coastlines need cartopy. Install it with 'pip install cartopy', or "
            "install pca_accessor with its 'maps' extra."
        ) from None
    return crs


def _require_earth(found: Map) -> None:
    if not found.on_earth:
        raise ValueError(
            f"A projected map needs longitudes and latitudes, not {found.x.name!r} and "
            f"{found.y.name!r}. Name the coordinates lon and lat, or use plain axes."
        )


def _described(place: xr.DataArray) -> str:
    units = str(place.attrs.get("units", "")).replace("north", "lat").replace("east", "lon")
    return "" if place.name in ("rlon", "rlat") else f"{place.name} {units}".lower()


def _rank(place: xr.DataArray) -> int:
    """Return 2 for what runs across a map, and 1 for what runs up it."""
    if "lon" in _described(place) or place.name in ("x", "rlon"):
        return 2
    return int("lat" in _described(place) or place.name in ("y", "rlat"))


def _is_longitude(place: xr.DataArray) -> bool:
    return "lon" in _described(place) and place.name in place.coords and place.dtype.kind in "iuf"


def _edges(place: xr.DataArray) -> Array:
    """Return the outer edges of the cells."""
    low, high = float(place.min()), float(place.max())
    half = (high - low) / max(2 * (max(place.shape) - 1), 1)
    return np.array([low - half, high + half])


def _degrees(value: float, sides: str) -> str:
    return f"{abs(value):g}\u00b0" + sides[int(value > 0)] * bool(value % 180)


def _cells(field: xr.DataArray) -> tuple[Array, xr.DataArray, xr.DataArray]:
    """Return values (y, x), and their positions: a curvilinear grid's, if it has one."""
    curved = {_rank(field[name]): name for name, each in field.coords.items() if each.ndim == 2}
    if {1, 2} <= curved.keys():
        x, y = (field[curved[rank]].transpose(*field.dims) for rank in (2, 1))
        x = _in_one_piece(x) if _is_longitude(x) else x
        if _is_smooth(x) and _is_smooth(y):
            return field.to_numpy(), x, y
    for dim in field.dims:
        if _is_longitude(field[dim]):
            field = field.assign_coords({dim: _in_one_piece(field[dim]).variable})
        numeric = dim in field.coords and field[dim].dtype.kind in "iuf"
        ordered = numeric and field.get_index(dim).is_unique
        field = field.sortby(dim) if ordered else field.drop_vars([dim], errors="ignore")
        if ordered and _rank(field[dim]):
            field = _with_open_gaps(field, dim)
    return field.to_numpy(), field[field.dims[1]], field[field.dims[0]]


def _with_open_gaps(field: xr.DataArray, dim: Hashable) -> xr.DataArray:
    """Put empty cells into a stretch without any, over which its neighbours would be drawn."""
    places = field[dim].to_numpy()
    steps = np.diff(places)
    wide = steps > 3 * np.median(steps)
    added = [places[:-1][wide] + np.median(steps), places[1:][wide] - np.median(steps)]
    return field.reindex({dim: np.sort(np.concatenate([places, *added]))}) if wide.any() else field


def _vertical(place: xr.DataArray) -> int:
    """Return 1 for a coordinate that rises with height, -1 for one that falls, and else 0."""
    positive, name = place.attrs.get("positive"), str(place.name).lower()
    if positive == "down" or (
        not positive and name in ("lev", "level", "plev", "pressure", "depth")
    ):
        return -1
    return int(positive == "up" or place.attrs.get("axis") == "Z" or name in ("z", "height"))


def _in_one_piece(longitudes: xr.DataArray) -> xr.DataArray:
    """Shift longitudes so that a region across the date line, or Greenwich, is not cut in two."""
    distinct = np.unique(longitudes)
    gaps, around = np.diff(distinct), 360 - np.ptp(distinct)
    if not len(gaps) or gaps.max() <= max(1.5 * around, 2.5 * np.median(gaps)):
        return longitudes
    values = np.where(longitudes <= distinct[gaps.argmax()], longitudes + 360, longitudes)
    place = xr.Variable(longitudes.dims, values - 360 * (values.max() > 360), longitudes.attrs)
    return xr.Dataset(coords={longitudes.name: place})[longitudes.name]


def _is_smooth(place: xr.DataArray) -> bool:
    if place.dtype.kind not in "iuf" or place.isnull().any():
        return False
    steps = [np.diff(place.to_numpy().astype(float), axis=axis) for axis in range(place.ndim)]
    return any((step > 0).all() or (step < 0).all() for step in steps)
