"""Reading columns of categories or text as the codes of their levels."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pca_accessor.arrays import Array
from pca_accessor.labels.columns import plain_array, read_column


def levels_of(values: Any, name: Hashable) -> tuple[Array, pd.Index] | None:
    """Return each row's level, or -1, and the levels. None unless the column holds categories."""
    if values.dtype.kind in "fiumM":
        return None
    reason = read_column(values, name)
    if not isinstance(reason, str) or reason not in ("categorical", "text"):
        return None
    codes, levels = pd.factorize(plain_array(values), sort=True)
    return codes, pd.Index(levels, dtype=object, tupleize_cols=False)


def identifies_rows(codes: Array, levels: pd.Index) -> bool:
    """Tell whether a column has nearly as many levels as rows, as names and serial numbers do."""
    return bool(len(levels) > 0.8 * np.count_nonzero(codes >= 0))


def with_codes(data: Any) -> tuple[Any, list[Hashable]]:
    """Replace the categories of a table by their codes. Return it, and the names of those."""
    if isinstance(data, pd.Series):
        codes = _codes(data.array, data.name)
        return (
            (data, [])
            if codes is None
            else (pd.Series(codes, data.index, name=data.name), [data.name])
        )
    if isinstance(data, xr.DataArray):
        codes = _codes(data.data, data.name) if data.ndim == 1 else None
        return (data, []) if codes is None else (data.copy(data=codes), [data.name])
    if isinstance(data, xr.Dataset):
        coded = {name: with_codes(each) for name, each in data.items() if each.ndim == 1}
        changed = {name: each for name, (each, names) in coded.items() if names}
        return data.assign(changed) if changed else data, list(changed)
    names = []
    if isinstance(data, pd.DataFrame):
        data = data.copy(deep=False)
        for at, (name, dtype) in enumerate(data.dtypes.items()):
            if dtype.kind in "OU" and (codes := _codes(data.iloc[:, at].array, name)) is not None:
                data.isetitem(at, codes)
                names.append(name)
    return data, names


def _codes(values: Any, name: Hashable) -> Array | None:
    if values.dtype.kind not in "OSU":
        return None
    found = levels_of(pd.Series(values).array, name)
    if found is None or identifies_rows(*found):
        return None
    return np.where(found[0] < 0, np.nan, found[0])
