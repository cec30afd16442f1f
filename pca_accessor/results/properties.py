"""What the members of results are built from: typed properties, namespaces and hints.

At run time each property is a plain `property`. Its type follows the input's.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import pandas as pd
import xarray as xr

from pca_accessor.hints import where_is

# help() can show these aliases, though pandas cannot subscript a Series at run time.
type Reasons = pd.Series[str]
type Counts = pd.Series[int]


type Input = pd.DataFrame | xr.Dataset | xr.DataArray


class Of[Data: Input]:
    """Something that was fitted on `Data`."""


if TYPE_CHECKING:

    class _Property:
        def __init__(self, getter: Callable[[Any], Any]) -> None: ...

    class like_input(_Property):
        """The input's own type."""

        def __get__[Data: Input](self, holder: Of[Data], owner: type) -> Data: ...

    class per_variable(_Property):
        """A Series for a frame, else the input's own type."""

        @overload
        def __get__(self, holder: Of[pd.DataFrame], owner: type) -> pd.Series[float]: ...
        @overload
        def __get__(self, holder: Of[xr.Dataset], owner: type) -> xr.Dataset: ...
        @overload
        def __get__(self, holder: Of[xr.DataArray], owner: type) -> xr.DataArray: ...
        def __get__(self, holder: Any, owner: type) -> Any: ...

    class table(_Property):
        """A DataFrame or a DataArray."""

        @overload
        def __get__(self, holder: Of[pd.DataFrame], owner: type) -> pd.DataFrame: ...
        @overload
        def __get__(
            self, holder: Of[xr.Dataset] | Of[xr.DataArray], owner: type
        ) -> xr.DataArray: ...
        def __get__(self, holder: Any, owner: type) -> Any: ...

    class column(_Property):
        """A Series or a DataArray."""

        @overload
        def __get__(self, holder: Of[pd.DataFrame], owner: type) -> pd.Series[float]: ...
        @overload
        def __get__(
            self, holder: Of[xr.Dataset] | Of[xr.DataArray], owner: type
        ) -> xr.DataArray: ...
        def __get__(self, holder: Any, owner: type) -> Any: ...

else:
    like_input = per_variable = table = column = property


def assuming[Labelled: Input | pd.Series[Any]](table: Labelled, said: str) -> Labelled:
    """Note on a table what it assumed."""
    table.attrs["assumes"] = said
    return table


class Helpful:
    """Answers a mistaken name with the right one."""

    if not TYPE_CHECKING:  # A type checker would take every name for a member.

        def __getattr__(self, name: str) -> Any:
            if isinstance(getattr(type(self), name, None), property):
                return object.__getattribute__(self, name)  # It has its own error to give.
            where = where_is(name, type(self), getattr(type(self), "_namespaces", {}))
            raise AttributeError(
                f"{type(self).__name__!r} object has no attribute {name!r}.{where}"
            )


class Namespace(Helpful):
    """A group of members, which it lists when printed."""

    def __repr__(self) -> str:
        members = [name for name in dir(type(self)) if not name.startswith("_")]
        return f"{type(self).__name__}: {', '.join(members)}"
