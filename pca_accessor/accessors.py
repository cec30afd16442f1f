"""The `.pca` accessors. They hold only their object, and forward to the functions."""

from collections.abc import Callable
from types import MethodType
from typing import Any, Never

import pandas as pd
import xarray as xr
from xarray.typing import DataArrayWeighted, DatasetWeighted

from pca_accessor import api
from pca_accessor.hints import way_in
from pca_accessor.labels.inputs import GROUPS, WINDOWS

_USAGE = (
    "Call .pca.fit() on data, or after its groupby, rolling, expanding or ewm. After a groupby "
    "there are also .pca.fit_common() and .pca.hierarchy()."
)


class _Forward:
    """A public function as a method, with its own signature and help."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __get__(self, accessor: PCAAccessor | None, owner: type) -> Callable[..., Any]:
        return self._function if accessor is None else MethodType(self._function, accessor._data)


class PCAAccessor:
    """Principal component analysis: see ``.pca.fit``."""

    def __init__(self, data: Any) -> None:
        self._data = data

    fit = _Forward(api.fit)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f".pca has no {name!r} here. {_USAGE}")

    def __call__(self, *args: Any, **kwargs: Any) -> Never:
        """Say how to fit."""
        raise TypeError(f".pca is not a function. {_USAGE}")

    def __repr__(self) -> str:
        return _USAGE


class GroupsAccessor(PCAAccessor):
    """Principal components of groups: see `fit`, `fit_common` and `hierarchy`."""

    fit_common = _Forward(api.fit_common)
    hierarchy = _Forward(api.hierarchy)


class _Attached:
    """Makes a new accessor on each use. xarray's own would cache it, and so keep its data alive."""

    def __init__(self, accessor: Callable[[Any], Any]) -> None:
        self._accessor = accessor

    def __get__(self, host: object, owner: type) -> Any:
        return self._accessor if host is None else self._accessor(host)


def attach(accessor: Callable[[Any], Any], *hosts: type) -> None:
    """Put `accessor` on each class as `.pca`."""
    for host in hosts:
        setattr(host, "pca", _Attached(accessor))  # noqa: B010


def _refuse(data: object) -> Never:
    raise TypeError(f"A {type(data).__name__} has no .pca. {way_in(data)}")


def register() -> None:
    """Put `.pca` on pandas and xarray objects, and on their groups and windows."""
    pd.api.extensions.register_dataframe_accessor("pca")(PCAAccessor)
    pd.api.extensions.register_series_accessor("pca")(PCAAccessor)
    attach(PCAAccessor, xr.Dataset, xr.DataArray, *WINDOWS)
    attach(GroupsAccessor, *GROUPS)
    attach(_refuse, xr.DataTree, DatasetWeighted, DataArrayWeighted)
