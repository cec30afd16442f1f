"""Reading whatever `.pca` was called on: a table, its groups or its windows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array
from pca_accessor.hints import way_in
from pca_accessor.labels import hosts
from pca_accessor.labels.expressions import names_in
from pca_accessor.labels.layout import Layout, Table
from pca_accessor.labels.matching import listing
from pca_accessor.labels.pandas.frame import FrameLayout, is_dask_frame, read_frame
from pca_accessor.labels.pandas.mixed import read_mixed
from pca_accessor.labels.times import require_even_steps
from pca_accessor.labels.weights import row_weights
from pca_accessor.labels.xarray.grid import GridLayout, read_grid, time_dimension
from pca_accessor.labels.xarray.mixed import read_mixed_grid
from pca_accessor.models.windows.bounds import Decay, Windows
from pca_accessor.prepare.embedding import Embedding
from pca_accessor.scatter.row_sets import group_sizes, rows_by_code
lazy from pca_accessor.labels.pandas.partitions import read_partitions

GROUPS = hosts.PANDAS_GROUPS + hosts.XARRAY_GROUPS
WINDOWS = hosts.PANDAS_WINDOWS + hosts.XARRAY_WINDOWS


@dataclass
class Groups:
    """The position in `labels` of each row's group, or -1."""

    codes: Array
    labels: pd.Index

    @property
    def sizes(self) -> Array:
        """The number of rows in each group."""
        return group_sizes(self.codes, len(self.labels))

    def observed(self) -> Groups:
        """Drop the groups without rows, such as unused categories and empty bins."""
        kept = self.sizes > 0
        if kept.all():
            return self
        return Groups(np.append(kept.cumsum() - 1, -1)[self.codes], self.labels[kept])


@dataclass(frozen=True)
class Reading:
    """What a call says about how to read its data."""

    weights: Any = None
    dim: Any = None
    #: Whether the weights count identical rows.
    counts: bool = False
    categorical: bool = False


def read_table(
    data: Any, how: Reading, columns: Array | None = None, keys: Sequence[Hashable] = ()
) -> Table:
    """Read a frame, Dataset or DataArray, with its row weights."""
    _refuse_dask_groups(data)
    reserved = dict.fromkeys(keys, "group key")
    reserved |= dict.fromkeys(names_in(how.weights), "frequencies" if how.counts else "row weights")
    if isinstance(data, pd.Series):
        table = read_table(data.to_frame(), how)
        return Table(replace(cast("FrameLayout", table.layout), series=(data.name,)), table.matrix)
    if isinstance(data, xr.Dataset | xr.DataArray):
        table = (
            read_mixed_grid(data, how.dim, reserved, how.counts)
            if how.categorical
            else read_grid(data, how.dim, reserved)
        )
    elif not isinstance(data, pd.DataFrame) and not is_dask_frame(data):
        raise TypeError(
            "PCA needs a DataFrame, Dataset or DataArray, or its groupby or window, not "
            f"{type(data).__name__}. {way_in(data)}"
        )
    elif how.dim is not None:
        raise TypeError(f"dim={how.dim!r} is for xarray. A DataFrame's samples are its rows.")
    elif isinstance(data, pd.DataFrame):
        table = (
            read_mixed(data, columns, reserved, how.counts)
            if how.categorical
            else read_frame(data, columns, reserved)
        )
    elif how.categorical:
        raise ValueError(
            "categorical=True must see all levels first. Call .compute() on the frame."
        )
    else:
        return read_partitions(data, how.weights, how.counts)
    if how.weights is not None:
        table.matrix.weights = row_weights(table.layout, how.weights, how.counts)
    return table


def read_groups(grouped: Any, how: Reading) -> tuple[Table, Groups]:
    """Read the ungrouped data, and the host's groups of its rows."""
    if isinstance(grouped, hosts.PANDAS_GROUPS):
        frame, columns, codes, labels = hosts.pandas_groups(grouped)
        return read_table(frame, how, columns), Groups(codes, labels)
    _require_groups(grouped)
    dim = how.dim
    data, keys, placed, labels = hosts.xarray_groups(grouped)
    if not set(placed.dims) <= set(data.dims):
        raise ValueError("Overlapping groups are not supported. Fit each selection on its own.")
    if dim is None and time_dimension(data) in (None, *placed.dims):
        dim = list(placed.dims)
    elif dim is not None and keys == list(placed.dims):
        # Each step along a dimension such as "model" is a group, with samples along `dim`.
        dims = [dim] if isinstance(dim, Hashable) and dim in data.dims else dim
        if isinstance(dims, list | tuple):
            dim = [*(key for key in keys if key not in dims), *dims]
    table = read_table(data, replace(how, dim=dim), keys=keys)
    return table, Groups(_row_codes(table.layout, placed), labels)


def match_groups(layout: Layout, grouped: Any, needed: Array) -> tuple[Table, Groups]:
    """Read new grouped rows of the fitted variables."""
    if isinstance(grouped, hosts.PANDAS_GROUPS):
        frame, _, codes, labels = hosts.pandas_groups(grouped)
        return layout.match(frame, needed), Groups(codes, labels)
    _require_groups(grouped)
    data, _, placed, labels = hosts.xarray_groups(grouped)
    table = layout.match(data, needed)
    return table, Groups(_row_codes(table.layout, placed), labels)


def _refuse_dask_groups(data: Any) -> None:
    if is_dask_frame(getattr(data, "__dict__", {}).get("obj")):
        raise ValueError(
            "Groups and windows of a dask DataFrame cannot run in chunks. Call .compute() "
            "first, or group a chunked xarray Dataset."
        )


def _require_groups(grouped: Any) -> None:
    _refuse_dask_groups(grouped)
    if not isinstance(grouped, GROUPS):
        raise TypeError(
            f"This needs grouped data, such as df.groupby(key), not {type(grouped).__name__}."
        )


def _row_codes(layout: Layout, codes: xr.DataArray) -> Array:
    assert isinstance(layout, GridLayout)
    if beyond := [dim for dim in codes.dims if dim not in layout.samples]:
        raise ValueError(
            f"The groups lie along {listing(beyond)}, but the samples along "
            f"{listing(layout.samples)}. Group by a key on the sample dimensions, or set dim=."
        )
    return np.array(codes.variable.set_dims(layout.samples), dtype=np.intp).ravel()


@dataclass
class WindowInput:
    """The data, and a window for every row."""

    table: Table
    windows: Windows
    step: int = 1
    #: The labels of a panel's groups.
    panel: pd.Index | None = None

    @property
    def panel_codes(self) -> Array | None:
        """Each row's group in a panel, or -1."""
        if self.windows.order is None:
            return None
        codes = np.full(self.table.matrix.shape[0], -1)
        codes[self.windows.order] = self.windows.series
        return codes


def read_windows(window: Any, how: Reading) -> WindowInput:
    """Read a rolling, expanding or exponential window."""
    if isinstance(window, hosts.XARRAY_WINDOWS):
        return WindowInput(*_xarray_windows(window, how))
    if window.win_type is not None:
        raise ValueError(
            f"win_type={window.win_type!r} is not supported. Use a plain rolling window, or "
            "ewm for weights that fall with age."
        )
    found = hosts.pandas_windows(window)
    stops = np.asarray(found.stops, dtype=np.intp).clip(0, found.sizes.sum())
    starts = np.minimum(np.asarray(found.starts, dtype=np.intp).clip(0), stops)
    filled = stops > starts
    if any((np.diff(edge[filled]) < 0).any() for edge in (starts, stops)):
        raise ValueError("Windows whose bounds move backward are not supported. Sort the rows.")
    decay = None
    if found.com is not None:
        if found.com == 0:
            raise ValueError("alpha=1 gives one row all the weight. Use a slower decay.")
        if found.times is not None:
            steps = np.diff(found.times)[starts[1:] == starts[:-1]]
            if (steps < 0).any() or (not window.adjust and (steps == 0).any()):
                raise ValueError(
                    "ewm needs times that never fall, and with adjust=False never repeat. Sort "
                    "the rows, or pass adjust=True."
                )
        decay = Decay(1 / (1 + found.com), window.adjust, window.ignore_na, found.times)
    series = np.repeat(np.arange(len(found.sizes)), found.sizes)
    windows = Windows(
        starts, stops, series, int(found.min_periods), found.order, decay, found.must_be_full
    )
    table = read_table(found.frame, how, found.columns)
    panel = None if found.order is None else pd.Index(found.keys, tupleize_cols=False)
    return WindowInput(table, windows, window.step or 1, panel)


def _xarray_windows(window: Any, how: Reading) -> tuple[Table, Windows]:
    dim = how.dim
    if len(window.dim) > 1 or dim not in (None, window.dim[0], window.dim, (*window.dim,)):
        raise ValueError(
            "Windows roll along one dimension, which holds the samples. This call rolls along "
            f"{listing(window.dim)}, with dim={dim!r}."
        )
    length, n = window.window[0], window.obj.sizes[window.dim[0]]
    stops = np.arange(1, n + 1) + ((length - 1) // 2 if window.center[0] else 0)
    bounds = (stops - length).clip(0), stops.clip(max=n)
    windows = Windows(*bounds, np.zeros(n, dtype=int), int(window.min_periods))
    windows.must_be_full = window.min_periods == length  # xarray does not keep None.
    return read_table(window.obj, replace(how, dim=window.dim)), windows


def embedded(table: Table, codes: Array | None, lags: int) -> Table:
    """Set each variable's lags beside it, within each group of `codes`, if there are lags."""
    if lags == 1:
        return table
    codes = np.zeros(table.matrix.shape[0], dtype=int) if codes is None else codes
    times = table.layout.times()
    for code, rows in rows_by_code(codes, codes.max(initial=0) + 1):
        if code >= 0:
            require_even_steps(times[rows])
    return Table(table.layout.lagged(lags), Embedding(lags).within(table.matrix, codes))
