"""Every private attribute of pandas, xarray and dask that this library reads.

`tests/test_hosts.py` says what each must do, and fails first when a host changes.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.typing import DataArrayGroupBy, DataArrayRolling, DatasetRolling
lazy from dask.delayed import Delayed

from pca_accessor.blocks.arrays import Array

type Variable = xr.Variable[Any, Any, Any]

_typing = pd.api.typing

PANDAS_GROUPS = (_typing.DataFrameGroupBy,)
PANDAS_WINDOWS = (
    _typing.Rolling,
    _typing.Expanding,
    _typing.ExponentialMovingWindow,
    _typing.Window,
)
# xarray does not export the class that all its groupbys and resamplers derive from.
XARRAY_GROUPS = ([base for base in DataArrayGroupBy.__mro__ if hasattr(base, "groups")][-1],)
XARRAY_WINDOWS = (DataArrayRolling, DatasetRolling)


def frame_blocks(frame: Any) -> tuple[list[Any], Array, Array]:
    """Return a frame's own arrays, and each column's array and row in it.

    `to_numpy` would copy a frame of several arrays, and columns one by one are slow.
    """
    manager = frame._mgr
    return [block.values for block in manager.blocks], manager.blknos, manager.blklocs


def selected_columns(host: Any, dropped: Any = ()) -> list[Hashable] | None:
    """Return the columns that a groupby or window works on, or None for all."""
    if not isinstance(host.obj, pd.DataFrame) or not pd.api.types.is_list_like(
        [] if host._selection is None else host._selection
    ):
        raise TypeError("PCA needs several columns. Select them with a list: [['a', 'b']].")
    if host._selection is None and not len(dropped):
        return None
    chosen = host.obj.columns if host._selection is None else host._selection
    return [label for label in chosen if label not in dropped]


def _input_order(grouper: Any, keys: Any = None) -> Array | None:
    """Undo the sort that a lone `pd.Grouper` applies to the grouped frame."""
    indexer = getattr(grouper, "indexer", getattr(keys, "_indexer_deprecated", None))
    return None if indexer is None else np.argsort(indexer)


def pandas_groups(grouped: Any) -> tuple[pd.DataFrame, Any, Array, pd.Index]:
    """Return the frame in its own order, the selected columns, codes and group labels."""
    frame, grouper = grouped.obj, grouped._grouper
    codes = grouper.ids
    if (order := _input_order(grouper, grouped.keys)) is not None:
        frame, codes = frame.take(order), codes[order]
    columns = selected_columns(grouped, grouped.exclusions)
    return frame, columns, np.array(codes), grouper.result_index.copy()


def data_array(
    variable: Variable, coords: dict[Any, Any], indexes: dict[Any, Any], name: Hashable = None
) -> xr.DataArray:
    """Wrap parts that are known to agree. Checking them takes as long as a small fit."""
    return xr.DataArray(variable, coords, name=name, indexes=indexes, fastpath=True)


def coordinates_only(coords: dict[Any, Any], indexes: dict[Any, Any]) -> xr.Dataset:
    """Return a Dataset without data variables, from parts that are known to agree."""
    return xr.Dataset._construct_direct(coords, set(coords), indexes=indexes)


def xarray_groups(grouped: Any) -> tuple[Any, list[Hashable], xr.DataArray, pd.Index]:
    """Return the grouped object, the keys' names, the codes and the group labels."""
    groupers = grouped.groupers
    keys = [grouper.group.name for grouper in groupers]
    # resample hides its key behind a private name.
    names = [
        grouper.codes.dims[0] if str(grouper.name).startswith("__") else grouper.name
        for grouper in groupers
    ]
    levels = [each.full_index.rename(name) for each, name in zip(groupers, names, strict=True)]
    labels = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
    return grouped._original_obj, keys, grouped.encoded.codes, labels


@dataclass
class PandasWindows:
    """A pandas window, with a bound for every row whatever its step."""

    frame: pd.DataFrame
    columns: list[Hashable] | None
    starts: Array
    stops: Array
    min_periods: int
    #: For a panel: the rows of `frame`, group after group, and the groups' sizes.
    order: Array | None
    sizes: Array
    keys: list[Hashable]
    #: For `ewm`: the centre of mass, and each row's time in half-lives if it has one.
    com: float | None
    times: Array | None


def pandas_windows(window: Any) -> PandasWindows:
    """Take a rolling, expanding or exponential window apart."""
    on = window.on
    columns = selected_columns(window, [] if on is None or isinstance(on, pd.Index) else [on])
    frame, order, sizes = window.obj, None, np.array([len(window.obj)])
    indexer, members = window._get_window_indexer(), {}
    if (grouper := getattr(window, "_grouper", None)) is not None and len(frame):
        # pandas' own bounds fail on a category without rows.
        members = {key: rows for key, rows in grouper.indices.items() if len(rows)}
        if not members:
            raise ValueError("No row has a group: every key is missing.")
        indexer.groupby_indices = members
        order = np.concatenate(list(members.values())).astype(np.intp)
        sizes = np.array([len(rows) for rows in members.values()], dtype=np.intp)
        if (restore := _input_order(grouper)) is not None:
            frame, order = frame.take(restore), np.argsort(restore)[order]
    keys = list(members)
    min_periods = indexer.window_size if window.min_periods is None else window.min_periods
    com = times = None
    if isinstance(window, _typing.ExponentialMovingWindow):
        exponential: Any = window
        com = float(exponential._com)
        if exponential.times is not None:
            times = np.concatenate([[0.0], np.cumsum(exponential._deltas)])
        starts, stops = (np.repeat(sizes.cumsum() - sizes, sizes), np.arange(sizes.sum()) + 1)
    else:
        starts, stops = indexer.get_window_bounds(
            int(sizes.sum()), min_periods, window.center, window.closed, None
        )
    return PandasWindows(frame, columns, starts, stops, min_periods, order, sizes, keys, com, times)


def dask_partitions(frame: Any) -> list[Any]:
    """Return a dask DataFrame's partitions as delayed objects that arrays can build on."""
    parts = frame.to_delayed()
    # `loc` leaves aliases that misname themselves, which the array optimizer then loses.
    # A bare key is an alias too, and has no name to get wrong.
    graph = {
        key: getattr(task.target, "key", task.target) if hasattr(task, "target") else task
        for key, task in dict(parts[0].dask).items()
    }
    return [Delayed(part.key, graph) for part in parts]
