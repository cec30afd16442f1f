"""Labels and arrays as tagged JSON, with the numbers set aside as plain arrays.

A value is a JSON scalar, an object of members, or a list ``[tag, *parts]``. Decoding builds
only the types that are listed here, so a file can never run code.
"""

import datetime as dt
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array
from pca_accessor.labels.xarray.coordinates import pandas_indexes

#: How a coordinate is written to netCDF. Other encodings describe the source file.
_KEPT_ENCODING = ("units", "calendar")
#: What a file is unzipped or decoded to may be this many times its own size.
MOST_GROWTH = 32
#: A range of labels takes no room, but windows with a large `step` keep only few of its rows.
_MOST_LABELS_PER_BYTE = 1000


class State(dict[str, Any]):
    """Members by name. Unlike a user's dict, it is written as a JSON object."""


class BeyondLimitError(ValueError):
    """A small file asks for more memory than any saved result of its size needs."""


def _zone(zone: Any) -> Any:
    """Return a time zone's name, or else its fixed offset."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    if (offset := zone.utcoffset(None)) is not None:
        return offset
    if "zoneinfo/" in repr(zone):
        return repr(zone).rpartition("zoneinfo/")[2].rstrip("')")
    raise TypeError(f"The time zone {zone!r} cannot be saved. Use tz_convert with a name.")


def _in_zone(times: Any, zone: Any) -> Any:
    if zone is None:
        return times
    zone = dt.timezone(zone) if isinstance(zone, dt.timedelta) else zone
    if not isinstance(zone, dt.timezone):
        ZoneInfo(zone)  # Checks that this is a name, and no path.
    return times.tz_localize("UTC").tz_convert(zone)


@cache
def _date_type(calendar: str) -> Any:
    return type(xr.date_range("2000", periods=1, calendar=calendar, use_cftime=True)[0])


def _cftime(calendar: str, has_year_zero: bool, *fields: int) -> Any:
    return _date_type(calendar)(*fields, has_year_zero=has_year_zero)


def _frequency(index: pd.Index) -> Any:
    freq: Any = getattr(index, "freq", None)
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) or freq is None:
        return None
    with suppress(ValueError):
        if pd.tseries.frequencies.to_offset(freq.freqstr) == freq:
            return freq.freqstr
    settings = {key: value for key, value in freq.kwds.items() if key != "calendar"}
    return type(freq).__name__, freq.n, freq.normalize, settings


def _index(values: Any, name: Any, freq: Any) -> pd.Index:
    index: Any = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    if isinstance(freq, tuple):
        kind = getattr(pd.offsets, freq[0])
        if not issubclass(kind, pd.offsets.BaseOffset):
            raise TypeError(freq[0])
        freq = kind(freq[1], freq[2], **freq[3])
    return index if freq is None else type(index)(index, freq=freq)  # type: ignore[no-any-return]


def _objects(shape: tuple[int, ...], *items: Any) -> Array:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _coordinates_parts(data: xr.Dataset) -> list[Any]:
    parts, indexes = [], pandas_indexes(data)
    for name, variable in data.variables.items():
        index = indexes.get(name)
        if isinstance(index, pd.MultiIndex) and name not in variable.dims:
            continue
        values = variable.to_numpy() if index is None else index
        encoding = {k: v for k, v in variable.encoding.items() if k in _KEPT_ENCODING}
        parts.append((name, variable.dims, values, dict(variable.attrs), encoding))
    return parts


def _coordinates(*parts: Any) -> xr.Dataset:
    data = xr.Dataset()
    for name, dims, values, attrs, encoding in parts:
        if isinstance(values, pd.MultiIndex):
            data = data.assign_coords(xr.Coordinates.from_pandas_multiindex(values, name))
        else:
            data = data.assign_coords({name: xr.Variable(dims, values, attrs, encoding)})
    return data


def _typed(values: Any, dtype: str) -> Any:
    if dtype == "object":
        return values
    if not isinstance(pd.api.types.pandas_dtype(dtype), pd.api.extensions.ExtensionDtype):
        raise TypeError(dtype)
    return pd.array(values, dtype=dtype)


def _dtype_name(dtype: Any) -> str:
    """Return a name that pandas reads back, or "object" for a type that has none."""
    name = str(dtype)
    if not isinstance(dtype, pd.ArrowDtype):
        return name
    name = "utf8[pyarrow]" if name == "string[pyarrow]" else name
    with suppress(TypeError, ValueError, NotImplementedError):
        if pd.api.types.pandas_dtype(name) == dtype:
            return name
    return "object"


Parts = Callable[[Any], Any]

#: Tag: type, how to take it apart, and how to put it together. The first match wins.
_TYPES: dict[str, tuple[Any, Parts, Callable[..., Any]]] = {
    "NA": (type(pd.NA), lambda _: (), lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "scalar": (np.generic, lambda x: [np.array(x)], lambda x: x[()]),
    "float": (float, lambda x: [repr(x)], float),
    "tuple": (tuple, list, lambda *items: items),
    "list": (list, list, lambda *items: list(items)),
    "set": (frozenset, list, lambda *items: frozenset(items)),
    "dict": (dict, lambda x: x.items(), lambda *pairs: dict(pairs)),
    "frozendict": (frozendict, lambda x: x.items(), lambda *pairs: frozendict(pairs)),
    "mutable set": (set, list, lambda *items: set(items)),
    "bytes": (bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": (Decimal, lambda x: [str(x)], Decimal),
    "fraction": (
        Fraction,
        lambda x: x.as_integer_ratio(),
        lambda top, bottom: Fraction(operator.index(top), operator.index(bottom)),
    ),
    "complex": (complex, lambda x: [x.real, x.imag], complex),
    "path": (Path, lambda x: [x.as_posix()], Path),
    "uuid": (UUID, lambda x: [str(x)], UUID),
    "timestamp": (
        pd.Timestamp,
        lambda x: [x.asm8, _zone(x.tz)],
        lambda x, zone: _in_zone(pd.Timestamp(x), zone),
    ),
    "duration": (pd.Timedelta, lambda x: [x.asm8], pd.Timedelta),
    "period": (
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "interval": (pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "datetime": (dt.datetime, lambda x: [x.isoformat()], dt.datetime.fromisoformat),
    "date": (dt.date, lambda x: [x.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda x: [x.isoformat()], dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "objects": (np.ndarray, lambda x: [x.shape, *x.ravel()], _objects),
    "range": (
        pd.RangeIndex,
        lambda x: [x.start, x.stop, x.step, x.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "levels": (
        pd.MultiIndex,
        lambda x: [list(x.levels), list(x.codes), list(x.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "cftimes": (
        xr.CFTimeIndex,
        lambda x: [np.asarray(x), x.name],
        lambda dates, name: xr.CFTimeIndex(dates, name=name),
    ),
    "index": (
        pd.Index,
        lambda x: [
            x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array,
            x.name,
            _frequency(x),
        ],
        _index,
    ),
    "categorical": (
        pd.Categorical,
        lambda x: [x.codes, x.categories, x.ordered],
        pd.Categorical.from_codes,
    ),
    "zoned": (
        pd.arrays.DatetimeArray,
        lambda x: [x.tz_convert(None).to_numpy(), _zone(x.tz)],
        lambda times, zone: _in_zone(pd.array(times), zone),
    ),
    "periods": (
        pd.arrays.PeriodArray,
        lambda x: [x.asi8, x.freqstr],
        lambda ordinals, freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq).array,
    ),
    "intervals": (
        pd.arrays.IntervalArray,
        lambda x: [x.left, x.right, x.closed],
        pd.arrays.IntervalArray.from_arrays,
    ),
    "typed": (
        pd.api.extensions.ExtensionArray,
        lambda x: [np.asarray(x.astype(object)), _dtype_name(x.dtype)],
        _typed,
    ),
    "coordinates": (xr.Dataset, _coordinates_parts, _coordinates),
}


class Codec:
    """Encodes states, labels and arrays."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = dict(arrays)
        self._names: dict[int, str] = {}
        self._size = sum(array.nbytes for array in arrays.values())
        self._decoded = 0

    def encode(self, value: Any) -> Any:
        """Return `value` as JSON data, and add its numbers to `arrays`."""
        if value is None or type(value) in (bool, int, str):
            return value
        if hasattr(value, "dask"):
            value = np.asarray(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            name = self._names.setdefault(id(value), f"array{len(self.arrays)}")
            self.arrays[name] = value
            return ["array", name]
        if isinstance(value, State):
            return {name: self.encode(member) for name, member in value.items()}
        if type(value).__module__.startswith("cftime"):
            parts = [value.calendar, value.has_year_zero, *value.timetuple()[:6], value.microsecond]
            return ["cftime", *map(self.encode, parts)]
        for tag, (kind, take_apart, _) in _TYPES.items():
            if isinstance(value, kind):
                return [tag, *map(self.encode, take_apart(value))]
        raise TypeError(
            f"The label or attribute {value!r:.80}, of type {type(value).__name__}, cannot be "
            "saved. Convert it to text before the fit."
        )

    def decode(self, data: Any) -> Any:
        """Rebuild what `encode` was given."""
        if isinstance(data, dict):
            return State({name: self.decode(member) for name, member in data.items()})
        if not isinstance(data, list):
            return data
        tag, *parts = data
        if tag == "array":
            self._decoded += self.arrays[parts[0]].nbytes
            if self._decoded > MOST_GROWTH * self._size:
                raise BeyondLimitError(
                    f"It decodes to over {MOST_GROWTH} times its size, the limit."
                )
            return self.arrays[parts[0]]
        if tag == "range" and len(range(*parts[:3])) > _MOST_LABELS_PER_BYTE * self._size:
            raise BeyondLimitError(
                f"It has over {_MOST_LABELS_PER_BYTE:,} labels a byte, the limit."
            )
        if parts and isinstance(parts[0], dict) and tag not in _TYPES:  # A record of version 1.
            return self.decode(parts[0])
        build = _cftime if tag == "cftime" else _TYPES[tag][2]
        return build(*map(self.decode, parts))
