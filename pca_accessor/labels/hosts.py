"""Every private attribute of pandas, xarray and dask that this library reads.

`tests/test_hosts.py` says what each must do, and fails first when a host changes.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import wraps
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from xarray.typing import DataArrayGroupBy, DataArrayRolling, DatasetRolling
lazy from dask.delayed import Delayed

from pca_accessor.arrays import Array
from pca_accessor.labels.matching import positions_of

type Variable = xr.Variable[Any, Any, Any]

_typing = pd.api.typing

PANDAS_GROUPS = (_typing.DataFrameGroupBy, _typing.Resampler)
PANDAS_WINDOWS = (
    _typing.Rolling,
    _typing.Expanding,
    _typing.ExponentialMovingWindow,
    _typing.Window,
)
# xarray does not export the class that all its groupbys and resamplers derive from.
XARRAY_GROUPS = ([base for base in DataArrayGroupBy.__mro__ if hasattr(base, "groups")][-1],)
_PANELS = (_typing.RollingGroupBy, _typing.ExpandingGroupBy, _typing.ExponentialMovingWindowGroupBy)
XARRAY_WINDOWS = (DataArrayRolling, DatasetRolling)


def _reads_private[**P, T](feature: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Turn a private name that has moved into an error about the one `feature` that needs it."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except AttributeError as error:
                raise NotImplementedError(
                    f"PCA of {feature} does not work with pandas {pd.__version__} and xarray "
                    f"{xr.__version__}: {error}. Upgrade pca_accessor, or fit each part on its own."
                ) from error

        return guarded

    return decorate


def selected_columns(host: Any, dropped: Any = ()) -> Array | None:
    """Return the positions of the columns that a groupby or window works on, or None for all."""
    selection = host._selection
    if not isinstance(host.obj, pd.DataFrame) or not pd.api.types.is_list_like(
        [] if selection is None else selection
    ):
        raise TypeError("PCA needs several columns. Select them with a list: [['a', 'b']].")
    if selection is None and not len(dropped):
        return None
    columns = host.obj.columns

    def find(labels: Any) -> Array:
        return np.concatenate([np.arange(0), *(positions_of(columns, each) for each in labels)])

    chosen = np.arange(len(columns)) if selection is None else pd.unique(find(selection))
    return np.asarray(chosen[~np.isin(chosen, find(dropped))])


def _input_order(grouper: Any, keys: Any = None) -> Array | None:
    """Undo the sort that a lone `pd.Grouper` applies to the grouped frame."""
    indexer = getattr(grouper, "indexer", None)
    if type(keys) is pd.Grouper and vars(keys).get("_indexer_deprecated") is not vars(keys).get(
        "_indexer"
    ):
        # The two differ if its last use sorted a frame. That is this one only if the order fits.
        last, codes = vars(keys)["_indexer_deprecated"], grouper.ids
        fits = len(last) == len(codes) and not isinstance(grouper.axis, pd.RangeIndex)
        if fits and (np.diff(last)[np.diff(codes) == 0] > 0).all():
            indexer = last
    return None if indexer is None else np.argsort(indexer)


@_reads_private("groups")
def pandas_groups(grouped: Any) -> tuple[pd.DataFrame, Array | None, Array, pd.Index]:
    """Return the frame in its own order, the selected columns, codes and group labels."""
    if isinstance(grouped, _typing.Resampler) and "_groupby" in vars(grouped):
        raise TypeError("Group by both keys at once: df.groupby([key, pd.Grouper(freq=...)]).pca.")
    frame, grouper = grouped.obj, grouped._grouper
    codes = grouper.ids
    if (order := _input_order(grouper, grouped.keys)) is not None:
        frame, codes = frame.take(order), codes[order]
    columns = selected_columns(grouped, grouped.exclusions)
    return frame, columns, np.array(codes), grouper.result_index.copy()


def is_on_disk(variable: Variable) -> bool:
    """Tell whether a variable without chunks has yet to be read. If unknown, it has not."""
    is_quantity = hasattr(type(getattr(variable, "_data", None)), "magnitude")
    return not (is_quantity or getattr(variable, "_in_memory", True))


@_reads_private("groups")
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
    labels = levels[0]
    if len(levels) > 1:  # from_product would sort the levels.
        codes: Any = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
        labels = pd.MultiIndex(levels, codes, names=names)
    return grouped._original_obj, keys, grouped.encoded.codes, labels


@dataclass
class PandasWindows:
    """A pandas window, with a bound for every row whatever its step."""

    frame: pd.DataFrame
    columns: Array | None
    starts: Array
    stops: Array
    min_periods: int
    must_be_full: bool
    #: For a panel: the rows of `frame`, group after group, and the groups' sizes.
    order: Array | None
    sizes: Array
    keys: list[Hashable]
    #: For `ewm`: the centre of mass, and each row's time in half-lives if it has one.
    com: float | None
    times: Array | None


@_reads_private("windows")
def pandas_windows(window: Any) -> PandasWindows:
    """Take a rolling, expanding or exponential window apart."""
    on = window.on
    columns = selected_columns(window, [] if on is None or isinstance(on, pd.Index) else [on])
    frame, order, sizes = window.obj, None, np.array([len(window.obj)])
    indexer, members = window._get_window_indexer(), {}
    if isinstance(window, _PANELS) and len(frame):
        grouper = cast("Any", window)._grouper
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
    return PandasWindows(
        frame,
        columns,
        starts,
        stops,
        min_periods,
        window.min_periods is None,
        order,
        sizes,
        keys,
        com,
        times,
    )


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
