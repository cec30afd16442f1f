"""What netCDF's CF conventions say about a variable: its role, its packing and its units."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import suppress
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr
lazy import dask.array.utils

from pca_accessor.arrays import slices
from pca_accessor.labels.hosts import Variable, is_on_disk
from pca_accessor.matrix.memory import require_memory

#: Attributes that name other variables, and what those then are.
_ROLES = frozendict(
    bounds="cell bounds",
    climatology="cell bounds",
    ancillary_variables="ancillary",
    cell_measures="cell measure",
    grid_mapping="grid mapping",
    formula_terms="formula term",
    time_avg_info="averaging period",
    coordinates="coordinate",
)
_PACKING = frozenset({"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"})
_SLAB_SIZE = 2**20
_SUPERSCRIPTS = str.maketrans("\u207b\u00b9\u00b2\u00b3", "-123")
_TERM = re.compile(
    r"(/)?\s*(\d[\d.]*(?:[eE][-+]?\d+)?|(?:[^\W\d]|[°%$€£])+)(?:\s*(?:\*\*|\^)\s*)?([-+]?\d+)?"
)
#: Spellings of common units, in lower case and without a plural's s.
_SPELLINGS = {
    spelling: symbol
    for symbol, spellings in {
        "K": "kelvin degk deg_k degree_k degrees_k degree_kelvin degrees_kelvin °k",
        "degC": "c °c degc deg_c degree_c degrees_c celsiu degree_celsiu degrees_celsiu",
        "degF": "f °f degf deg_f degree_f degrees_f fahrenheit degree_fahrenheit",
        "m": "meter metre",
        "km": "kilometer kilometre",
        "cm": "centimeter centimetre",
        "mm": "millimeter millimetre",
        "s": "sec second",
        "h": "hr hour",
        "d": "day",
        "yr": "year",
        "g": "gram",
        "kg": "kilogram",
        "Pa": "pa pascal",
        "hPa": "hpa hectopascal mb mbar millibar",
        "W": "watt",
        "J": "joule",
        "N": "newton",
        "%": "percent",
        "psu": "psu",
        "1": "dimensionles unitles none",
    }.items()
    for spelling in spellings.split()
}


def supporting_roles(data: xr.Dataset) -> dict[Hashable, str]:
    """Return the role of each variable that only describes others."""
    roles: dict[Hashable, str] = {}
    for name, variable in data.variables.items():
        for source in (variable.encoding, variable.attrs):
            for key in filter(_ROLES.__contains__, source):
                # In "area: cell_area" the word before the colon is a term, and no variable.
                words = re.findall(r"[^\s,:]+:?", str(source[key]))
                named = [w.rstrip(":") for w in words if key == "grid_mapping" or w[-1] != ":"]
                roles |= {word: _ROLES[key] for word in named if word != name}
        if "flag_values" in variable.attrs or "flag_masks" in variable.attrs:
            roles[name] = "flag"
    return roles


def decoded(variable: Variable, name: Hashable) -> Variable:
    """Return plain numbers, with NaN for fill values, in memory or in dask chunks.

    The user's own variable is never loaded or changed.
    """
    if not is_on_disk(variable) and type(variable.data) is np.ndarray:
        return _unpacked(variable)
    if variable.chunks and np.isnan(variable.shape).any():
        raise ValueError(
            f"{name!r} has dask chunks of unknown size. Call .compute_chunk_sizes() on the dask "
            "array before you wrap it."
        )
    if not variable.chunks and is_on_disk(variable):
        variable = _loaded(variable, name)
    if (quantity := _quantity(variable)) is not None:
        attrs = variable.attrs | {"units": str(quantity.units)}
        variable = xr.Variable(variable.dims, quantity.magnitude, attrs)
    if variable.chunks:  # dask does not always know that its chunks are sparse.
        dense = variable.data.map_blocks(
            _dense, meta=np.empty((0,) * variable.ndim, variable.dtype)
        )
        variable = variable.copy(deep=False, data=dense)
    return _unpacked(variable)


def _dense(chunk: Any) -> Any:
    return np.asarray(chunk.todense()) if hasattr(chunk, "todense") else chunk


def _loaded(variable: Variable, name: Hashable) -> Variable:
    """Read a variable in slabs, as decoding it whole would take twice its size."""
    require_memory(
        variable.nbytes / 8,
        f"Reading {name!r} from its file",
        "Open the file with chunks='auto', to fit it piece by piece.",
    )
    if variable.size <= _SLAB_SIZE:
        return variable.compute()
    values = np.empty(variable.shape, variable.dtype)
    for span in slices(len(values), max(_SLAB_SIZE // values[0].size, len(values) // 16)):
        values[span] = variable[span].to_numpy()
    return variable.copy(deep=False, data=values)


def _unpacked(variable: Variable) -> Variable:
    if not (attrs := variable.attrs):
        return variable
    if isinstance(attrs.get("nodata"), Real):  # A raster's word for it.
        attrs = {"missing_value": attrs["nodata"]} | {
            k: v for k, v in attrs.items() if k != "nodata"
        }
    # A fill value of NaN needs no copy.
    if all(np.all(attrs[key] != attrs[key]) for key in _PACKING.intersection(attrs)):
        return variable
    attrs = {k: v for k, v in attrs.items() if not str(k).startswith("valid_")}  # In packed units.
    packed = xr.Dataset({"values": xr.Variable(variable.dims, variable.data, attrs)})
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        plain = xr.decode_cf(
            packed, decode_times=False, decode_timedelta=False, decode_coords=False
        )
    return plain.variables["values"] if variable.chunks else plain.variables["values"].compute()


def _quantity(variable: Variable) -> Any:
    """Return the pint quantity that a variable holds, whole or in each chunk, or None."""
    if not variable.chunks and is_on_disk(variable):
        return None
    if hasattr(type(values := variable.data), "magnitude"):
        return values
    meta = dask.array.utils.meta_from_array(values) if variable.chunks else None
    if meta is None or not hasattr(type(meta), "magnitude"):
        return None
    return type(meta)(values.map_blocks(attrgetter("magnitude"), meta=meta.magnitude), meta.units)


def in_units(variable: Variable, name: Hashable, fitted: Mapping[Hashable, Any]) -> Variable:
    """Return `decoded` new data in the units of the `fitted` attrs, or raise."""
    wanted = fitted.get("units")
    if wanted and (quantity := _quantity(variable)) is not None:
        # pint needs "s**-1" for CF's "s-1", and raises these for unlike or unreadable units.
        with suppress(TypeError, AttributeError, ValueError):
            target = re.sub(r"(?<=[a-zA-Z])(?=-?\d+\b)", "**", str(wanted))
            converted = variable.copy(deep=False, data=quantity.to(target))
            return decoded(converted, name)
    variable = decoded(variable, name)
    given = variable.attrs.get("units")
    if wanted and given and _powers(str(wanted)) != _powers(str(given)):
        raise ValueError(
            f"{name!r} was fitted in the units {wanted!r}, and the new data is in {given!r}. "
            f"Convert it or, if they mean the same, set its attrs['units'] to {wanted!r}."
        )
    return variable


def _powers(units: str) -> dict[str, int]:
    """Read units as powers of symbols, so that "m/s" and "meter second-1" are equal."""
    powers: Counter[str] = Counter()
    text = re.sub(r"(?i)\b(deg(?:rees?)?)\s+(?=[a-z])", r"\1_", units.translate(_SUPERSCRIPTS))
    text = re.sub(r"\bper\b", "/", text)
    text = re.sub(r"/\s*\(([^()/]*)\)", lambda found: _TERM.sub(r"/\g<0>", found[1]), text)
    for over, word, power in _TERM.findall(text):
        symbol = _SPELLINGS.get(word.lower().removesuffix("s"), word)
        powers[symbol] += int(power or 1) * (-1 if over else 1)
    return {symbol: power for symbol, power in powers.items() if power and symbol != "1"}
