"""Deciding whether a column is a variable, and reading it as numbers."""

import re
from collections import Counter
from collections.abc import Hashable
from datetime import timedelta
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
lazy import pyarrow as pa

from pca_accessor.arrays import Array, Rows
from pca_accessor.matrix.blocks import Computed, Panel
from pca_accessor.matrix.values import check_spread, outgrows_float64

_SAMPLE = 400
_LARGE = 2**17
_CURRENCY = r"(?:[$€£¥₹]|[A-Z]{1,2}\$|(?:CHF|EUR|USD|GBP)\s?)"
_NUMBER_AS_TEXT = re.compile(
    rf"""['(<>~≤≥]?\s?[-+\u2212]?{_CURRENCY}?\s?[-+\u2212(]?
    (?: \d{{1,3}} (?P<group>[,.'\u2019_\s]) (?:\d{{2,3}}(?P=group))* \d{{3}}
        (?:(?!(?P=group))[.,]\d*)?
      | \d+(?:[.,]\d*)? | [.,]\d+ )
    (?:[eE][-+]?\d+)?
    (?:\s?(?:[%‰*]|{_CURRENCY}|°[CF]?|[kmc]?[gml])|\s[a-zµ][a-z/]{{0,3}})?[-)]?""",
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"\W*|n\.?/?[ad]\.?|nan|null|none|missing|unknown|#[\w/]+[!?]?", re.IGNORECASE
)


def reason_by_dtype(dtype: Any, name: Hashable) -> str | None:
    """Return why a dtype makes no variable, "text" if unsure, or None for numbers."""
    if isinstance(dtype, pd.ArrowDtype):
        dtype = _plain_arrow(dtype)
    if dtype.kind == "c":
        raise TypeError(
            f"{name!r} holds complex numbers, and PCA here is for real ones. Use its "
            "real and imaginary parts, or its magnitude, as variables."
        )
    dictionary = isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary")
    if dictionary or isinstance(dtype, pd.CategoricalDtype):
        return "categorical"
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return "time"
    return None if dtype.kind in "fiub" or dtype.type is Decimal else "text"


def _plain_arrow(dtype: pd.ArrowDtype) -> pd.ArrowDtype:
    """Return the type that pandas knows for one of Arrow's views or encodings."""
    arrow = dtype.pyarrow_dtype
    if pa.types.is_run_end_encoded(arrow):
        return _plain_arrow(pd.ArrowDtype(arrow.value_type))
    return (
        pd.ArrowDtype(pa.large_string())
        if str(arrow).partition("<")[0].endswith("_view")
        else dtype
    )


def plain_array(values: Any) -> Any:
    """Return one of Arrow's views or encodings as an array that pandas can work on."""
    dtype = values.dtype
    if not isinstance(dtype, pd.ArrowDtype) or (plain := _plain_arrow(dtype)) == dtype:
        return values
    items = pa.array(values).to_pylist()
    if plain.kind in "fiub" or plain.type is Decimal:
        return pd.array(items, plain)
    return pd.Series(items, dtype=object).to_numpy()


def read_column(values: Any, name: Hashable) -> Panel | str:
    """Return a numpy or pandas array as one column, or the reason to leave it out."""
    if type(values) is pd.arrays.NumpyExtensionArray:
        values = np.asarray(values)
    reason = reason_by_dtype(values.dtype, name)
    values = plain_array(values)
    if reason == "text":
        return _read_objects(values, name)
    if reason is not None:
        return reason
    if isinstance(values, np.ndarray):
        return values[:, None]
    if isinstance(values.dtype, pd.SparseDtype) and not outgrows_float64(values.dtype.subtype):
        return Computed((len(values), 1), partial(_as_floats, values))
    native = getattr(values.dtype, "numpy_dtype", np.dtype(object))
    stored = getattr(values.dtype, "subtype", native)
    if native.kind != "O" and not values.isna().any():
        return np.asarray(values.to_numpy(dtype=native))[:, None]
    if outgrows_float64(stored) and len(known := pd.Series(values, copy=False).dropna()):
        check_spread(known.min(), known.max(), name)
    if len(values) < _LARGE or native.kind == "O":
        return _as_floats(values, slice(None), slice(None))
    return Computed((len(values), 1), partial(_as_floats, values))


def _as_floats(values: Any, rows: Rows, columns: slice) -> Array:
    return np.asarray(values[rows].to_numpy(dtype=float, na_value=np.nan, copy=True))[:, None]


def _read_objects(values: Any, name: Hashable) -> Array | str:
    sample = _without_gaps(values[:: max(len(values) // _SAMPLE, 1)])
    if all(_is_number(type(value)) for value in sample):
        objects = np.asarray(values, dtype=object)
        missing = pd.isna(objects)
        types = set(map(type, objects[~missing]))
        if all(map(_is_number, types)):
            if types and not any(issubclass(each, float | np.float32) for each in types):
                check_spread(objects[~missing].min(), objects[~missing].max(), name)
            return np.where(missing, np.nan, objects).astype(float)[:, None]
        sample = list(objects[~missing])
    if any(isinstance(value, complex | np.complexfloating) for value in sample):
        reason_by_dtype(np.dtype(complex), name)
    _refuse_numbers_as_text(sample, values, name)
    dated = hasattr(sample[0], "strftime") or isinstance(
        sample[0], timedelta | np.timedelta64 | np.datetime64
    )
    return "time" if dated else "text"


def _is_number(kind: type) -> bool:
    return kind is not np.timedelta64 and issubclass(kind, Real | Decimal | np.bool_)


def _without_gaps(values: Any) -> list[Any]:
    objects = np.asarray(values, dtype=object)
    return list(objects[~pd.isna(objects)])


def _refuse_numbers_as_text(sample: list[Any], values: Any, name: Hashable) -> None:
    """Raise if most entries that say anything are numbers, however they are written."""
    numbers = words = 0
    for text, count in Counter(map(_as_text, sample)).items():
        if _NUMBER_AS_TEXT.fullmatch(text):
            numbers += count
        elif not _PLACEHOLDER.fullmatch(text):
            words += count
        if 2 * words >= len(sample):
            return
    if numbers <= words:
        return
    entries = pd.Series(_without_gaps(values), dtype=object)
    unreadable = entries[pd.to_numeric(entries, errors="coerce").isna()]
    example = (unreadable if len(unreadable) else entries).iloc[0]
    way_out = "Convert it with pd.to_numeric, or read the file with decimal= or thousands="
    if not (text := _as_text(example)):
        way_out = "Read the file with skipinitialspace=True, or use pd.to_numeric(errors='coerce')"
    elif _PLACEHOLDER.fullmatch(text):
        way_out = f"Read the file with na_values=[{text!r}], or use pd.to_numeric(errors='coerce')"
    elif not _NUMBER_AS_TEXT.fullmatch(text):
        way_out = "Correct that entry and use pd.to_numeric or, if it is a heading, pass header="
    elif symbol := re.search("[%$€£¥₹]", text):
        way_out = f"Use .str.replace({symbol[0]!r}, ''), then pd.to_numeric"
    raise ValueError(
        f"{name!r} holds numbers stored as text, with entries such as {example!r}. {way_out}. "
        "If it is a label and no variable, mark it with .astype('category')."
    )


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("latin-1").strip()
    if isinstance(value, str):
        return value.strip()
    return "0" if _is_number(type(value)) else "other"
